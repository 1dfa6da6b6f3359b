"""A loop over `pageOcr` has the next page begun in another worker."""

import pytest
from PIL import Image, ImageDraw

from capsand.capabilities import FileSystem
from capsand.capabilities.ocr.engine import ConfinedOcr, default_engine
from capsand.capabilities.pdf import readahead
from capsand.runtime import SandboxRuntime

pytestmark = pytest.mark.skipif(not default_engine("kernel"), reason="needs the extra `ocr`")
BERTHS = [f"Berth {number} is free today" for number in (11, 22, 33, 44)]
OPEN = "pdf = fs.openPDF('scan.pdf').unwrap()\n"


@pytest.fixture
def begun(data, monkeypatch):
    """Each recognition that was begun, on a machine with two cores."""
    pages = [Image.new("L", (1200, 300), 255) for _ in BERTHS]
    for page, text in zip(pages, BERTHS, strict=True):
        ImageDraw.Draw(page).text((40, 40), text, 0, font_size=24)
    pages[0].save(data / "scan.pdf", save_all=True, append_images=pages[1:])
    monkeypatch.setattr(readahead, "usable_cores", lambda: 2)
    monkeypatch.setattr(readahead, "slots", readahead.Slots())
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
    assert outcome.value == list(zip(BERTHS, (2, 3, 4, 4), strict=True))


@pytest.mark.sweep
def test_a_page_that_was_begun_is_not_given_for_another_and_ends_with_the_run(begun, runtime):
    outcome = runtime.run(OPEN + "[pdf.pageOcr(n).unwrap() for n in (1, 3)]")
    assert outcome.value == [BERTHS[0], BERTHS[2]]
    assert [recognition._worker for recognition in begun] == [None] * 4
    assert len(readahead.slots.free) == 1


@pytest.mark.sweep
def test_a_page_that_was_begun_ends_when_its_pdf_is_closed(begun, data):
    with FileSystem(data).openPDF("scan.pdf").unwrap() as pdf:
        assert pdf.pageOcr(1).unwrap() == BERTHS[0]
        assert begun[1]._worker
    assert (begun[1]._worker, len(readahead.slots.free)) == (None, 1)


@pytest.mark.sweep
def test_a_page_whose_worker_was_taken_away_is_read_anew(begun, data):
    def take_away() -> None:
        begun[-1]._drop_workers()

    runtime = SandboxRuntime(data, capabilities={"take_away": take_away})
    outcome = runtime.run(OPEN + "pdf.pageOcr(1); take_away(); pdf.pageOcr(2)")
    assert outcome.value == BERTHS[1]
