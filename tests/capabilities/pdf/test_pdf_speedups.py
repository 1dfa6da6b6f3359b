"""The cache and the reading ahead change no answer, and hold nothing past a run."""

import ctypes
import gc
import os
import sys
import time

import pypdfium2
import pytest
from helpers import needs_root, python, value_of
from library import SLOW_PAGE, locked
from make_report import build_pdf, text_page
from pdf_builder import Pdf, show
from processes import IMPORT, holders_of, kill
from waiting import eventually, time_limits

from capsand.capabilities import Ok, PdfiumReader
from capsand.capabilities.core import cache, connection
from capsand.capabilities.core.parser_messages import Question
from capsand.capabilities.pdf import readahead
from capsand.capabilities.pdf.connection import PARSER
from capsand.capabilities.pdf.worker.document import Document
from capsand.capabilities.pdf.worker.file.source import Source
from capsand.runtime import SandboxRuntime
from capsand.sandbox.host.pool import Pool
from capsand.sandbox.protocol import wire
from capsand.sandbox.protocol.channel import Channel, Expired

OPEN = "pdf = fs.openPDF('long.pdf').unwrap()\n"
PAGES = 120
CORES = 3


@pytest.fixture(autouse=True)
def cores(request, monkeypatch):
    """Reading ahead takes a worker for each core, so the machine's own count is replaced."""
    count = getattr(request, "param", CORES)
    monkeypatch.setattr(readahead, "usable_cores", lambda: count)
    monkeypatch.setattr(readahead, "slots", readahead.Slots())
    return count


def settled(path, content):
    """A file that has only just changed is not cached."""
    path.write_bytes(content)
    with path.open("rb") as file:
        eventually(lambda: cache.version_of(os.fstat(file.fileno())))


@pytest.fixture
def long(data):
    settled(data / "long.pdf", build_pdf([text_page(f"Page {n + 1}") for n in range(PAGES)]))
    return data / "long.pdf"


@pytest.fixture
def parsers(monkeypatch):
    """Each worker that a document has been given."""
    started, original = [], Pool.take

    def take(pool):
        worker = original(pool)
        if pool is PARSER.pool:
            started.append(worker)
        return worker

    monkeypatch.setattr(Pool, "take", take)
    return started


@pytest.fixture
def asked_ahead(monkeypatch):
    pages, original = [], readahead.ReadAhead.ask
    monkeypatch.setattr(
        readahead.ReadAhead,
        "ask",
        lambda self, r: (pages.append(r.arguments[0]), original(self, r)),
    )
    return pages


def still_open(parsers):
    return [worker for worker in parsers if worker.channel.socket.fileno() >= 0]


def test_a_later_run_needs_no_parser_but_another_runtime_does(long, runtime, data, parsers):
    source = OPEN + "pdf.outline, pdf.metadata, [pdf.pageText(n).unwrap() for n in (3, 9)]"
    first = value_of(runtime, source)
    assert (value_of(runtime, source), len(parsers)) == (first, 1)
    assert (value_of(SandboxRuntime(data), source), len(parsers)) == (first, 2)


@pytest.mark.parametrize("in_place", [True, False])
def test_a_changed_file_gets_no_hit(in_place, long, runtime):
    source = OPEN + "pdf.pageText(1).unwrap()"
    assert value_of(runtime, source) == "Page 1"
    before, target = long.stat(), long if in_place else long.with_name("new")
    settled(target, long.read_bytes().replace(b"(Page 1)", b"(Leaf 1)"))
    os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
    target.rename(long)
    time.sleep(0.03)
    assert value_of(runtime, source) == "Leaf 1"


def test_a_file_is_not_cached_within_a_tick_of_its_last_change(long, runtime, parsers, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: long.stat().st_ctime_ns + 1000)
    assert [value_of(runtime, OPEN + "pdf.pageCount") for _ in range(2)] == [PAGES] * 2
    assert len(parsers) == 2


def test_a_wrong_password_gets_no_hit(data, parsers):
    settled(data / "locked.pdf", locked())
    reader = PdfiumReader(data)
    for _ in range(2):
        reader.open("locked.pdf", "sesame").unwrap().close()
    assert len(parsers) == 1
    assert {reader.open("locked.pdf", wrong).code for wrong in (None, "", "a")} == {"encrypted_pdf"}


def test_what_a_caller_does_to_an_answer_reaches_no_other(long, data):
    reader = PdfiumReader(data)
    for _ in range(2):
        with reader.open("report.pdf").unwrap() as pdf:
            assert (len(pdf.outline), len(pdf.metadata)) == (4, 1)
            pdf.outline.clear()
            pdf.metadata.clear()


def test_the_cache_is_bounded_in_bytes_and_keeps_what_is_used():
    kept = cache.Cache()
    for number in range(100):
        kept.put(number, ("x" * (1 << 20), False))
        kept.get(0)
    kept.put("huge", "x" * (5 << 20))
    assert [key for key in (*range(100), "huge") if key in kept] == [0, *range(70, 100)]


@pytest.mark.parametrize("cores", [1, 3, 8], indirect=True)
def test_only_a_loop_is_read_ahead_and_within_the_cores(cores, long, runtime, parsers, asked_ahead):
    value_of(runtime, OPEN + "[pdf.pageText(n) for n in (1, 1, 50, 7, 5, 4)]")
    assert (asked_ahead, len(parsers)) == ([], 1)
    parsers.clear()
    texts = value_of(runtime, OPEN + "[pdf.pageText(n).unwrap() for n in range(60, 121)]")
    assert texts == [f"Page {n}" for n in range(60, 121)]
    assert set(asked_ahead) == set(range(61, 121))
    assert len(parsers) == min(cores, 4)
    assert still_open(parsers) == []


def test_many_loops_share_the_further_cores(long, data, parsers):
    documents = [PdfiumReader(data).open("long.pdf").unwrap() for _ in range(5)]
    for pdf in documents:
        assert [pdf.pageText(n).value for n in (1, 2, 3)] == ["Page 1", "Page 2", "Page 3"]
    assert len(still_open(parsers)) == 5 + CORES - 1
    for pdf in documents:
        pdf.close()
    assert still_open(parsers) == []


def test_mixed_and_broken_loops_get_their_own_answers(long, data, parsers):
    with PdfiumReader(data).open("long.pdf").unwrap() as pdf:
        for page in [*range(1, 30), *range(90, 121), *range(25, 40), *range(60, 50, -1)]:
            assert pdf.pageMarkdown(page).value == f"# Page {page}"
            assert (pdf.pageText(page).value, pdf.pageLabel(page)) == (f"Page {page}", str(page))
            scale = 0.1 + page // 10 / 100
            assert pdf.pageImage(page, "a.png", scale).value.height == -(-792 * scale // 1)
    assert len(parsers) >= CORES


def test_a_damaged_page_in_a_loop_is_the_only_one_to_fail(data, asked_ahead):
    pdf = Pdf()
    for _ in range(9):
        pdf.page(show("Fine"))
    pdf.put(pdf.pages[5], "null")
    (data / "a.pdf").write_bytes(pdf.bytes())
    with PdfiumReader(data).open("a.pdf").unwrap() as document:
        assert [n for n in range(1, 10) if document.pageText(n).isErr] == [6]
    assert 6 in asked_ahead


@pytest.fixture
def hanging(data):
    """Page 4 takes minutes to paint."""
    pages = [SLOW_PAGE if n == 4 else text_page("Fine") for n in range(1, 9)]
    (data / "long.pdf").write_bytes(build_pdf(pages))
    return data / "long.pdf"


@pytest.mark.parametrize(("pages", "failing"), [(range(1, 9), [4]), ([1, 2, 3, 5, 6, 7, 8], [])])
def test_a_page_that_hangs_ahead_is_blamed_alone(pages, failing, hanging, data, asked_ahead):
    for seconds in time_limits(1.2):
        if opened := PdfiumReader(data, seconds=seconds).open("long.pdf"):
            with opened.value as pdf:
                if [n for n in pages if pdf.pagePng(n, 1).isErr] == failing:
                    break
    assert 4 in asked_ahead


def test_reading_ahead_stops_with_the_step(hanging, runtime, parsers):
    with runtime.session() as session:
        assert session.run(OPEN + "pdf.pagePng(1, 1), pdf.pagePng(2, 1)").ok
        assert len(still_open(parsers)) <= 1
        assert not any(worker.channel.has_news(0.1) for worker in still_open(parsers))
        assert len(still_open(parsers)) < len(parsers)
        assert session.run("pdf.pageText(3)").value == "Fine"


@needs_root
def test_outside_a_run_a_page_that_nobody_asks_for_is_given_up(hanging, data):
    for seconds in time_limits(0.5):
        if opened := PdfiumReader(data, seconds=seconds).open("long.pdf"):
            with opened.value as pdf:
                if all(pdf.pagePng(n, 1) for n in (1, 2, 3)) and len(holders_of(hanging)) == CORES:
                    eventually(lambda: len(holders_of(hanging)) < CORES, 20 + 10 * seconds)
                    if pdf.pageText(5) == Ok("Fine"):
                        break


@needs_root
def test_workers_that_are_killed_while_reading_ahead_cost_no_page(long, data):
    with PdfiumReader(data).open("long.pdf").unwrap() as pdf:
        texts = [pdf.pageText(n).value for n in range(1, 11)]
        reading = holders_of(long)
        assert len(reading) == CORES
        kill(*reading)
        texts += [pdf.pageText(n).unwrap() for n in range(11, PAGES + 1)]
    assert texts == [f"Page {n + 1}" for n in range(PAGES)]


def test_a_tool_reads_ahead_only_among_the_pages_asked_for(long, runtime, asked_ahead):
    tools = {tool.__name__: tool for tool in runtime.tools()}
    tools["read_pages"]("long.pdf", maxPages=5)
    tools["pdf_extract_text"]("long.pdf", "11-14")
    tools["pdf_render_page"]("long.pdf", "21-23", 72)
    assert set(asked_ahead) == {2, 3, 4, 5, 12, 13, 14, 22, 23}


@pytest.mark.parametrize("page", [2, 3, 9])
def test_ctrl_c_after_a_question_crosses_no_answers(page, long, data, parsers, monkeypatch):
    original = Channel.send_frame

    def send(self, frame):
        original(self, frame)
        if frame == wire.encode(Question("text", (page,))):
            monkeypatch.setattr(Channel, "send_frame", original)
            raise KeyboardInterrupt

    with PdfiumReader(data).open("long.pdf").unwrap() as pdf:
        monkeypatch.setattr(Channel, "send_frame", send)
        with pytest.raises(KeyboardInterrupt):
            list(map(pdf.pageText, range(1, 30)))
        assert [pdf.pageText(n).value for n in range(1, 30)] == [f"Page {n}" for n in range(1, 30)]
    assert len(parsers) > CORES


def test_a_document_that_is_open_across_a_fork_is_read_on_both_sides(long, data):
    host = """
import os, signal, sys
from capsand.capabilities import PdfiumReader
from capsand.capabilities.pdf import readahead
readahead.usable_cores = lambda: 3
readahead.slots = readahead.Slots()
reader = PdfiumReader(sys.argv[1])
pdf = reader.open("long.pdf").unwrap()
def is_right(pages):
    return all(pdf.pageText(n).unwrapOr("") == f"Page {n}" for n in pages)
assert is_right(range(1, 9)) and not readahead.slots.free
locks = processes.locks_of_reading(reader, pdf)  # as another thread might hold them
[lock.acquire() for lock in locks]
if not (child := os.fork()):
    signal.alarm(20)
    sys.exit(not is_right(range(9, 60)))
[lock.release() for lock in locks]
print(os.waitpid(child, 0)[1], is_right(range(9, 121)))
"""
    result = python(IMPORT + host, data)
    assert (result.stdout, result.stderr) == ("0 True\n", "")


class Scripted:
    """A worker whose answers each take `seconds`, on a clock of its own."""

    now = 0.0

    def __init__(self, answer, seconds=0.0):
        self.channel, self._answer, self._seconds = self, answer, seconds
        self.send = self.kill = self.close = lambda *_: None

    def monotonic(self):
        return self.now

    def receive_body(self):
        self.now += self._seconds
        if self.now > self.deadline:
            raise Expired
        return wire.encode(self._answer)[4:]


def reading_ahead(worker, pages, monkeypatch):
    monkeypatch.setattr(readahead, "time", worker)
    ahead = readahead.ReadAhead(seconds=2)
    ahead.start(worker, new_worker=lambda: None)
    for page in pages:
        ahead.ask(Question("text", (page,)))
    return ahead


def test_the_time_of_skipped_pages_is_not_held_against_the_next(monkeypatch):
    assert (
        reading_ahead(Scripted("a", 0.9), (1, 2, 3), monkeypatch).take(Question("text", (3,)))
        == "a"
    )
    with pytest.raises(Expired):
        reading_ahead(Scripted("a", 2.1), (1,), monkeypatch).take(Question("text", (1,)))


@pytest.mark.parametrize(("size", "is_kept"), [(1 << 20, True), (5 << 20, False)])
def test_a_large_answer_that_was_skipped_is_not_kept(size, is_kept, monkeypatch):
    ahead = reading_ahead(Scripted(bytes(size)), (1, 2), monkeypatch)
    ahead.take(Question("text", (2,)))
    assert ahead.has(Question("text", (1,))) == is_kept


@pytest.mark.parametrize(("most_bytes", "is_kept"), [(1 << 20, True), (10, False)])
def test_an_open_document_keeps_no_large_answer(most_bytes, is_kept, long, data, monkeypatch):
    for module in "core.cache", "pdf.connection":
        monkeypatch.setattr(f"capsand.capabilities.{module}.MOST_BYTES_OF_ONE", most_bytes)
    with PdfiumReader(data).open("long.pdf").unwrap() as pdf:
        text, unshared = pdf.pageText(1).value, object()
        # Python versions differ in whether the argument counts as a reference.
        references, of_unshared = sys.getrefcount(text), sys.getrefcount(unshared)
        assert (references > of_unshared) == is_kept


def test_a_loop_that_began_before_a_run_stops_with_it(long, data, parsers):
    with PdfiumReader(data).open("long.pdf").unwrap() as pdf:
        assert all(pdf.pageText(n).isOk for n in (1, 2))
        assert len(still_open(parsers)) == CORES
        runtime = SandboxRuntime(data, capabilities={"read": lambda n: pdf.pageText(n)})
        assert value_of(runtime, "read(3)") == "Page 3"
        assert still_open(parsers) == []


def test_a_document_that_is_dropped_frees_its_slots(long, data, parsers):
    for count in 1, 2:
        pdf = PdfiumReader(data).open("long.pdf").unwrap()
        assert all(pdf.pageText(n).isOk for n in (1, 2))
        assert len(parsers) == count * CORES
        del pdf
        gc.collect()


def test_a_large_stream_is_read_whole_but_in_pieces(data, monkeypatch):
    content = b"%PDF-1.4" + os.urandom(300_000)
    (data / "a.pdf").write_bytes(content)
    sizes, pread = [], os.pread
    with (data / "a.pdf").open("rb") as file:
        read = Source(file.fileno()).access.m_GetBlock
        monkeypatch.setattr(os, "pread", lambda *args: (sizes.append(args[1]), pread(*args))[1])
        target = (ctypes.c_ubyte * 300_000)()
        assert read(None, 8, target, 300_000)
        assert bytes(target) == content[8:]
        assert not read(None, 9, target, 300_000)
    assert max(sizes) <= 1 << 16


def test_read_pages_asks_one_question_of_each_page(long, runtime, monkeypatch):
    asked, original = [], connection.Connection.ask

    def ask(self, shape, method, *arguments, **options):
        asked.extend(arguments[:1])
        return original(self, shape, method, *arguments, **options)

    monkeypatch.setattr(connection.Connection, "ask", ask)
    (read_pages,) = (tool for tool in runtime.tools() if tool.__name__ == "read_pages")
    assert "Page 10" in read_pages("long.pdf")
    assert asked == [*range(1, 11)]


def test_one_load_of_a_page_gives_what_two_did(data, monkeypatch):
    loads, original = [], pypdfium2.PdfDocument.get_page
    monkeypatch.setattr(
        pypdfium2.PdfDocument, "get_page", lambda *given: loads.append(1) or original(*given)
    )
    with (data / "report.pdf").open("rb") as file:
        document = Document(file, None)
        both = [document.markdown_and_text(page, True) for page in range(1, 5)]
        assert len(loads) == 4
        apart = [(document.markdown(page)[0], document.text(page)[0]) for page in range(1, 5)]
        assert both == [(answers, False) for answers in apart]
