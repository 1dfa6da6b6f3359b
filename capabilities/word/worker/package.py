"""The parts of a Word file's archive. Only those that hold text are ever unpacked."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple, NoReturn
from urllib.parse import unquote

from docx.opc import oxml as relationships_xml
from docx.opc.packuri import PACKAGE_URI, PackURI
from docx.oxml import parse_xml
from lxml import etree

from ...core.refusals import refuse
from .elements import Element

_MOST_MB = 128  # of all parts together
_MOST_TAGS = 6_000_000  # a parsed one takes some 200 bytes, however short it is
_STRICT = re.compile(rb"(?<=[\"'])http://purl\.oclc\.org/ooxml/(\w+)/(?=\w+[\"'])")
_TRANSITIONAL = rb"http://schemas.openxmlformats.org/\1/2006/"


class Relationship(NamedTuple):
    kind: str  # the last word of its type, such as "styles"
    target: str  # a part's name, or a URL
    is_external: bool


class _Allowance:
    """The bytes and tags that may still be unpacked, for a file and the files embedded in it."""

    def __init__(self) -> None:
        self.bytes, self.tags = _MOST_MB << 20, _MOST_TAGS


class Package:
    def __init__(self, file: BinaryIO, allowance: _Allowance | None = None) -> None:
        self._archive = zipfile.ZipFile(file)
        self._members = {_key(each.filename): each for each in self._archive.infolist()}
        self._allowance = allowance or _Allowance()
        self.root = Part(self, PACKAGE_URI)

    def has(self, name: str) -> bool:
        return _key(name) in self._members

    def read(self, name: str) -> bytes:
        if (member := self._members.get(_key(name))) is None:
            _damaged(f"its part {name} is missing")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            _damaged(
                "it is packed in a way that Word does not use"
            )  # other methods can't be bounded
        self._allowance.bytes -= member.file_size
        if self._allowance.bytes < 0:
            _too_large(f"unpacks to over {_MOST_MB} MB")
        try:
            with self._archive.open(member) as stream:
                return stream.read(member.file_size + 1)  # with no size, it unpacks all at once
        except (zipfile.BadZipFile, zlib.error, EOFError):
            _damaged(f"its part {name} can't be unpacked")

    def parsed(self, name: str) -> Element:
        """Parse a part. The namespaces of Strict Open XML are changed to the usual ones."""
        data = self._xml(name)
        if b"purl.oclc.org/ooxml" in data:
            data = _STRICT.sub(_TRANSITIONAL, data)
        return _parsed(name, data, parse_xml)

    def relationships(self, name: PackURI) -> dict[str, Relationship]:
        if not self.has(name.rels_uri):
            return {}
        root = _parsed(name.rels_uri, self._xml(name.rels_uri), relationships_xml.parse_xml)
        found = {}
        for each in root.iterchildren("{*}Relationship"):
            target, is_external = each.get("Target", ""), each.get("TargetMode") == "External"
            if not is_external:
                target = PackURI.from_rel_ref(name.baseURI, target.replace("\\", "/"))
            kind = each.get("Type", "").rpartition("/")[2]
            found[each.get("Id")] = Relationship(kind, target, is_external)
        return found

    def inner(self, data: bytes) -> "Package":
        return Package(io.BytesIO(data), self._allowance)

    def _xml(self, name: str) -> bytes:
        data = self.read(name)
        self._allowance.tags -= data.count(b"<")
        if self._allowance.tags < 0:
            _too_large(f"has over {_MOST_TAGS:,} XML tags")
        return data.lstrip()


class Part:
    def __init__(self, package: Package, name: str, kind: str = "") -> None:
        self.package, self.name = package, PackURI(name)
        self.is_margin = kind in ("header", "footer")
        self.relationships = package.relationships(self.name)

    def parsed(self) -> Element:
        return self.package.parsed(self.name)

    def by_id(self, identifier: str | None) -> "Part | None":
        return self._part(self.relationships.get(identifier or ""))

    def of_kind(self, kind: str) -> "Part | None":
        return self._part(next((r for r in self.relationships.values() if r.kind == kind), None))

    def parsed_kind(self, kind: str) -> Element:
        return part.parsed() if (part := self.of_kind(kind)) else None

    def _part(self, related: Relationship | None) -> "Part | None":
        if related is None or related.is_external or not self.package.has(related.target):
            return None
        return Part(self.package, related.target, related.kind)


def _key(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()


def _parsed(name: str, data: bytes, parse: Callable[[Any], Element]) -> Element:
    try:
        root = parse(data)
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg and "ntity" not in error.msg:
            _damaged(f"the XML of {name} is nested too deeply")
        if b"<!DOCTYPE" not in data:
            _damaged(f"the XML of {name} is malformed ({error.msg})")
        root = None
    if root is None or root.getroottree().docinfo.doctype:
        _damaged(f"{name} declares XML entities or a document type, which Word never does")
    etree.strip_tags(root, etree.Comment, etree.ProcessingInstruction)
    return root


def _damaged(cause: str) -> NoReturn:
    refuse("invalid_document", f"It is damaged: {cause}. Use another copy, or save it anew.")


def _too_large(cause: str) -> NoReturn:
    refuse("invalid_document", f"Its text {cause}, as a zip bomb does. If it is genuine, split it.")
