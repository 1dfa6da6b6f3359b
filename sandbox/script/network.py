"""Makes `urllib`, `http.client`, urllib3 and requests work through the grant `http`.

Their connections get a stand-in for a socket. It collects what the library writes, has the host
make that one request, and plays the response back. So redirects, cookies, retries and exceptions
are still the library's own. Nothing here is a guard: the host checks each request.
"""

import builtins
import errno
import io
import sys
from collections.abc import Callable
from typing import Any

from ..results import Err
from . import proxies
from .policy import allowed, dynamic, modules, names

_NOT_CONNECTED = ("connection_failed", "connection_timeout", "tls_failed")
_RESPONSE = ("status", "headers", "body", "text", "url")
_ZLIB_FORMATS = {"gzip": 31, "deflate": 15}


class _Response(io.RawIOBase):
    """Makes the request at the first read, which is where `http.client` expects a failure."""

    def __init__(self, request: Callable[[], bytes]) -> None:
        self._request = request
        self._received: io.BytesIO | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._received is None:
            self._received = io.BytesIO()  # a request that fails must not be made again
            self._received = io.BytesIO(self._request())
        return self._received.readinto(buffer)


class _Socket:
    def __init__(
        self, http: Any, connection: Any, explain: Callable[[Any, Err], Exception]
    ) -> None:
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        scheme = "https" if connection.default_port == 443 else "http"
        self._origin = f"{scheme}://{host}:{connection.port}"
        self._http, self._connection, self._explain = http, connection, explain
        self._written = io.BytesIO()
        self.settimeout(connection.timeout)

    def settimeout(self, seconds: object) -> None:
        default = sys.modules["socket"].getdefaulttimeout()
        self._timeout = seconds if isinstance(seconds, int | float | None) else default

    def sendall(self, data: bytes) -> None:
        self._written.write(data)

    def close(self) -> None:
        """There is nothing to close, since the host has read the whole response."""

    def makefile(self, *_: object) -> io.BufferedReader:
        """Return the response as a file. A library calls this once it has written the request."""
        return io.BufferedReader(_Response(self._request))

    def _request(self) -> bytes:
        request = io.BytesIO(self._written.getvalue())
        method, path, _version = request.readline().decode("latin-1").split()
        parsed = sys.modules["http.client"].parse_headers(request)
        headers = {name: ", ".join(parsed.get_all(name)) for name in parsed}
        body = _unchunked(request) if "transfer-encoding" in parsed else request.read()
        result: Any = Err("A proxy can't be used. Ask the host itself.", "permission_denied")
        if path.startswith("/") and not getattr(self._connection, "_tunnel_host", None):
            options = {"timeout": self._timeout, "follow_redirects": False}
            url = self._origin.removesuffix(f":{self._connection.default_port}") + path
            result = self._http.request(method, url, headers=headers, body=body or None, **options)
        if isinstance(result, Err):
            raise self._explain(self._connection, result)
        return _as_sent(result.value, method)


def install(http: Any, allowed_hosts: str) -> None:
    """Patch the HTTP libraries, which the fork server has imported if `http` is granted."""

    def connecting(explain: Callable[[Any, Err], Exception]) -> Callable[[Any], None]:
        def connect(self: Any) -> None:
            self.sock = _Socket(http, self, explain)
            # The host verifies the certificate, and urllib3 would warn otherwise.
            self.is_verified = True

        return connect

    for name, explain in ("http.client", _as_os_error), ("urllib3.connection", _as_urllib3_error):
        if module := sys.modules.get(name):
            module.HTTPConnection.connect = module.HTTPSConnection.connect = connecting(explain)
    _raise_url_errors(sys.modules["urllib.request"])
    type(http).Response = proxies.record_class("Http.Response", _RESPONSE)
    vars(builtins)["Http"] = type(http)
    ways = f"http.get{', requests' * ('requests' in modules.packages)} or urllib.request"
    names.NO_NETWORK = f"A script has no sockets. Use {ways}. {allowed_hosts}"
    allowed.REASONS[f"make requests with {ways}"] = allowed.REASONS.pop(allowed.NO_NETWORK)


def _unchunked(file: io.BytesIO) -> bytes:
    pieces = []
    while size := int(file.readline().partition(b";")[0], 16):
        pieces.append(file.read(size + 2)[:size])
    return b"".join(pieces)


def _as_sent(response: Any, method: str) -> bytes:
    """Return the response in HTTP/1.1. The host has decompressed the body, so compress it."""
    headers, body = response.headers | {"connection": "close"}, response.body
    headers.pop("transfer-encoding", None)
    if body and (kind := _ZLIB_FORMATS.get(headers.get("content-encoding", "").lower())):
        body = __import__("zlib").compress(body, 1, kind)
    if "content-length" in headers and method != "HEAD":
        headers["content-length"] = str(len(body))
    reason = sys.modules["http.client"].responses.get(response.status, "")
    lines = [f"HTTP/1.1 {response.status} {reason}"]
    lines += [f"{name.title()}: {v}" for name, value in headers.items() for v in value.split("\n")]
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + bytes(body)


def _as_os_error(connection: Any, failure: Err) -> Exception:
    """Return what a real socket would have raised."""
    error: OSError
    match failure.code:
        case "timeout" | "connection_timeout":
            error = TimeoutError(failure.error)
        case "tls_failed":
            error = sys.modules["ssl"].SSLError(1, failure.error)
        case "connection_failed":
            error = ConnectionRefusedError(errno.ECONNREFUSED, failure.error)
        case "io_error" | "resource_limit" | "unsupported":
            error = ConnectionError(failure.error)
        case _:
            kind = names.NotGranted if dynamic.is_enforced else PermissionError
            error = kind(errno.EPERM, failure.error)
    if failure.code in _NOT_CONNECTED or isinstance(error, PermissionError):
        vars(error)["_is_unsent"] = True
    return error


def _as_urllib3_error(connection: Any, failure: Err) -> Exception:
    """Return urllib3's error. It retries a failure to connect differently from a later one."""
    exceptions, cause = sys.modules["urllib3.exceptions"], _as_os_error(connection, failure)
    if failure.code == "tls_failed" or not hasattr(cause, "_is_unsent"):
        return cause
    is_late = failure.code == "connection_timeout"
    kind = exceptions.ConnectTimeoutError if is_late else exceptions.NewConnectionError
    error: Exception = kind(connection, failure.error)
    error.__cause__ = cause
    return error


def _raise_url_errors(urllib: Any) -> None:
    """Raise URLError for a failure to connect, which here comes later than urllib expects it."""
    original = urllib.AbstractHTTPHandler.do_open

    def do_open(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except OSError as error:
            if hasattr(error, "_is_unsent"):
                raise urllib.URLError(error) from error
            raise

    urllib.AbstractHTTPHandler.do_open = do_open
