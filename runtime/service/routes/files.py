"""The routes for a workspace's files. Paths are resolved by the same code as a script's paths."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO
from urllib.parse import quote

from starlette.responses import JSONResponse, Response

from ....capabilities.core.refusals import refuse
from ....capabilities.filesystem import modified_at
from ....sandbox.files.draft import Draft, write_at
from ....sandbox.files.errors import explained
from ....sandbox.files.mounts import check_relative
from ....sandbox.files.place import Place
from ....sandbox.files.workspace import Workspace as Files
from ....sandbox.paths import in_data, is_reserved
from ....sandbox.protocol.supervision import DiskUse
from ...runs.transcript import printable
from ..limits import MB
from ..refusals import invalid, too_large
from ..service import Service
from ..state.disk import MAKE_ROOM, walk
from ..state.workspace import Workspace
from ..threads import on_thread, undisturbed
from ..web.answers import JsonAnswer
from ..web.call import Call
from ..web.conditions import check_conditions, is_conditional, range_wanted, validators_of

_PIECE_BYTES = MB  # each piece costs a round trip to a thread
_DOWNLOAD_HEADERS = {
    "content-type": "application/octet-stream",
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox; default-src 'none'",
    "cache-control": "no-store",
}


async def list_files(service: Service, call: Call, workspace: Workspace) -> None:
    def listing() -> JsonAnswer:
        found = dict(walk(".", workspace.directory.descriptor)) if workspace.is_open else {}
        files = (path for path in sorted(found) if stat.S_ISREG(found[path].st_mode))
        shown = [_entry(path, found[path]) for path in files if not is_reserved(_name_of(path))]
        return JsonAnswer({"files": shown})

    await workspace.open(create=False)
    await (await on_thread(listing)).send(call)


async def upload(service: Service, call: Call, workspace: Workspace) -> Response:
    service.check_writable()
    most = service.limits.max_upload, "--max-upload"
    call.check_body(*most)
    if "content-range" in call.headers:
        raise invalid(
            "A PUT can't change part of a file.", "Send all of it, with no Content-Range."
        )
    check_relative(path := call.parameter("path"))
    await workspace.open()
    file = _Upload(workspace, path, call)
    try:
        await on_thread(lambda: file.begin(call.declared_size or 0))
        buffered, size = list[bytes](), 0
        async for piece in call.pieces(*most):
            buffered.append(piece)
            if (size := size + len(piece)) >= _PIECE_BYTES:
                await on_thread(lambda: file.write(buffered))
                buffered.clear()
                size = 0
        return await on_thread(lambda: file.finish(buffered))
    finally:
        await undisturbed(on_thread(file.close))


class _Upload:
    """A file being uploaded, which gets its name only once it is complete. The methods block."""

    def __init__(self, workspace: Workspace, path: str, call: Call) -> None:
        self._path, self._disk = path, workspace.disk
        self._call, self._changing = call, workspace.changing
        self._files = workspace.directory.new_workspace()
        self._draft: Draft | None = None
        self._size = self._claimed = 0
        self._replaced: os.stat_result | None = None
        self._new_files = 0

    def begin(self, declared_size: int) -> None:
        """Reserve disk space now, so that a file which can't fit is refused before it is sent."""
        with _place_of(self._files, self._path) as place:
            self._draft, self._replaced = self._files.begin_draft(place), place.status
            check_conditions(self._call, place.status)
            self._new_files = 0 if place.status else len(place.missing) + 1
        self._claim(declared_size)

    def write(self, pieces: list[bytes]) -> None:
        assert self._draft
        data = b"".join(pieces)
        if self._size + len(data) > self._claimed:
            self._claim(self._size + len(data))
        with explained(self._path):
            write_at(self._draft.descriptor, self._size, data)
        self._size += len(data)

    def finish(self, rest: list[bytes]) -> Response:
        assert self._draft
        self.write(rest)
        with explained(self._path):
            os.fsync(self._draft.descriptor)  # the client may now drop its own copy
            with self._changing:
                while True:  # scripts don't take the lock, so retry if one changes the file
                    with _place_of(self._files, self._path) as place:
                        check_conditions(self._call, replaced := place.status)
                    only_if = replaced if is_conditional(self._call) else True
                    if self._files.land(self._draft, only_if=only_if):
                        break
                    self._files.check_time()
                status = os.fstat(self._draft.descriptor)
        self._disk.end_step(self, DiskUse(self._size, self._new_files))
        entry = _entry(in_data(self._draft.absolute) or "", status)
        return JSONResponse(entry, 200 if replaced else 201, validators_of(status))

    def close(self) -> None:
        self._disk.end_step(self, DiskUse())
        if self._draft:
            self._draft.close()
        self._files.close()

    def _claim(self, size: int) -> None:
        self._claimed, files = size, self._new_files
        room = self._disk.room(self, DiskUse(size, files, unnamed=size, coming_files=files))
        if size and room.size + (self._replaced.st_size if self._replaced else 0) < 0:
            raise too_large(room.too_large.removesuffix(f" {MAKE_ROOM}"), MAKE_ROOM)
        if files and room.files < 0:
            raise too_large(room.too_many.removesuffix(f" {MAKE_ROOM}"), MAKE_ROOM)


async def download(service: Service, call: Call, workspace: Workspace) -> None:
    path, opened = await _existing_path(call, workspace), list[BinaryIO]()

    def open_it() -> os.stat_result:
        with workspace.directory.in_this_process() as files, _place_of(files, path, True) as place:
            opened.append(open(place.open_file(), "rb", buffering=0))  # noqa: SIM115
            return os.fstat(opened[0].fileno())

    def next_piece() -> bytes:
        with explained(path):
            if piece := os.pread(opened[0].fileno(), min(len(left), _PIECE_BYTES), left.start):
                return piece
        refuse("io_error", f"{path} was cut short while it was being sent.")

    call.abort_on_disconnect()
    try:
        status = await on_thread(open_it)
        name = quote(printable(_name_of(path)), safe="")
        headers = _DOWNLOAD_HEADERS | validators_of(status) | {"accept-ranges": "bytes"}
        headers["content-disposition"] = f"attachment; filename=\"{name}\"; filename*=UTF-8''{name}"
        if not check_conditions(call, status):
            return await call.respond(Response(status_code=304, headers=headers))
        if part := range_wanted(call, status):
            headers["content-range"] = f"bytes {part[0]}-{part[-1]}/{status.st_size}"
        left = part or range(status.st_size)
        await call.begin_answer(headers | {"content-length": str(len(left))}, 206 if part else 200)
        while left and call.scope["method"] != "HEAD":
            left = left[len(piece := await on_thread(next_piece)) :]
            await call.send_body(piece, has_more=True)
        await call.send_body(b"")
    finally:
        for file in opened:  # closing a large deleted file frees its blocks, which is slow
            await undisturbed(on_thread(file.close))


async def delete_file(service: Service, call: Call, workspace: Workspace) -> Response:
    service.check_writable()
    path = await _existing_path(call, workspace)

    def remove() -> None:
        with workspace.changing:
            if is_conditional(call):
                check_conditions(call, workspace.directory.use("stat", path))
            workspace.directory.use("remove", path)

    await on_thread(remove)
    return Response(status_code=204)


async def _existing_path(call: Call, workspace: Workspace) -> str:
    check_relative(path := call.parameter("path"))
    if not await workspace.open(create=False):
        refuse("file_not_found", f"File not found: {path}")
    return path


@contextlib.contextmanager
def _place_of(files: Files, path: str, loosely: bool = False) -> Iterator[Place]:
    with explained(path), files.mounts.resolve(path, loosely=loosely) as place:
        yield place


def _name_of(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _entry(path: str, status: os.stat_result) -> dict[str, Any]:
    modified = modified_at(status).isoformat()
    return {"path": printable(path), "sizeBytes": status.st_size, "modifiedAt": modified}
