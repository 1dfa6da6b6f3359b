"""Files as LibreOffice saves them."""

import shutil
import subprocess

import pytest

needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")


def saved_as(path, suffix):
    """The new file is in the folder `saved`, beside the old one."""
    folder = path.parent / "saved"
    command = ["soffice", f"-env:UserInstallation={(folder / '.profile').as_uri()}", "--headless"]
    command += ["--convert-to", suffix, "--outdir", folder, path]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    return folder / f"{path.stem}.{suffix}"
