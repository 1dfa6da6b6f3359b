"""The JSON bodies of requests, as pydantic models that validate them and supply their schemas."""

from typing import Annotated, Any, Self

import pydantic
import pydantic_core
from pydantic import Field

from .limits import LONGEST_SESSION_NAME
from .refusals import invalid
from .threads import on_thread
from .web.call import Call

_MAX_BYTES_ON_LOOP = 1 << 16
_MOST_TOOLS, _KB_OF_A_TOOL, _KB_OF_ALL_TOOLS = 256, 64, 256
Seconds = Annotated[float, Field(gt=0)]
Name = Annotated[str, Field(min_length=1, max_length=128)]
SessionName = Annotated[str, Field(min_length=1, max_length=LONGEST_SESSION_NAME)]


class Body(pydantic.BaseModel, strict=True, extra="forbid", allow_inf_nan=False):
    @classmethod
    async def of(cls, call: Call, most: tuple[float, str] | None = None) -> Self:
        """Read and validate a request's body. `most` is as for `Call.json`."""
        data = await call.json(most)
        if len(data) > _MAX_BYTES_ON_LOOP:
            return await on_thread(lambda: cls._parse(data))
        return cls._parse(data)

    @classmethod
    def _parse(cls, data: bytes) -> Self:
        try:
            data = data.removeprefix(b"\xef\xbb\xbf") or b"{}"  # PowerShell writes a BOM
            value = pydantic_core.from_json(data, allow_inf_nan=False)
        except ValueError as error:
            advice = "Send JSON in UTF-8, with no NaN, no Infinity and no half of a surrogate pair."
            raise invalid(f"The body is not valid JSON: {error}.", advice) from None
        fields = f"Its fields are {', '.join(cls.model_fields) or 'none'}."
        if not isinstance(value, dict):
            raise invalid(f"The body must be a JSON object. {fields}")
        try:
            return cls.model_validate(value)
        except pydantic.ValidationError as error:
            faults = error.errors(include_url=False, include_input=False)[:3]
            told = [f"{'.'.join(map(str, fault['loc'])):.100}: {fault['msg']}." for fault in faults]
            raise invalid(" ".join(told), f"Correct the body. {fields}") from None


class ToolDeclaration(Body, extra="ignore"):
    """A tool as MCP lists it. Other fields are ignored."""

    name: Name
    description: str | None = None
    inputSchema: dict[str, Any] = Field(description="A JSON Schema of its arguments.")


def _not_too_large(tools: list[ToolDeclaration]) -> list[ToolDeclaration]:
    """Bound the schemas, because the time to parse one can be quadratic in its size."""
    sizes = [len(pydantic_core.to_json(tool)) / 1024 for tool in tools]
    if max(sizes, default=0) > _KB_OF_A_TOOL or sum(sizes) > _KB_OF_ALL_TOOLS:
        raise ValueError(
            f"a tool may have {_KB_OF_A_TOOL} KB of JSON, and all {_KB_OF_ALL_TOOLS} KB"
        )
    return tools


Tools = Annotated[
    list[ToolDeclaration], Field(max_length=_MOST_TOOLS), pydantic.AfterValidator(_not_too_large)
]


class JobRequest(Body):
    session: SessionName | None = Field(
        None, description="Runs in the same session share variables and open files."
    )
    stdin: str | None = None
    seconds: Seconds | None = Field(None, description="Lowers the time limit.")
    background: bool | None = Field(None, description="Answer at once, with the run's id.")
    approve: Annotated[list[Name], Field(max_length=1000)] | None = Field(
        None, description="`read`, `write` or names of calls. Each waits for the client's verdict."
    )


class RunRequest(JobRequest):
    code: str
    inputs: dict[str, Any] | None = Field(None, description="Each key becomes a global.")
    atomic: bool | None = Field(None, description="Change no file unless the run succeeds.")
    tools: Tools | None = Field(None, description="Functions whose calls the client answers.")


class ExecRequest(JobRequest):
    command: str | list[str] = Field(description="bash runs a string. A list is the arguments.")
    cwd: str | None = None
    env: dict[str, str] | None = None


class CallAnswer(Body):
    """`value` or `error` answers a tool, and `allow` an approval."""

    value: Any = None
    error: str = Field("", description="With `allow: false`, the reason that the script gets.")
    allow: bool = False


class DescribeRequest(Body):
    tools: Tools | None = None


class ForkRequest(Body):
    name: SessionName = Field(description="The name of the new session.")


class TokenRequest(Body):
    seconds: Seconds | None = Field(None, description="The token's lifetime. By default an hour.")


class JudgingTokenRequest(Body):
    seconds: Seconds | None = Field(
        None, description="The token's lifetime. By default --max-token-seconds."
    )


class RunCodeRequest(Body, extra="ignore"):
    """SandboxFusion's request. Fields that capsand does not know are ignored."""

    code: str
    language: str = Field(description="`python`; with --programs also `pytest`, `bash` and `cpp`.")
    stdin: str | None = None
    compile_timeout: float | None = Field(10, ge=0, description="For `cpp`.")
    run_timeout: Seconds | None = Field(10, description="Waiting for a core does not count.")
    memory_limit_MB: int | None = Field(-1, description="Sets the memory limit, if above 0.")
    files: dict[str, str | None] | None = Field(None, description="By path, in base64.")
    fetch_files: list[str] | None = Field(None, description="Paths to give back afterwards.")
