"""Turns JSON schemas into Python annotations. What they can't express is Any, and is unchecked."""

import functools
import json
import operator
import typing
import urllib.parse
from collections.abc import Iterable
from typing import Any, cast

import attrs

from .names import class_name

Schema = dict[str, Any]

_PLAIN = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
# A few references can stand for a tree of any size, so the work on one schema is bounded.
_DEEPEST, _MOST_STEPS = 16, 5000
_MOST_CHOICES, _LONGEST_WORD = 200, 200
_TAKEN = frozenset({"Any", "Err", "Literal", "Ok", "Result"})


@attrs.frozen
class Fields:
    schemas: dict[str, Schema]
    required: set[str]
    takes_others: bool


class Reader:
    """Reads one schema. A server's readers share `records`, so that equal types are one class."""

    def __init__(self, root: Schema, records: dict[str, type]) -> None:
        self._root = root
        self._records = records
        self._steps = 0

    def annotation(self, schema: object, name: str, depth: int = 0) -> Any:
        """Return the schema's type. `name` names a record that has no title or reference."""
        if not (flat := self.flattened(schema, depth)):
            return Any
        name = _text(flat.get("$ref")).rpartition("/")[2].lstrip("#") or name
        choices = [flat["const"]] if "const" in flat else _list(flat.get("enum"))
        if 0 < len(choices) <= _MOST_CHOICES and all(map(_is_literal, choices)):
            parts = [cast(Any, typing.Literal)[tuple(choices)]]
        elif (options := _options(flat)) and "properties" not in flat:
            shared = {key: flat[key] for key in ("type", "items") if key in flat}
            options = [shared | option for option in options]
            parts = [self.annotation(option, name, depth + 1) for option in options]
        else:
            parts = [self._of_kind(kind, flat, name, depth) for kind in _kinds(flat)] or [Any]
        return union([*parts, type(None)] if flat.get("nullable") is True else parts)

    def fields(self, schema: object, depth: int = 0) -> Fields:
        """Return an object's fields. Its alternatives' fields are optional unless all need them."""
        flat = self.flattened(schema, depth)
        schemas = {key: _dict(each) for key, each in _dict(flat.get("properties")).items()}
        required = {key for key in _list(flat.get("required")) if isinstance(key, str)}
        options = [self.fields(option, depth + 1) for option in _options(flat)]
        for key in dict.fromkeys(key for option in options for key in option.schemas):
            found = [option.schemas[key] for option in options if key in option.schemas]
            schemas.setdefault(key, found[0] if len(found) == 1 else {"anyOf": found})
        if options:
            required |= set.intersection(*(option.required for option in options))
        schemas |= {key: {} for key in sorted(required) if key not in schemas}
        others = flat.get("additionalProperties", not schemas and "properties" not in flat)
        return Fields(schemas, required, others is not False or "patternProperties" in flat)

    def flattened(self, schema: object, depth: int = 0) -> Schema:
        """Return the schema with the targets of its `$ref` and `allOf` merged in."""
        self._steps += 1
        if not isinstance(schema, dict) or depth > _DEEPEST or self._steps > _MOST_STEPS:
            return {}
        bases = [self._target(schema["$ref"])] if "$ref" in schema else []
        bases += _list(schema.get("allOf"))
        flat: Schema = {}
        for part in (*(self.flattened(base, depth + 1) for base in bases), schema):
            merged = {
                "properties": _dict(flat.get("properties")) | _dict(part.get("properties")),
                "required": _list(flat.get("required")) + _list(part.get("required")),
            }
            flat |= part | {key: value for key, value in merged.items() if key in part}
        flat.pop("allOf", None)
        return flat

    def _target(self, reference: object) -> object:
        """Resolve a reference inside the schema. External references are never fetched."""
        start, *steps = urllib.parse.unquote(_text(reference)).split("/")
        found: Any = self._root if start == "#" else None
        for step in steps:
            if isinstance(found, list):
                found = {str(number): item for number, item in enumerate(found)}
            found = _dict(found).get(step.replace("~1", "/").replace("~0", "~"))
        return found

    def _of_kind(self, kind: str, schema: Schema, name: str, depth: int) -> Any:
        if kind == "array":
            items = None if "prefixItems" in schema else schema.get("items")
            return cast(Any, list)[self.annotation(items, f"{name} item", depth + 1)]
        if kind != "object":
            return _PLAIN.get(kind, Any)
        fields = self.fields(schema, depth)
        if not fields.schemas:
            values = self.annotation(schema.get("additionalProperties"), f"{name} item", depth + 1)
            return cast(Any, dict)[str, values]
        is_private = [key.startswith("_") for key in fields.schemas]  # no record has such a field
        if all(is_private) or not all(map(_is_literal, fields.schemas)):
            return dict[str, Any]
        record = self._record(schema, fields, name, depth)
        return record | dict[str, Any] if fields.takes_others or any(is_private) else record

    def _record(self, schema: Schema, fields: Fields, name: str, depth: int) -> Any:
        name = class_name(name if "$ref" in schema else _text(schema.get("title")) or name)
        name += "_" * (name in _TAKEN)
        identity = self._identity(fields)
        if not depth and identity in self._records and self._records[identity].__name__ != name:
            identity += name  # a tool's result is not named after another tool, however alike
        if identity not in self._records:
            # The class comes before its fields, which may lead back to it.
            record = self._records[identity] = cast(Any, typing.TypedDict)(name, {}, total=False)
            kinds = {
                key: self.annotation(each, f"{name} {key}", depth + 1)
                for key, each in fields.schemas.items()
            }
            record.__annotations__ = {
                key: typing.Required[kind] if key in fields.required else kind
                for key, kind in kinds.items()
            }
        return self._records[identity]

    def _identity(self, fields: Fields) -> str:
        """Return a key for the record: its fields and all that they refer to, as text."""
        targets: dict[str, object] = {}
        waiting: list[object] = [fields.schemas]
        while waiting and len(targets) < _MOST_CHOICES:
            part = waiting.pop()
            reference = _text(_dict(part).get("$ref"))
            if reference and reference not in targets:
                targets[reference] = self._target(reference)
                waiting.append(targets[reference])
            waiting += [*_dict(part).values(), *_list(part)]
        return json.dumps([fields.schemas, sorted(fields.required), targets], sort_keys=True)


def union(parts: Iterable[Any]) -> Any:
    parts = list(parts)
    return Any if Any in parts else functools.reduce(operator.or_, parts)


def _kinds(schema: Schema) -> list[str]:
    if "type" in schema:
        return list(dict.fromkeys(map(_text, _list(schema["type"]) or [schema["type"]])))
    return ["object"] if "properties" in schema else ["array"] if "items" in schema else []


def _options(schema: Schema) -> list[Schema]:
    return [_dict(option) for option in _list(schema.get("anyOf") or schema.get("oneOf"))]


def _is_literal(value: object) -> bool:
    return isinstance(value, (str, int, type(None))) and len(str(value)) <= _LONGEST_WORD


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _dict(value: object) -> Schema:
    return value if isinstance(value, dict) else {}
