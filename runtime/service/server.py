"""The server process: its socket, uvicorn, periodic cleanup, and the shutdown after a signal."""

import asyncio
import contextlib
import ctypes
import functools
import gc
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from .app import App
from .log import logging_to_stderr
from .service import Service
from .web.connections import KEEP_ALIVE_SECONDS, Connection

_BACKLOG = 2048
_DISK_THREADS = 32
_SECONDS_TO_STOP_RUNS = 10
# After each system call, the event loop may wait this long for a busy thread to release the GIL.
_SWITCH_INTERVAL = 0.001
_CLEANUP_INTERVAL = 0.5
_SHUTDOWN_POLL_INTERVAL = 0.05
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MOST_DESCRIPTORS = 1 << 16


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port < 1 << 16:
        raise ValueError(f"--port must be 0 to 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        advice = "Choose another --host or --port."
        raise ValueError(f"can't listen on {host}, port {port}: {cause}. {advice}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(service: Service, listener: socket.socket, when_ready: Callable[[], object]) -> None:
    """Serve requests until SIGTERM or SIGINT, and then shut down gracefully."""
    _allow_more_descriptors()
    _give_freed_memory_back()
    config = uvicorn.Config(
        app := App(service),
        interface="asgi3",
        http=functools.partial(Connection, service.connections),  # type: ignore[arg-type]
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,  # a client could write its own address into the log
        backlog=_BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=service.limits.shutdown_seconds,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises them again after it stops
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()  # otherwise each full collection would pause all requests to scan the libraries
    sys.setswitchinterval(_SWITCH_INTERVAL)
    when_ready()

    async def main() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_DISK_THREADS))
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.should_exit or serving.done()):
            await asyncio.wait([serving], timeout=_CLEANUP_INTERVAL)
            _clean_up(service, app)
        await _shut_down(service, app, serving)

    with logging_to_stderr():
        asyncio.run(main())


def _clean_up(service: Service, app: App) -> None:
    """Release whatever has been idle for too long."""
    service.sessions.save_idle(service.limits.idle_seconds)
    service.workspaces.close_idle()
    service.runs.forget_old()
    # An aborted request leaves reference cycles, and an idle Python never runs its collector.
    if app.has_become_idle():
        gc.collect()


async def _shut_down(service: Service, app: App, serving: "asyncio.Task[None]") -> None:
    """End the runs and save the sessions. Idle sessions go first, since SIGKILL may soon follow."""
    deadline = time.monotonic() + service.limits.shutdown_seconds
    while not serving.done() or (service.runs.any_under_way and time.monotonic() < deadline):
        service.sessions.save_idle(0)
        service.runs.abort_waiting()
        await asyncio.sleep(_SHUTDOWN_POLL_INTERVAL)
    with contextlib.suppress(TimeoutError):
        ending = asyncio.gather(app.end_calls(), service.runs.end_all())
        await asyncio.wait_for(ending, _SECONDS_TO_STOP_RUNS)
    await service.sessions.save_all()
    serving.result()


def _allow_more_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_DESCRIPTORS if hard < 0 else min(hard, _MOST_DESCRIPTORS)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _give_freed_memory_back() -> None:
    """Fix malloc's thresholds, or each thread may retain twice the largest block ever freed."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            mallopt(threshold, 2 << 20)
