"""What `programs=True` grants: the system's programs, and the files that they need to run.

A supervisor leaves out of these any file that not every user may read, all folders of Python
packages, and the data directory.
"""

import functools
import os

from ..paths import DATA_ROOT, SCRATCH_ROOT, VENV

# /usr is not granted whole, since applications and their settings often lie in /usr/src and
# /usr/local/etc.
_INSTALLED = "bin sbin lib lib32 lib64 libexec share include"
# Settings and caches that packages install. None has accounts, keys, or names of the host.
_OF_PACKAGES = """
    /etc/alternatives /etc/ld.so.conf /etc/ld.so.conf.d /etc/os-release /etc/mime.types /etc/magic
    /etc/protocols /etc/services /etc/terminfo /etc/papersize /etc/fonts /etc/ghostscript
    /etc/ImageMagick-* /etc/libreoffice /etc/texmf /etc/R/ldpaths /etc/R/Renviron /etc/R/Makeconf
    /etc/java-*/security /etc/java-*/jvm-*.cfg /var/cache/fontconfig /var/lib/ghostscript
    /var/lib/libreoffice /var/spool/libreoffice /var/lib/texmf
"""

ENVIRONMENT = {
    "PATH": f"{VENV}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": DATA_ROOT,
    "LC_CTYPE": "C.UTF-8",
    # Programs keep their caches and profiles here, and so not among the user's files.
    # LibreOffice takes only a folder that exists.
    "XDG_CACHE_HOME": f"{SCRATCH_ROOT}/.cache",
    "XDG_CONFIG_HOME": SCRATCH_ROOT,
    "XDG_DATA_HOME": f"{SCRATCH_ROOT}/.local/share",
    "XDG_STATE_HOME": f"{SCRATCH_ROOT}/.local/state",
}

# The prompt lists those of these programs that are installed.
_WELL_KNOWN = """
    bash git make gcc g++ clang cargo go java node npm perl ruby Rscript sqlite3 jq rg zip unzip
    ffmpeg convert pandoc dot pdftotext pdftoppm qpdf gs tesseract soffice pdflatex
"""


def well_known() -> list[str]:
    import shutil

    found = {name: shutil.which(name, path=ENVIRONMENT["PATH"]) for name in _WELL_KNOWN.split()}
    tops = tuple(path + "/" for path in paths())
    return [
        name for name, path in found.items() if path and os.path.realpath(path).startswith(tops)
    ]


@functools.cache
def paths() -> tuple[str, ...]:
    import glob  # slow to load

    tops = ("/", "/usr/", "/usr/local/")
    installed = [top + name for top in tops for name in _INSTALLED.split()]
    installed = [path for path in installed if path not in ("/share", "/include")]
    of_packages = [path for pattern in _OF_PACKAGES.split() for path in sorted(glob.glob(pattern))]
    return (*filter(os.path.isdir, installed), *of_packages)
