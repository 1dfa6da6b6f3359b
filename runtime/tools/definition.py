"""Turns a function into a tool.

The function's signature gives the JSON schema and the argument checks. Its docstring gives the
description, and the docstring's `Args:` section describes the parameters that are not shared.
"""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from ...capabilities.core.annotations import UNIONS, bare, conform
from ...sandbox.spelling import nearest
from . import cursors
from .answers import Answer, fail

_JSON_TYPES = {int: "integer", str: "string", bool: "boolean"}
_WHOLE_NUMBER = re.compile(r" *-?[0-9]{1,18} *")
_SHARED_DESCRIPTIONS = {
    "filePath": "The file's path, relative to the data directory.",
    "path": "The PDF's path, relative to the data directory.",
    "password": "Only for an encrypted PDF.",
    "cursor": "The nextCursor of the last answer, to go on from there.",
    "ocr": "Read scanned pages by OCR, which takes seconds for each.",
    "query": "Literal text, not a pattern. It is found across line breaks too, and with any kind "
    "of dash or quotation mark.",
    "matchMode": '"contains", or "exact" to match a whole line, or a whole cell of a workbook.',
    "caseSensitive": "Whether upper and lower case differ.",
    "maxResults": "The most matches in one answer, from 1 to 200.",
    "subdirectory": "Look only in this folder.",
    "pattern": 'A wildcard pattern for the file\'s name, in any case, such as "*report*". '
    'Only PDFs match unless it ends in a suffix, such as "*.xlsx", "*.docx" or "*report*.*".',
}


@attrs.frozen
class Between:
    minimum: int
    maximum: int | None = None


@attrs.frozen
class Tool:
    function: Callable[..., Answer]  # takes an Access, and then the arguments
    group: str
    seconds: float | None = None  # a time limit that applies as well as the runtime's
    writes: bool = False
    is_open: bool = False  # it reaches the application's capabilities, which may do anything
    description: str = attrs.field()

    @description.default
    def _from_docstring(self) -> str:
        text = inspect.cleandoc(self.function.__doc__ or "").partition("\n\nArgs:")[0]
        return re.sub(r"(?<!\n)\n(?!\n)", " ", text)

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    def about_parameters(self) -> dict[str, str]:
        listed = inspect.cleandoc(self.function.__doc__ or "").partition("\n\nArgs:")[2]
        own = dict(re.findall(r"^    (\w+): (.*(?:\n        .*)*)", listed, re.MULTILINE))
        words = _SHARED_DESCRIPTIONS | own
        return {p.name: " ".join(words[p.name].split()) for p in self.parameters}

    def schema(self) -> dict[str, Any]:
        about, properties = self.about_parameters(), {}
        for parameter in self.parameters:
            entry = _schema(parameter.annotation) | {"description": about[parameter.name]}
            if parameter.default not in (None, parameter.empty):
                entry["default"] = parameter.default
            properties[parameter.name] = entry
        return {
            "type": "object",
            "properties": properties,
            "required": [p.name for p in self.parameters if p.default is p.empty],
            "additionalProperties": False,
        }

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check and convert a model's arguments. A null counts as an omitted argument."""
        parameters = {parameter.name: parameter for parameter in self.parameters}
        given = {name: value for name, value in arguments.items() if value is not None}
        if "cursor" in parameters and isinstance(cursor := given.get("cursor"), str) and cursor:
            cursors.decode(cursor, self.name)  # a bad cursor is reported before other faults
        takes = f"{self.name} takes {', '.join(parameters)}."
        for name in arguments:
            if name not in parameters:
                guess = f" Did you mean '{near}'?" if (near := nearest(name, parameters)) else ""
                fail("invalid_argument", f"Unknown argument '{name[:100]}'.{guess}", takes)
        for name, parameter in parameters.items():
            if name in given:
                given[name] = _checked(given[name], parameter, takes)
            elif parameter.default is parameter.empty:
                fail("invalid_argument", f"The argument '{name}' is missing.", takes)
        return given


def _kinds(annotation: Any) -> list[Any]:
    annotation = bare(annotation)
    parts = typing.get_args(annotation) if typing.get_origin(annotation) in UNIONS else [annotation]
    return [part for part in parts if part is not type(None)]


def _bounds(annotation: Any) -> Between | None:
    return next(iter(getattr(annotation, "__metadata__", ())), None)


def _schema(annotation: Any) -> dict[str, Any]:
    kind, *others = _kinds(annotation)
    if others:
        return {"anyOf": [_schema(part) for part in (kind, *others)]}
    if typing.get_origin(kind) is typing.Literal:
        return {"type": "string", "enum": list(typing.get_args(kind))}
    if typing.get_origin(kind) is list:
        return {"type": "array", "items": _schema(*typing.get_args(kind))}
    bounds = attrs.asdict(found) if (found := _bounds(annotation)) else {}
    return {"type": _JSON_TYPES[kind]} | {k: v for k, v in bounds.items() if v is not None}


def _checked(value: Any, parameter: inspect.Parameter, takes: str) -> Any:
    kinds, name = _kinds(parameter.annotation), f"'{parameter.name}'"
    expected = parameter.annotation if len(kinds) > 1 else kinds[0]
    try:
        if list[int] in kinds and isinstance(value, (list, tuple)):  # items are pages or ranges
            return conform([_coerced(item, [int, str]) for item in value], list[int | str], name)
        value = conform(_coerced(value, kinds), expected, name)
    except TypeError as error:
        fail("invalid_argument", f"{error}.", takes)
    if bounds := _bounds(parameter.annotation):
        low, high = bounds.minimum, bounds.maximum
        if value < low or (high is not None and value > high):
            allowed = f"{low} or more" if high is None else f"{low} to {high}"
            fail("invalid_argument", f"{name} must be {allowed}.", "Correct it, or leave it out.")
    return value


def _coerced(value: Any, kinds: list[Any]) -> Any:
    """Convert "2", 2.0 and "true" to the expected type. Some clients send everything as text."""
    if int in kinds and isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and str not in kinds:
        if int in kinds and _WHOLE_NUMBER.fullmatch(value):
            return int(value)
        if bool in kinds and value.lower() in ("true", "false"):
            return value.lower() == "true"
    return value
