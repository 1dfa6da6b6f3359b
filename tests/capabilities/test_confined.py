"""An application's own parser runs confined, and all parsers share one cap on workers."""

import concurrent.futures
import os
import socket
import time
from pathlib import Path

import pytest
from helpers import needs_root, python, value_of
from make_report import build_pdf, text_page
from processes import holders_of

from capsand.capabilities import (
    ConfinedReader,
    Err,
    PdfiumReader,
    capability,
    reads,
    writes,
)
from capsand.capabilities.core import worker_cap
from capsand.runtime import SandboxRuntime


class Parser:
    def __init__(self, file, prefix=""):
        self.content = prefix + file.read().decode()

    def text(self):
        return self.content

    def pid(self):
        return os.getpid()

    def peek(self, path):
        return Path(path).read_text()

    def call(self, port):
        socket.create_connection(("127.0.0.1", port)).close()

    def refuse(self):
        return Err("It has a password.", "encrypted_document")

    def hang(self):
        time.sleep(60)

    def swell(self):
        return len(bytearray(400 << 20))

    def crash(self):
        os._exit(3)


def test_a_parser_gets_its_file_and_arguments_in_another_process(data, isolation):
    with ConfinedReader(data, Parser, isolation=isolation).open("note.txt", "> ").unwrap() as file:
        assert file.ask(str, "text").unwrap() == "> inside"
        assert file.ask(int, "pid").unwrap() != os.getpid()
        assert "text() gave no list[str]" in file.ask(list[str], "text").error
        assert file.ask(str, "refuse").code == "encrypted_document"


@pytest.mark.parametrize("is_confined", [True, False])
def test_it_reaches_no_other_file_and_no_network(data, secret, is_confined):
    reader = ConfinedReader(data, Parser, isolation="kernel" if is_confined else "process")
    assert reader.open("../secret.txt").code == "path_outside_root"
    with reader.open("note.txt").unwrap() as file, socket.create_server(("127.0.0.1", 0)) as server:
        assert file.ask(str, "peek", str(secret)).isErr == is_confined
        assert file.ask(None, "call", server.getsockname()[1]).isErr == is_confined


@pytest.mark.parametrize(
    ("method", "code"),
    [("hang", "resource_limit"), ("swell", "resource_limit"), ("crash", "invalid_document")],
)
def test_a_failure_costs_one_answer(data, method, code):
    seconds = 1 if method == "hang" else 20
    reader = ConfinedReader(data, Parser, seconds=seconds, memory_mb=100)
    with reader.open("note.txt").unwrap() as file:
        assert file.ask(int, method).code == code
        assert file.ask(str, "text").unwrap() == "inside"


@capability
class Copier:
    @reads("src")
    def look(self, src: str) -> str:
        return src

    @writes("sources", "target")
    def join(self, sources: list[str], target: str) -> str:
        return target


@writes("target")
def save(target: Path) -> str:
    return str(target)


def test_declared_effects_reach_on_call_and_read_only(data):
    grants, seen = {"copier": Copier(), "save": save}, []
    (data / "link").symlink_to("note.txt")
    calls = ["copier.look('/data/link')", "copier.join(['a', './b'], 'c')", "save('/data/d')"]
    with SandboxRuntime(data, capabilities=grants, on_call=seen.append) as runtime:
        assert [value_of(runtime, call) for call in calls] == ["link", "c", "d"]
    assert [(call.effect, call.paths) for call in seen] == [
        *[("read", ("link", "note.txt")), ("write", ("a", "b", "c")), ("write", ("d",))]
    ]
    with SandboxRuntime(data, capabilities=grants, read_only=True) as runtime:
        assert [runtime.run(call).ok for call in calls] == [True, False, False]


def test_a_path_that_is_no_parameter_is_the_applications_mistake(data):
    with pytest.raises(TypeError, match="no parameter 'path'"):
        SandboxRuntime(data, capabilities={"f": reads("path")(lambda src: src)})


@pytest.fixture
def three_seats(monkeypatch):
    monkeypatch.setattr(worker_cap, "seats", worker_cap.Seats(3))


@needs_root
def test_idle_documents_give_their_workers_up_and_get_others_unnoticed(data, three_seats):
    reader = ConfinedReader(data, Parser)
    files = [reader.open("note.txt", str(n)).unwrap() for n in range(12)]
    assert len(holders_of(data / "note.txt")) < 6  # a killed one may not be gone yet
    assert [file.ask(str, "text").unwrap() for file in files] == [f"{n}inside" for n in range(12)]
    for file in files:
        file.close()


CTRL_C_IN_TAKING_A_SEAT = """
import itertools, signal, sys
from capsand.capabilities import PdfiumReader
from capsand.capabilities.core import worker_cap
worker_cap.seats = worker_cap.Seats(1)
def interrupt(frame, event, function):
    global left
    if getattr(function, "__name__", "") == "__enter__":
        return  # Python 3.15 reports this call, but runs no signal handler before the block begins
    is_ours = frame.f_code.co_filename.endswith(("worker_cap.py", "core/connection.py"))
    if is_ours and event in ("call", "c_return") and (left := left - 1) < 0:
        raise KeyboardInterrupt
def opened():  # each reader is new, so that no cache answers
    return PdfiumReader(sys.argv[1]).open("report.pdf").unwrap()
tracebacks = []  # an interactive interpreter keeps them too
for moment in itertools.count():
    signal.alarm(30)
    left, idle = moment, opened()
    try:
        sys.setprofile(interrupt)
        opened().close()
        sys.setprofile(None)
    except KeyboardInterrupt as error:
        tracebacks.append(error)
    assert idle.pageText(2).isOk, moment
    idle.close()
    if left >= 0:
        break
print(moment > 20)
"""


def test_ctrl_c_at_any_moment_loses_no_seat_and_leaves_no_other_document_locked(data):
    result = python(CTRL_C_IN_TAKING_A_SEAT, data)
    assert (result.returncode, result.stdout) == (0, "True\n"), result.stderr


def test_more_busy_documents_than_workers_all_finish(data, three_seats, monkeypatch):
    pages = range(1, 13)
    (data / "long.pdf").write_bytes(build_pdf([text_page(f"Page {n}") for n in pages]))
    counts, workers, seat = [], [], worker_cap.seats.seat

    def seat_and_note(*arguments, wait):
        if worker := seat(*arguments, wait=wait):
            workers.append(worker)
        return worker

    def open_workers():
        # Newest first: a worker that is counted can't have replaced one that is counted later.
        return sum(worker.channel.socket.fileno() >= 0 for worker in workers[::-1])

    monkeypatch.setattr(worker_cap.seats, "seat", seat_and_note)

    def read(_):
        with PdfiumReader(data).open("long.pdf").unwrap() as pdf:
            for page in pages:
                assert pdf.pageText(page).unwrap() == f"Page {page}"
                counts.append(open_workers())

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        list(threads.map(read, range(8)))
    assert max(counts) == 3 and not open_workers()
