"""One request and its response. This is the only code that opens a connection for a script.

It uses httpx's transport and not its client. So nothing follows a redirect, keeps a cookie, or
reads a proxy or a password from the environment. httpx is optional, so `Http` imports this lazily.
"""

import asyncio
import functools
import ipaddress
import logging
import socket
import ssl
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import httpx2

from ..core.refusals import refuse
from . import hosts
from .hosts import DEFAULT_PORTS, Address, Host

# A body and its decoded text, which can be three times as large, must fit in one wire message.
MOST_BYTES = 16_000_000
MOST_SECONDS = 60.0
_SECONDS_FOR_EACH_ADDRESS = 5.0  # to connect, while there is another address to try

# At the level DEBUG, httpcore logs a response's headers, in which a server may repeat a secret.
_is_ours = ContextVar("capsand_http", default=False)
for _name in ("httpcore2.connection", "httpcore2.http11"):
    logging.getLogger(_name).addFilter(lambda _: not _is_ours.get())


class Target(NamedTuple):
    """A URL, parsed once for both the check and the request, so that the two can't disagree."""

    url: httpx2.URL
    name: str
    port: int

    @classmethod
    def parse(cls, text: str, base: httpx2.URL | None = None) -> "Target":
        try:
            url = (base.join(text) if base else httpx2.URL(text)).copy_with(fragment=None)
            name = url.raw_host.decode("ascii").lower().removesuffix(".")
        except (httpx2.InvalidURL, ValueError) as error:
            refuse("invalid_argument", f"{text[:200]!r} is not a URL: {error}")
        if url.scheme not in DEFAULT_PORTS or not name:
            refuse("invalid_argument", f"{text[:200]!r} must start with https:// or http://.")
        if url.userinfo:
            refuse("invalid_argument", "Put the user and password in an Authorization header.")
        port = DEFAULT_PORTS[url.scheme] if url.port is None else url.port
        return cls(url, str(hosts.as_address(name) or name), port)

    def __str__(self) -> str:
        return self.url.netloc.decode("ascii")


class Received(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    charset: str | None


class Sender:
    def __init__(self, allowed: Sequence[Host]) -> None:
        self._allowed = allowed
        self._tls = ssl.create_default_context()

    async def send(
        self,
        method: str,
        target: Target,
        headers: Mapping[str, str],
        added: Mapping[str, str],
        body: bytes | None,
        timeout: float | None,
    ) -> Received:
        """Make one request. `added` holds the secret headers, and `timeout` bounds each wait."""
        token = _is_ours.set(True)
        try:
            async with asyncio.timeout(MOST_SECONDS):
                *others, last = await self._addresses(target, has_secrets=bool(added))
                whole = {**headers, **added, "host": str(target)}
                attempt = functools.partial(self._send_to, method, target, whole, body, timeout)
                for address in others:
                    try:
                        return await attempt(address, _SECONDS_FOR_EACH_ADDRESS)
                    except (httpx2.ConnectError, httpx2.ConnectTimeout):
                        continue  # nothing has been sent yet
                return await attempt(last, timeout)
        except TimeoutError:
            refuse("timeout", f"The request to {target} took over {MOST_SECONDS:g} s.")
        except httpx2.ConnectTimeout:
            refuse("connection_timeout", f"Connecting to {target} timed out.")
        except httpx2.TimeoutException:
            refuse("timeout", f"The request to {target} timed out.")
        except httpx2.LocalProtocolError as error:
            refuse("invalid_argument", f"The request can't be sent: {error}")
        except (httpx2.HTTPError, OSError) as error:
            cause = _first_cause(error)
            reason = getattr(cause, "verify_message", None) or str(cause) or type(cause).__name__
            if isinstance(cause, ssl.SSLError):
                refuse("tls_failed", f"No secure connection to {target} could be made: {reason}")
            if isinstance(error, httpx2.ConnectError):  # its text would name the address
                refuse("connection_failed", f"{target} refused the connection, or is unreachable.")
            refuse("io_error", f"The response from {target} is broken: {reason}")
        finally:
            _is_ours.reset(token)

    async def _addresses(self, target: Target, *, has_secrets: bool) -> list[Address]:
        """Look the name up once, and return the addresses that may be used."""
        if literal := hosts.as_address(target.name):
            found = [literal]
        else:
            look_up = asyncio.get_running_loop().getaddrinfo
            try:
                answers = await look_up(target.name, target.port, type=socket.SOCK_STREAM)
            except (OSError, UnicodeError):
                refuse("connection_failed", f"The name {target.name} could not be resolved.")
            found = list(dict.fromkeys(ipaddress.ip_address(each[4][0]) for each in answers))
        listed = [each for each in found if hosts.is_listed(self._allowed, str(each), target.port)]
        usable = [each for each in found if each in listed or hosts.is_public(each)]
        if not usable:
            refuse(
                "permission_denied",
                f"{target} leads to a private, loopback or link-local address. It can be reached "
                "only if the application allows that address too.",
            )
        if has_secrets and target.url.scheme == "http" and usable != listed:
            refuse("permission_denied", f"Requests to {target} carry credentials. Use https://.")
        return usable

    async def _send_to(
        self,
        method: str,
        target: Target,
        headers: Mapping[str, str],
        body: bytes | None,
        timeout: float | None,
        address: Address,
        seconds_to_connect: float | None,
    ) -> Received:
        """Connect to the checked address, and verify the certificate against the host's name."""
        waits = {"connect": seconds_to_connect, "read": timeout, "write": timeout}
        request = httpx2.Request(
            method,
            target.url.copy_with(host=str(address)),
            headers=[(n.title().encode(), value.encode("latin-1")) for n, value in headers.items()],
            content=body,
            extensions={"sni_hostname": target.name, "timeout": waits},
        )
        async with httpx2.AsyncHTTPTransport(verify=self._tls) as transport:
            response = await transport.handle_async_request(request)
            encoding = response.headers.get("content-encoding", "").lower()
            if encoding in ("br", "zstd") or "," in encoding:
                refuse("unsupported", f"{target} compressed its answer with {encoding}, unasked.")
            if encoding == "x-gzip":  # httpx doesn't decode this alias, so a secret could slip by
                response.headers["content-encoding"] = "gzip"
            content = bytearray()
            async for piece in response.aiter_bytes():  # each piece is of a bounded size
                content += piece
                if len(content) > MOST_BYTES:
                    most = f"{MOST_BYTES // 10**6} MB"
                    refuse("resource_limit", f"A response may have {most}. Ask for less at a time.")
        return Received(
            response.status_code, response.headers.raw, bytes(content), response.charset_encoding
        )


def _first_cause(error: BaseException) -> BaseException:
    while not isinstance(error, ssl.SSLError) and (cause := error.__cause__ or error.__context__):
        error = cause
    return error
