"""The built-in classes. The fork server is told them once, so that no run has to be."""

import functools

import attrs

from ..capabilities.core.interface import interface_of
from ..capabilities.filesystem import FileSystem, Info
from ..capabilities.fs.file import File
from ..capabilities.fs.listing import Entry
from ..capabilities.ocr.granted import CheckedOcr
from ..capabilities.pdf import granted
from ..capabilities.pdf.protocols import PDF, Image
from ..capabilities.stdout import Stdout
from ..sandbox.host.launcher import homes_of
from ..sandbox.host.pool import Pool
from ..sandbox.messages import Recipe, Vocabulary

_CLASSES = (Stdout, FileSystem, File, granted.CheckedReader, granted.PDF, CheckedOcr)
_RECORDS = (PDF.Heading, PDF.PageContent, PDF.Match, PDF.Found, Image.Size, Info, Entry)

KNOWN_INTERFACES = [found for cls in _CLASSES if (found := interface_of(cls))]
GLOBALS = frozenset({"Ok", "Err", "PDF", "Image", "print", "println"})


@functools.cache
def script_pool(isolation: str, modules: tuple[str, ...]) -> Pool:
    handles = {interface.name: interface.kinds() for interface in KNOWN_INTERFACES}
    records = {cls.__qualname__: tuple(attrs.fields_dict(cls)) for cls in _RECORDS}
    granted = None
    if modules:
        from .packages import find_packages  # importlib.metadata is slow to load

        granted = find_packages(modules)
    kinds = {"stdout": "Stdout", "fs": "FileSystem", "pdfReader": "CheckedReader"}
    recipe = Recipe(
        "capsand.sandbox.script.program",
        homes_of(("RestrictedPython", "tzdata")),
        isolation,
        reads=("standard library", "time zones"),
        settings=Vocabulary(handles, records, kinds),
        packages=granted,
    )
    return Pool(recipe, spares=3)
