"""The files in a document: those that its catalog lists, and those that are pinned to a page."""

import ctypes
import hashlib
import posixpath
import re
from collections.abc import Iterable
from typing import Any

import pypdfium2.raw as raw

from ....core.refusals import refuse
from ...characters import cleaned
from ..bindings.calls import address, string
from ..interactive import annotations

PINNED_ENTRY = re.compile(rb"/FileAttachment\b")
_MOST_BYTES = 60 << 20  # of one, so that it fits in a message
_MOST_FILES = 10_000
_LONGEST_NAME = 1000
_MD5 = re.compile(r"<?([0-9a-f]{32})>?")


class Attachments:
    """Nothing is unpacked to list them: one that fills the memory must not hide the others."""

    def __init__(self, pdf: Any, pinned: Iterable[Any]) -> None:
        _check_count(count := raw.FPDFDoc_GetAttachmentCount(pdf))
        listed = [raw.FPDFDoc_GetAttachment(pdf, index) for index in range(count)]
        self._files = list({address(file): file for file in (*listed, *pinned) if file}.values())
        _check_count(len(self._files))
        self.names = _distinct([_name(file) for file in self._files])

    def size(self, index: int) -> tuple[bool, int]:
        """Return whether the contents exist, and their true size, since a stated one may lie."""
        size = ctypes.c_ulong()
        return bool(raw.FPDFAttachment_GetFile(self._files[index], None, 0, size)), size.value

    def read(self, index: int) -> tuple[bytes, bool]:
        """Return the contents, and whether they fail an MD5 sum that the file states for them."""
        is_there, size = self.size(index)
        if not is_there:
            refuse("invalid_pdf", "Failed to read PDF: it names this attachment, but lacks it")
        if size > _MOST_BYTES:
            limit = f"An attachment may have {_MOST_BYTES >> 20} MiB, and this has {size} bytes."
            refuse("resource_limit", f"{limit} Ask for it as a file of its own.")
        file, buffer = self._files[index], ctypes.create_string_buffer(size)
        raw.FPDFAttachment_GetFile(file, buffer, size, ctypes.c_ulong())
        stated = string(raw.FPDFAttachment_GetStringValue, file, b"CheckSum\0")
        if not (checksum := _MD5.fullmatch(stated.lower())):
            return buffer.raw, False
        return buffer.raw, checksum[1] != hashlib.md5(buffer, usedforsecurity=False).hexdigest()


def pinned_to(page: Any) -> list[Any]:
    """Return the files that are pinned to a page. The handles outlive the page."""
    return [
        raw.FPDFAnnot_GetFileAttachment(annotation)
        for _, kind, annotation in annotations.of_page(page)
        if kind == raw.FPDF_ANNOT_FILEATTACHMENT
    ]


def _check_count(count: int) -> None:
    if count > _MOST_FILES:
        refuse("resource_limit", f"The PDF has over {_MOST_FILES} attachments, too many to list.")


def _name(file: Any) -> str:
    """Return a file's name without folders, so that saving by this name can't write elsewhere."""
    path = cleaned(string(raw.FPDFAttachment_GetName, file)).replace("\\", "/")
    name = " ".join(posixpath.basename(path).splitlines()).strip()[-_LONGEST_NAME:]
    return name if name.strip(".") else "attachment"


def _distinct(names: list[str]) -> list[str]:
    """Make the names distinct, so that the second `a.txt` becomes `a (2).txt`."""
    taken, numbers, distinct = set(names), dict[str, int](), []
    for name in names:
        stem, extension = posixpath.splitext(name)
        chosen = name
        while name in numbers and chosen in taken:
            numbers[name] += 1
            chosen = f"{stem} ({numbers[name]}){extension}"
        numbers.setdefault(name, 1)
        taken.add(chosen)
        distinct.append(chosen)
    return distinct
