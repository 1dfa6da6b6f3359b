"""A loop over `pageOcr` has the next page begun in another worker."""

import functools

import pytest
from PIL import Image, ImageDraw
from waiting import eventually

from capsand.capabilities import FileSystem
from capsand.capabilities.ocr.engine import ConfinedOcr, Recognition, default_engine
from capsand.capabilities.pdf import ocr_ahead
from capsand.runtime import SandboxRuntime

pytestmark = pytest.mark.skipif(not default_engine("kernel"), reason="needs the extra `ocr`")
BERTHS = [f"Berth {number} is free today" for number in (11, 22, 33, 44)]
OPEN = "pdf = fs.openPDF('scan.pdf').unwrap()\n"


@pytest.fixture
def free_cores(monkeypatch):
    """The cores that are free for reading ahead, on a machine with two."""
    free = ["core"]

    def take_slot(_):
        return functools.partial(free.append, free.pop()) if free else None

    monkeypatch.setattr(ocr_ahead, "take_slot", take_slot)
    return free


@pytest.fixture
def begun(data, free_cores, monkeypatch):
    """Each recognition that was begun."""
    pages = [Image.new("L", (1200, 300), 255) for _ in BERTHS]
    for page, text in zip(pages, BERTHS, strict=True):
        ImageDraw.Draw(page).text((40, 40), text, 0, font_size=24)
    pages[0].save(data / "scan.pdf", save_all=True, append_images=pages[1:])
    found, begin = [], ConfinedOcr.begin

    def noting(engine, image):
        found.append(begin(engine, image))
        return found[-1]

    monkeypatch.setattr(ConfinedOcr, "begin", noting)
    return found


@pytest.mark.sweep
def test_each_page_is_begun_once_and_before_it_is_asked_for(begun, data):
    runtime = SandboxRuntime(data, capabilities={"count": lambda: len(begun)})
    outcome = runtime.run(OPEN + "[(pdf.pageOcr(n).unwrap(), count()) for n in (1, 2, 3, 4)]")
    texts, counts = zip(*outcome.value, strict=True)
    assert (list(texts), counts[0], counts[2:]) == (BERTHS, 2, (4, 4))
    assert counts[1] >= 3


@pytest.mark.sweep
def test_a_page_that_finishes_first_passes_its_core_on(begun, free_cores, data, monkeypatch):
    collect = Recognition.collect

    def hold_up_page_two(recognition, within=0):
        return (recognition is not begun[1] or len(begun) == 4) and collect(recognition, within)

    monkeypatch.setattr(Recognition, "collect", hold_up_page_two)
    with FileSystem(data).openPDF("scan.pdf").unwrap() as pdf:
        assert [pdf.pageOcr(n).unwrap() for n in (1, 2)] == BERTHS[:2]
        assert (len(begun), begun[2].has_worker) == (4, False)
        assert [pdf.pageOcr(n).unwrap() for n in (3, 4)] == BERTHS[2:]
    assert (len(begun), len(free_cores)) == (4, 1)


@pytest.mark.sweep
def test_a_page_that_was_begun_is_not_given_for_another_and_ends_with_the_run(
    begun, free_cores, runtime
):
    outcome = runtime.run(OPEN + "[pdf.pageOcr(n).unwrap() for n in (1, 3)]")
    assert outcome.value == [BERTHS[0], BERTHS[2]]
    assert [recognition.has_worker for recognition in begun] == [False] * 4
    assert len(free_cores) == 1


@pytest.mark.sweep
def test_a_page_that_was_begun_ends_when_its_pdf_is_closed(begun, free_cores, data):
    with FileSystem(data).openPDF("scan.pdf").unwrap() as pdf:
        assert pdf.pageOcr(1).unwrap() == BERTHS[0]
        assert begun[1].has_worker
    assert (begun[1].has_worker, len(free_cores)) == (False, 1)


@pytest.mark.sweep
def test_a_page_whose_worker_was_taken_away_is_read_anew(begun, data):
    def take_away() -> None:
        eventually(begun[-1].give_up_if_idle)

    runtime = SandboxRuntime(data, capabilities={"take_away": take_away})
    outcome = runtime.run(OPEN + "pdf.pageOcr(1); take_away(); pdf.pageOcr(2)")
    assert outcome.value == BERTHS[1]
