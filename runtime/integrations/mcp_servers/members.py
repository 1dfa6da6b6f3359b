"""Turns a server's tools into the async methods of a `@capability` class."""

import base64
import json
from collections.abc import Awaitable, Callable
from datetime import date, time
from decimal import Decimal
from inspect import Parameter, Signature
from typing import Any, cast

import pydantic_core
from mcp import types

from ....capabilities.core.annotations import Misfit, conform
from ....capabilities.core.interface import capability
from ....sandbox.results import Err, Ok, Result
from ...runs.transcript import shortened
from .connection import Connection
from .names import class_name, identifiers
from .schemas import Reader, Schema, union

_ABOUT = "An MCP server's tools. Where the type is Any, expect text, which may be JSON."
_LONGEST_ABOUT_A_TOOL, _LONGEST_ABOUT_A_PARAMETER = 2000, 500


def capability_of(name: str, connection: Connection) -> object:
    tools = {tool.name: tool for tool in connection.tools()}
    records: dict[str, type] = {}
    methods = {
        member: method_for(tools[tool], connection.call, records)
        for tool, member in identifiers(tools).items()
    }
    return capability(type(f"{class_name(name)}Tools", (), {"__doc__": _ABOUT, **methods}))()


def method_for(
    tool: types.Tool,
    call: Callable[[str, Any], Awaitable[types.CallToolResult | Result[Any]]],
    records: dict[str, type],
) -> Callable[..., Any]:
    """Return a method with the tool's signature. `call` gets the tool's name and its arguments."""
    reader = Reader(tool.input_schema, records)
    fields = reader.fields(tool.input_schema)
    keys = {name: key for key, name in identifiers(fields.schemas).items()}
    parameters, about = [], [_words(tool.description or tool.title, _LONGEST_ABOUT_A_TOOL)]
    for name, key in sorted(keys.items(), key=lambda pair: pair[1] not in fields.required):
        kind = reader.annotation(fields.schemas[key], f"{tool.name} {key}")
        schema = reader.flattened(fields.schemas[key])
        parameter = Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
        parameters.append(parameter if key in fields.required else _optional(parameter, schema))
        if words := _words(schema.get("description"), _LONGEST_ABOUT_A_PARAMETER):
            about.append(f"[{name}: {words}]")
    returns, is_wrapped = _returns(tool, records)

    async def method(_: object, /, *values: Any, **others: Any) -> Result[Any]:
        given = {
            keys[parameter.name]: value
            for parameter, value in zip(parameters, values, strict=True)
            if not (value is parameter.default and (value is None or value is ...))
        }
        for key in others.keys() & fields.schemas.keys():  # it would escape its type's check
            raise TypeError(f"give {key!r} under its name in the signature")
        result = await call(tool.name, _as_json(others | given))
        return result if isinstance(result, Ok | Err) else _answer(result, is_wrapped)

    whole = [Parameter("_self", Parameter.POSITIONAL_ONLY), *parameters]
    whole += [Parameter("_others", Parameter.VAR_KEYWORD)] * fields.takes_others
    cast(Any, method).__signature__ = Signature(whole, return_annotation=cast(Any, Result)[returns])
    method.__doc__ = " ".join(about)
    return method


def _optional(parameter: Parameter, schema: Schema) -> Parameter:
    """Give the parameter a default. None means omitted, or `...` does if null is a valid value."""
    default = schema.get("default", ...)
    if isinstance(default, (str, int, float)) and _fits(default, parameter.annotation):
        return parameter.replace(default=default)
    if (
        default is not None
        and parameter.annotation is not Any
        and _fits(None, parameter.annotation)
    ):
        return parameter.replace(default=...)
    return parameter.replace(default=None, annotation=union([parameter.annotation, type(None)]))


def _fits(value: object, annotation: Any) -> bool:
    try:
        conform(value, annotation, "")
    except Misfit:
        return False
    return True


def _returns(tool: types.Tool, records: dict[str, type]) -> tuple[Any, bool]:
    """Return the result's type, and whether it is in {"result": ...}, as Python servers wrap it."""
    schema = tool.output_schema or {}
    reader = Reader(schema, records)
    fields = reader.fields(schema)
    # Not every version of those servers marks the wrapping, so its shape decides.
    is_wrapped = list(fields.schemas) == ["result"] == list(fields.required)
    is_wrapped &= not fields.takes_others
    inner = fields.schemas["result"] if is_wrapped else schema
    return reader.annotation(inner, f"{tool.name} result"), is_wrapped


def _words(text: object, most: int) -> str:
    """Return the text on one line, without invisible characters that could hide instructions."""
    words = " ".join(text.split()) if isinstance(text, str) else ""
    return "".join(filter(str.isprintable, shortened(words, most).replace("\n", " ")))


def _as_json(arguments: dict[str, Any]) -> Any:
    """Convert to JSON now, since a message that the SDK can't write would end the connection."""

    def plain(value: object) -> object:
        if isinstance(value, (date, time)):
            return value.isoformat()
        if isinstance(value, Decimal):
            return float(value)
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        # Servers parse with this too. It refuses lone surrogates, and nesting that is too deep.
        message = {"params": {"arguments": arguments}}
        text = json.dumps(message, default=plain, allow_nan=False)
        return pydantic_core.from_json(text)["params"]["arguments"]
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"an argument can't be sent as JSON: {error}") from None


def _answer(result: types.CallToolResult, is_wrapped: bool) -> Result[Any]:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    data = result.structured_content
    if result.is_error:
        return Err("\n".join(texts) or json.dumps(data or "The tool failed."), "tool_error")
    if data is not None:
        return Ok(data.get("result", data) if is_wrapped and isinstance(data, dict) else data)
    if len(texts) == len(result.content):
        return Ok("\n".join(texts))
    try:
        return Ok([_block(block) for block in result.content])
    except ValueError:
        return Err("The tool gave data that is not base64.", "tool_error")


def _block(block: types.ContentBlock) -> dict[str, Any]:
    fields = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    fields |= fields.pop("resource", {})
    return fields | {
        key: base64.b64decode(fields[key]) for key in ("data", "blob") if key in fields
    }
