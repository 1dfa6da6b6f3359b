"""One request: reading its body, noticing that its client has gone, and ending it early."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ..activity import Activity
from ..budget import Budget
from ..limits import MB, ServiceLimits
from ..refusals import Refusal, client_gone, too_large


class Call(Activity):
    def __init__(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        limits: ServiceLimits,
        unsent: Budget["Call"],
    ) -> None:
        super().__init__()
        self.scope = scope
        self.headers = Headers(scope=scope)
        self.began = time.monotonic()
        self.route = "other"  # the pattern that its path matched
        self.status: int | None = None  # once the answer has begun
        self.is_answered = False
        # Formats a refusal as the last bytes of a response that has already begun.
        self.error_trailer: Callable[[Refusal], bytes] | None = None
        self.held = contextlib.AsyncExitStack()  # released when the handler returns
        self._receive, self._send = receive, send
        self._limits, self._unsent = limits, unsent
        self._task = asyncio.current_task()
        self._watch: asyncio.Task[None] | None = None
        self._awaits_continue = "expect" in self.headers

    def parameter(self, name: str) -> str:
        return str(self.scope["path_params"][name])

    @property
    def declared_size(self) -> int | None:
        length = self.headers.get("content-length")
        return None if length is None or "transfer-encoding" in self.headers else int(length)

    def check_body(self, most_mb: float, flag: str, size: int | None = None) -> None:
        if (size or self.declared_size or 0) > most_mb * MB:
            raise too_large(f"The body may have {most_mb:g} MB ({flag}).", "Send less at a time.")
        if self.headers.get("content-encoding", "identity").lower() != "identity":
            message = "A body with a Content-Encoding is not taken."
            raise Refusal(415, "unsupported_media_type", message, "Send it as it is.")

    async def pieces(self, most_mb: float, flag: str) -> AsyncIterator[bytes]:
        """Yield the body as it arrives. Refuse it if it passes the limit that `flag` sets."""
        self.check_body(most_mb, flag)
        size, has_more, self._awaits_continue = 0, True, False
        while has_more:
            message = await self._next_message()
            if message["type"] == "http.disconnect":
                raise client_gone()
            size, has_more = size + len(message["body"]), message.get("more_body", False)
            self.check_body(most_mb, flag, size)
            yield message["body"]

    async def json(self, most: tuple[float, str] | None = None) -> bytes:
        """Return the body of a POST. From here on, the call is aborted if its client disconnects.

        `most` is a limit in MB and its flag, in place of --max-request.
        """
        kind = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        # This prevents CSRF: a page can post other types with no CORS preflight, and the browser
        # would add a Basic password that it remembers.
        is_bare = not (kind or self.declared_size or "transfer-encoding" in self.headers)
        if kind != "application/json" and not (is_bare and "origin" not in self.headers):
            advice = "Send `Content-Type: application/json`."
            raise Refusal(415, "unsupported_media_type", "A POST must be JSON.", advice)
        most = most or (self._limits.max_request, "--max-request")
        pieces = [each async for each in self.pieces(*most)]
        self.abort_on_disconnect()
        return b"".join(pieces)

    def abort_on_disconnect(self) -> None:
        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            self.abort(client_gone())

        self._watch = asyncio.create_task(watch())

    def abort(self, reason: Refusal) -> None:
        if not self.is_answered:
            super().abort(reason)

    def count_unsent(self, size: int) -> None:
        """Record that the response holds at least `size` bytes of memory, or none if `size` is 0.

        If all responses together then pass --max-unsent, another call is aborted.
        """
        tenant = self.scope.get("path_params", {}).get("workspace", "")
        counted = self._unsent.remove(tenant, self)
        if size:
            self._unsent.add(tenant, self, max(size, counted))

    def end_work(self) -> None:
        """Mark the handler as finished. The call can't be aborted after this."""
        self._task = None
        self.ended.set()
        self.count_unsent(0)
        if self._watch:
            self._watch.cancel()
            self._watch = None  # breaks a reference cycle

    async def respond(self, response: Response) -> None:
        await response(self.scope, self._receive, self.send)

    async def begin_answer(self, headers: Mapping[str, str], status: int = 200) -> None:
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send({"type": "http.response.start", "status": status, "headers": raw})

    async def send_body(self, data: bytes, *, has_more: bool = False) -> None:
        await self.send({"type": "http.response.body", "body": data, "more_body": has_more})

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            # Without a 100 Continue the client sends no body, so its next request would be misread.
            if self._awaits_continue:
                message["headers"] = [*message["headers"], (b"connection", b"close")]
        else:
            self.is_answered = not message.get("more_body", False)
        try:
            async with asyncio.timeout(self._limits.stall_seconds):
                await self._send(message)
        except TimeoutError:
            raise self._stalled() from None

    async def _next_message(self) -> Message:
        try:
            async with asyncio.timeout(self._limits.stall_seconds):
                return await self._receive()
        except TimeoutError:
            raise self._stalled() from None

    def _stalled(self) -> Refusal:
        message = f"Nothing moved for {self._limits.stall_seconds:g} s (--stall-seconds)."
        refusal = Refusal(408, "timeout", message, "Send the request again.")
        refusal.headers["Connection"] = "close"
        return refusal
