"""Typeset generated documents with real programs."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pypdf

from . import markup
from .documents import Document


class Source(NamedTuple):
    text: str
    turn: str = ""  # as a Document's


@dataclass(frozen=True)
class Producer:
    program: str
    suffix: str
    source: Callable[[Document], str]
    typeset: Callable[[list[Path], Path], None]  # leaves each PDF in the folder, as STEM.pdf


def _run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=600)


def _chromium(sources: list[Path], folder: Path, flags: tuple[str, ...] = ()) -> None:
    flags += ("--headless", "--no-sandbox", "--disable-gpu", "--no-pdf-header-footer")
    flags += ("--disable-background-networking", f"--user-data-dir={folder / 'profile'}")
    for source in sources:
        _run(folder, "chromium", *flags, f"--print-to-pdf={source.stem}.pdf", source.as_uri())


def _libreoffice(sources: list[Path], folder: Path) -> None:
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    _run(folder, "soffice", profile, "--headless", "--convert-to", "pdf", *sources)


def _pdflatex(sources: list[Path], folder: Path) -> None:
    for source in sources:
        _run(folder, "pdflatex", "-interaction=nonstopmode", source)


PRODUCERS = {
    "pdflatex": Producer("pdflatex", ".tex", markup.latex, _pdflatex),
    "libreoffice": Producer("soffice", ".fodt", markup.odt, _libreoffice),
    "chromium": Producer(
        "chromium", ".html", markup.html, partial(_chromium, flags=("--disable-pdf-tagging",))
    ),
    "chromium-tagged": Producer("chromium", ".html", markup.html, _chromium),
}


def typeset(name: str, sources: dict[str, Source], folder: Path) -> dict[str, Path]:
    """A producer's PDF for each named source. Those already in `folder` are not typeset again."""
    producer = PRODUCERS[name]
    if not shutil.which(producer.program):
        print(f"{name} is left out: {producer.program} is not installed", file=sys.stderr)
        return {}
    folder.mkdir(parents=True, exist_ok=True)
    paths = {}
    for stem, (text, turn) in sources.items():
        digest = hashlib.sha256((text + turn).encode()).hexdigest()[:6]
        paths[stem] = folder / f"{stem}-{digest}.pdf"
        paths[stem].with_suffix(producer.suffix).write_text(text, encoding="utf-8")
    if missing := {stem: path for stem, path in paths.items() if not path.exists()}:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            inputs = [path.with_suffix(producer.suffix) for path in missing.values()]
            producer.typeset(inputs, Path(scratch))
            for stem, path in missing.items():
                _turn(Path(scratch, path.name), sources[stem].turn, path)
    # The truth does not know where a page breaks, so a document that spilled over is left out.
    return {stem: path for stem, path in paths.items() if len(pypdf.PdfReader(path).pages) == 1}


def _turn(source: Path, turn: str, target: Path) -> None:
    if not turn:
        shutil.copy(source, target)
        return
    writer = pypdf.PdfWriter(clone_from=source)
    page = writer.pages[0]
    page.rotate(270).transfer_rotation_to_content()
    if turn == "landscape":
        page.rotate(90)
    writer.write(target)
