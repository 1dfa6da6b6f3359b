"""The OpenAPI description. Request schemas come from `bodies`; response schemas are listed here."""

import importlib.metadata
import re
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any, NamedTuple, get_args

from ...outcome import Kind
from ..bodies import Body, ToolDeclaration
from ..state.workspace import NAME

Schema = dict[str, Any]
Content = dict[str, Any]  # by media type
BYTES: Content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class Operation(NamedTuple):
    summary: str
    answers: dict[int, Content]
    body: type[Body] | Content | None = None
    headers: tuple[str, ...] = ()


def json_of(name: str) -> Content:
    return {"application/json": {"schema": _named(name)}}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(optional: Schema | None = None, /, **fields: Schema) -> Schema:
    return {"type": "object", "properties": fields | (optional or {}), "required": list(fields)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def _one_of(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


_TEXT, _WHOLE, _NUMBER, _FLAG, _MAP = (
    {"type": kind} for kind in ("string", "integer", "number", "boolean", "object")
)
_BASE64 = _TEXT | {"contentEncoding": "base64"}
_EFFECT = _or_null(_one_of("read", "write"))
_SCHEMAS: dict[str, Schema] = {
    "Error": _object(error=_TEXT, message=_TEXT, recovery=_TEXT),
    "File": _object(path=_TEXT, sizeBytes=_WHOLE, modifiedAt=_TEXT | {"format": "date-time"}),
    "Listing": _object(files=_list(_named("File"))),
    "Token": _object(token=_TEXT),
    "Health": _object(status=_one_of("ok")),
    "JsonRpc": _MAP,
    "Prompt": _object(prompt=_TEXT),
    "Branch": _object(name=_TEXT),
    "Sessions": _object(
        sessions=_list(_object(name=_TEXT, state=_one_of("running", "idle", "saved", "lost")))
    ),
    "ToolDeclaration": ToolDeclaration.model_json_schema(),
    "RunId": _object(id=_TEXT),
    "OpenCall": _object(
        {"approval": _FLAG, "effect": _EFFECT, "paths": _list(_TEXT)},
        id=_WHOLE,
        name=_TEXT,
        arguments=_MAP,
    ),
    "RunStatus": _object(
        {"error": _named("Error")},
        state=_one_of("running", "waiting", "ended"),
        calls=_list(_named("OpenCall")),
        outcome=_or_null(_named("Outcome")),
    ),
    "Failure": _object(
        kind=_one_of(*get_args(Kind)),
        message=_TEXT,
        code=_or_null(_TEXT),
        line=_or_null(_WHOLE),
        traceback=_TEXT,
    ),
    "Outcome": _object(
        ok=_FLAG,
        error=_or_null(_named("Failure")),
        value={},
        stdout=_TEXT,
        stderr=_TEXT,
        exit_code=_WHOLE,
        truncated=_FLAG,
        images=_list(_BASE64),
        displays=_list(_MAP),
        files=_list(_TEXT),
        changes=_list(_object(path=_TEXT, kind=_one_of("created", "modified", "removed"))),
        calls=_list(_object(name=_TEXT, args=_MAP, effect=_EFFECT, paths=_list(_TEXT))),
        warnings=_list(_TEXT),
        seconds=_NUMBER,
        cpu_seconds=_NUMBER,
        peak_memory_mb=_NUMBER,
        state_lost=_FLAG,
    ),
    "CommandResult": _object(
        status=_one_of("Finished", "TimeLimitExceeded", "Error"),
        execution_time=_NUMBER,
        cpu_time=_NUMBER,
        return_code=_or_null(_WHOLE),
        stdout=_TEXT,
        stderr=_TEXT,
    ),
    "RunCodeAnswer": _object(
        status=_one_of("Success", "Failed", "SandboxError"),
        message=_TEXT,
        compile_result=_or_null(_named("CommandResult")),
        run_result=_or_null(_named("CommandResult")),
        executor_pod_name={"type": "null"},
        files=_MAP | {"additionalProperties": _BASE64},
    ),
}
_PARAMETERS = {
    "workspace": _TEXT | {"pattern": f"^{NAME}$"},
    "path": _TEXT | {"description": "Relative to the workspace. A slash may be sent as %2F."},
    "session": _TEXT,
    "run": _TEXT,
    "call": _WHOLE,
}


def describe_service(routes: Iterable[tuple[str, str, str, str, Operation]]) -> Schema:
    """Build the document from each route's method, path, id, token requirement and operation."""
    paths: dict[str, Schema] = {}
    for method, path, name, who, operation in routes:
        described = {"operationId": name, "description": who, **_describe(path, operation)}
        paths.setdefault(path, {})[method.lower()] = described
    paths["/health"]["get"]["security"] = []
    schemes = {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "capsand", "version": importlib.metadata.version("capsand")},
        "paths": paths,
        "components": {"schemas": _SCHEMAS, "securitySchemes": schemes},
        "security": [{scheme: []} for scheme in schemes],
    }


def _describe(path: str, operation: Operation) -> Schema:
    answers = {
        str(status): {"description": HTTPStatus(status).phrase, "content": content}
        for status, content in operation.answers.items()
    }
    answers["default"] = {"description": "Any other failure", "content": json_of("Error")}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": _PARAMETERS[name]}
        for name in re.findall(r"\{(\w+)\}", path)
    ]
    parameters += [{"name": name, "in": "header", "schema": _TEXT} for name in operation.headers]
    described: Schema = {"summary": operation.summary, "parameters": parameters}
    if isinstance(body := operation.body, type):
        schema = body.model_json_schema(ref_template="#/components/schemas/{model}")
        schema.pop("$defs", None)  # they are among the components
        content = {"application/json": {"schema": schema}}
        described["requestBody"] = {"required": "required" in schema, "content": content}
    elif body:
        described["requestBody"] = {"required": True, "content": body}
    return described | {"responses": answers}
