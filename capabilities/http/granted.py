"""The `Http` capability. It checks the arguments and the allow-list, and follows redirects.

`exchange` sends each request. A script's redirect goes back to the broker as a `FollowUp`, so that
it is counted, logged and shown to `on_call` like any other call.
"""

import contextlib
import functools
import importlib.util
import json as json_module
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, final
from urllib.parse import urlencode

import attrs

from ...sandbox.results import Err, Ok, Result, UnwrapError
from ..core.follow_ups import CALLED, FollowUp
from ..core.interface import capability, hook
from ..core.refusals import refuse
from .hosts import Host, is_listed
from .secrets import Secrets

if TYPE_CHECKING:
    from .exchange import Received, Target

_MOST_REDIRECTS = 20
_REDIRECTS = (301, 302, 303, 307, 308)
_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
# These describe the connection and not the request, so the transport writes them.
_CONNECTION_HEADERS = {"connection", "content-length", "expect", "host", "keep-alive", "te"}
_CONNECTION_HEADERS |= {"transfer-encoding", "upgrade"}
_DEFAULT_HEADERS = {"user-agent": "capsand", "accept": "*/*", "accept-encoding": "gzip, deflate"}


@attrs.frozen
class _Request:
    method: str
    target: "Target"
    headers: dict[str, str]  # the script's own, with names in lower case
    body: bytes | None
    timeout: float | None
    redirects_left: int | None  # None if redirects are returned instead of followed


@final
@capability
class Http:
    """Requests to the allowed hosts. Even a 404 or 500 is Ok. Header names come in lower case."""

    @attrs.frozen
    class Response:
        status: int
        headers: dict[str, str]
        body: bytes = attrs.field(repr=False)
        text: str = attrs.field(repr=False)
        url: str

    def __init__(
        self, allow: Iterable[str], *, headers: Mapping[str, Mapping[str, str]] | None = None
    ) -> None:
        """`headers` gives each host's secret headers, which are added here and never shown."""
        if not importlib.util.find_spec("httpx2"):
            advice = "Run `pip install '.[http]'` in capsand's clone."
            raise ImportError(f"Http needs the extra `http`. {advice}")
        from .exchange import Sender

        if isinstance(allow, str):
            raise TypeError(f"allow must be a list of hosts, such as [{allow!r}]")
        self._entries = list(dict.fromkeys(allow))
        self._allowed = [Host.parse(entry) for entry in self._entries]
        if not self._allowed:
            raise ValueError("allow names no host. Name one, or leave the capability out.")
        self._added: list[tuple[Host, dict[str, str]]] = []
        for entry, values in (headers or {}).items():
            added, host = _checked_secrets(values), Host.parse(entry)
            if not is_listed(self._allowed, host.name, host.port or 443):
                raise ValueError(f"there are headers for {entry}, which is not allowed. Allow it.")
            self._added.append((host, added))
        self._added.sort(key=lambda pair: (pair[0].name[0] != "*", len(pair[0].name)))
        self._secrets = Secrets(pair for _, added in self._added for pair in added.items())
        self._sender = Sender(self._allowed)

    def __repr__(self) -> str:
        return f"Http({self._entries!r})"

    @hook("hosts")
    def _hosts(self) -> str:
        return f"Allowed hosts: {', '.join(self._entries)}."

    async def get(
        self,
        url: str,
        params: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        timeout: float | None = None,
    ) -> Result[Response]:
        return await self.request("GET", url, params, headers, timeout=timeout)

    async def request(
        self,
        method: str,
        url: str,
        params: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        body: str | bytes | None = None,
        json: Any = None,
        timeout: float | None = None,
        follow_redirects: bool = True,
    ) -> Result[Response]:
        from .exchange import Target

        try:
            if not re.fullmatch(_TOKEN, method, re.ASCII) or method.upper() in ("CONNECT", "TRACE"):
                refuse("invalid_argument", f"{method[:20]!r} can't be used. Use GET, POST or PUT.")
            if timeout is not None and not timeout > 0:
                refuse("invalid_argument", "timeout must be above 0, or None.")
            target = Target.parse(_with_query(url, params))
            own = _checked_headers(headers or {}, target)
            if json is not None:
                body = _as_json(json, body)
                own.setdefault("content-type", "application/json")
        except UnwrapError as refusal:
            return Err(refusal.error, refusal.code)
        content = body.encode() if isinstance(body, str) else body
        redirects = _MOST_REDIRECTS if follow_redirects else None
        answer = await self._send(
            _Request(method.upper(), target, own, content, timeout, redirects)
        )
        while isinstance(answer, FollowUp) and CALLED.get() is not self:
            answer = await answer.proceed()
        return answer  # type: ignore[return-value]  # only the broker ever gets a FollowUp

    async def _send(self, request: _Request) -> Result[Response] | FollowUp:
        target = request.target
        try:
            if not any(host.covers(target.name, target.port) for host in self._allowed):
                is_redirect = request.redirects_left not in (None, _MOST_REDIRECTS)
                what = f"The request was redirected to {target}, which" if is_redirect else target
                refuse("permission_denied", f"{what} is not allowed. {self._hosts()}")
            added: dict[str, str] = {}
            for host, values in self._added:  # the most exact entry comes last, and wins
                added |= values if host.covers(target.name, target.port) else {}
            headers = _DEFAULT_HEADERS | request.headers
            received = await self._sender.send(
                request.method, target, headers, added, request.body, request.timeout
            )
            response = self._response(received, target)
            is_redirect = response.status in _REDIRECTS and "location" in response.headers
            if not is_redirect or request.redirects_left is None:
                return Ok(response)
            after = _redirected(request, response.status, response.headers["location"])
        except UnwrapError as refusal:
            return Err(self._secrets.hide_in_text(refusal.error), refusal.code)
        arguments = {
            **{"method": after.method, "url": str(after.target.url), "params": None},
            **{"headers": dict(after.headers), "body": after.body, "json": None},
            **{"timeout": after.timeout, "follow_redirects": True},
        }
        return FollowUp("request", arguments, functools.partial(self._send, after))

    def _response(self, received: "Received", target: "Target") -> Response:
        hide = self._secrets.hide
        headers: dict[str, str] = {}
        for pair in received.headers:
            name, value = (hide(part).decode("latin-1") for part in pair)
            name = name.lower()
            comma = "\n" if name == "set-cookie" else ", "  # a cookie's date has commas of its own
            headers[name] = headers[name] + comma + value if name in headers else value
        body = hide(received.body)
        text = _decoded(body, received.charset)
        return Http.Response(received.status, headers, body, text, str(target.url))


def _checked_secrets(headers: Mapping[str, str]) -> dict[str, str]:
    """Validate secret headers. Errors quote no value, nor a bad name, which may be a value."""
    if not isinstance(headers, Mapping):
        raise TypeError("headers must be {host: {name: value}}")
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(_TOKEN, name, re.ASCII)):
            raise ValueError("a header's name must be one word, such as Authorization")
        if name.lower() in _CONNECTION_HEADERS:
            raise ValueError(f"the header {name} belongs to the connection. Leave it out.")
        if not (isinstance(value, str) and re.fullmatch(r"[ -~]+", value.strip())):
            raise ValueError(f"the value of the header {name} must be one line of ASCII text")
    return {name.lower(): value.strip() for name, value in headers.items()}


def _checked_headers(headers: Mapping[str, str], target: "Target") -> dict[str, str]:
    for name, value in headers.items():
        if not (re.fullmatch(_TOKEN, name, re.ASCII) and re.fullmatch(r"[\t -~\x80-\xff]*", value)):
            refuse("invalid_argument", f"The header {name[:80]!r} must be one line of Latin-1.")
    own = {name.lower(): value.strip() for name, value in headers.items()}
    # Another Host would reach another site on the same server, with this one's secrets.
    if own.get("host", str(target)).lower() not in (str(target), f"{target}:{target.port}"):
        refuse("permission_denied", "The header Host can't differ from the URL's. Leave it out.")
    if own.get("accept-encoding") != "identity":  # a secret is found only in what can be decoded
        own.pop("accept-encoding", None)
    return {name: value for name, value in own.items() if name not in _CONNECTION_HEADERS}


def _with_query(url: str, params: Mapping[str, Any] | None) -> str:
    """Add to the URL's own query, and leave out a parameter that is None, as requests does."""
    given = [
        (name, item)
        for name, value in (params or {}).items()
        for item in (value if isinstance(value, (list, tuple)) else [value])
        if item is not None
    ]
    url, query = url.partition("#")[0], urlencode(given, doseq=True)
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def _as_json(value: object, body: object) -> str:
    if body is not None:
        refuse("invalid_argument", "Give body or json, and not both.")
    try:
        return json_module.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        refuse("invalid_argument", f"json can't be sent: {error}. Convert that value first.")


def _redirected(request: _Request, status: int, location: str) -> _Request:
    """Return the next request, as a browser would make it."""
    if not request.redirects_left:
        refuse("io_error", f"The request was redirected more than {_MOST_REDIRECTS} times.")
    old = request.target
    new = old.parse(location.encode("latin-1").decode(errors="replace"), old.url)
    method, body, dropped = request.method, request.body, []
    if (status == 303 and method != "HEAD") or (status < 303 and method == "POST"):
        method, body, dropped = "GET", None, ["content-type", "content-encoding"]
    if (new.name, new.port) != (old.name, old.port):
        dropped += ["authorization", "cookie"]
    headers = {name: value for name, value in request.headers.items() if name not in dropped}
    return _Request(method, new, headers, body, request.timeout, request.redirects_left - 1)


def _decoded(body: bytes, charset: str | None) -> str:
    """Decode a body. Codecs that are not charsets are ignored: punycode takes quadratic time."""
    if charset and not re.search("punycode|idna|escape|7$", charset.replace("_", "-"), re.I):
        with contextlib.suppress(LookupError, ValueError):
            return body.decode(charset, "replace").removeprefix("\ufeff")
    return body.decode("utf-8-sig", "replace")
