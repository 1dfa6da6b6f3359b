"""The program of a parser's worker: take one open file, and answer questions about it.

`__init__` and `warm` run once, in the fork server, and import all that a confined worker could not
import later. `serve` runs in each worker.
"""

import contextlib
import importlib
import io
import os
import re
import signal
import socket
import stat
import sys
from typing import Any

from ....sandbox.program import Surroundings
from ....sandbox.protocol import wire
from ....sandbox.protocol.channel import Channel
from ....sandbox.protocol.descriptors import receive_with_descriptors
from ....sandbox.results import Err, Ok, Result, UnwrapError
from ..parser_messages import RAISED, Loading, Opening, Question
from .shared_file import SharedFile

# A worker can't load these: each needs a shared library of the system.
_LINKED = "binascii bz2 decimal hashlib lzma pyexpat zlib"
# The standard library imports these on first use, which fails where a worker can open nothing.
_IMPORTED_BY_BASICS = "copy heapq inspect"  # by Counter and ExitStack, among others
_IMPORTED_LATE = "_strptime copyreg email.parser email.policy unicodedata warnings"
_MODULE_FILE = re.compile(r"^PermissionError: .*\.(py|so)'$")


class Program:
    revive = None
    idle_tasks = ()

    def __init__(self, settings: tuple[Any, ...], surroundings: Surroundings) -> None:
        self._loading = loading = Loading(*settings)
        self._may_open = surroundings.may_open
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        standard = sys.path[:]
        sys.path += loading.import_from
        roots = "|".join(re.escape(root) for root in (*sys.path, sys.prefix) if len(root) > 1)
        self._host_folder = re.compile(rf"(?:{roots})(?:/[^\s'\"/]+)*/")
        try:
            self._parser = _load(loading.source)
            for name in (*_IMPORTED_BY_BASICS.split(), *loading.modules):
                importlib.import_module(name)
            if preload := getattr(self._parser, "preload", None):
                preload(*loading.settings)
        except Exception as error:
            import traceback

            raise ImportError("".join(traceback.format_exception(error))) from None
        if loading.blames_the_file:  # such a parser runs a library, which may import anything
            _import_what_a_worker_cannot(self._may_open)
        sys.path[:] = standard

    def warm(self) -> None:
        if self._may_open and (warm := getattr(self._parser, "warm", None)):
            warm()

    def serve(self, channel: Channel, job: tuple[Any, ...], file: int | None) -> None:
        self._opening, self._file, self._document = Opening(*job), _unwrap_descriptor(file), None
        while True:
            question = Question(*channel.receive())
            # SIGALRM kills the worker if it hangs. The host's deadline is not enough, since nobody
            # may be waiting for a page that is being read ahead.
            signal.setitimer(signal.ITIMER_REAL, min(self._opening.seconds + 1, 1e8))
            frame = self._answer(question)
            signal.setitimer(signal.ITIMER_REAL, 0)
            channel.send_frame(frame)

    def _answer(self, question: Question) -> bytes:
        try:
            return wire.encode(self._call(question), packs_tables=True)
        except wire.TooLarge as error:
            return wire.encode(Err(f"The answer is too large: {error}.", "resource_limit"))
        except UnwrapError as refusal:
            return wire.encode(Err(refusal.error, refusal.code))
        except BaseException as error:  # a panic in Rust is no Exception
            if isinstance(error, MemoryError) or not self._loading.blames_the_file:
                raise
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")[:2000]
            if isinstance(error, ImportError) or _MODULE_FILE.search(cause):
                cause += ". The file may be sound: the parser must name that in its `modules`"
            return wire.encode(Err(self._host_folder.sub("", cause), RAISED))

    def _call(self, question: Question) -> Result[Any]:
        if self._document is None:
            files = [] if self._file is None else [io.BufferedReader(SharedFile(self._file))]
            self._document = self._parser(*files, *self._opening.arguments)
        if not question.method:
            return Ok(None)
        value = getattr(self._document, question.method)(*question.arguments)
        return value if isinstance(value, (Ok, Err)) else Ok(value)


def _unwrap_descriptor(file: int | None) -> int | None:
    """Return the document's descriptor, which may be queued in a socket.

    The socket lets the application keep the file without holding its descriptor. Peeking leaves the
    descriptor queued for the document's next worker.
    """
    if file is None or not stat.S_ISSOCK(os.fstat(file).st_mode):
        return file
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, file) as envelope:
        return receive_with_descriptors(envelope, 1, socket.MSG_PEEK)[1][0]


def _load(source: str | bytes) -> Any:
    if isinstance(source, bytes):  # from the host, which is trusted
        import pickle

        # The fork server has an empty stand-in for `capsand.capabilities`, but the application's
        # code may need the real package.
        del sys.modules[package := __name__.partition(".core.")[0]]
        importlib.import_module(package)
        return pickle.loads(source)
    module, _, name = source.partition(":")
    return getattr(importlib.import_module(module), name)


def _import_what_a_worker_cannot(may_open: bool) -> None:
    names = _LINKED.split()
    if not may_open:
        import encodings
        import pkgutil

        names += _IMPORTED_LATE.split()
        names += [f"encodings.{codec.name}" for codec in pkgutil.iter_modules(encodings.__path__)]
    for name in names:
        with contextlib.suppress(ImportError):  # not every build has each
            importlib.import_module(name)
