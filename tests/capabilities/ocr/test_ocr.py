"""The `ocr` capability and the real engine, on scans made here."""

import contextlib
import io
import os
import random
import signal
import struct
import sys
import threading
import time
import zlib

import pytest
from helpers import on_a_kernel_without, python
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from processes import is_running, kill, server_behind, status, workers_of
from waiting import eventually

from capsand.capabilities import Err, Ok
from capsand.capabilities.core.context import RUNNING, RunContext
from capsand.capabilities.core.deadline import Deadline
from capsand.capabilities.fs.directory import DataDirectory
from capsand.capabilities.ocr.engine import ConfinedOcr, default_engine, installed_models
from capsand.capabilities.ocr.granted import MAX_IMAGE_BYTES, CheckedOcr, recognize
from capsand.capabilities.ocr.protocol import Ocr
from capsand.capabilities.ocr.worker.box import Box
from capsand.capabilities.ocr.worker.confidence import Reading, unsure_share
from capsand.capabilities.ocr.worker.gutters import split_at_gutters
from capsand.capabilities.ocr.worker.order import Piece, lines_of
from capsand.sandbox.protocol.channel import Channel
from capsand.sandbox.results import UnwrapError

WORDS = "Grain rose to 81,000 tonnes"
LINES = [
    "The harbour handled 1,204 ships in March.",
    "Timber fell by 6.5% against last year.",
    WORDS,
]
LEFT = [
    "Pilots must be booked by phone",
    "at least twelve hours before the",
    "ship arrives at the outer buoy and",
    "the master must give her draught",
]
RIGHT = [
    "Dredging of the east channel will",
    "begin when the survey is done",
    "and should end before the winter",
    "storms close the northern berths",
]


def scan(placed, size, font_size=24):
    page = Image.new("L", size, 255)
    for place, text in placed:
        ImageDraw.Draw(page).text(place, text, 0, font_size=font_size)
    return page


def column(lines, x=20, y=20):
    return [((x, y + 32 * number), line) for number, line in enumerate(lines)]


def label(text=WORDS):
    return scan([((12, 10), text)], (340, 50))


def paragraph():
    return scan([((30, 30 + 48 * n), line) for n, line in enumerate(LINES)], (780, 210), 36)


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png_claiming(width, height):
    """A small file whose header promises a huge picture."""
    file = bytearray(saved(Image.new("1", (8, 8))))
    file[16:24] = struct.pack(">II", width, height)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    return bytes(file)


def refusal(answer, code):
    assert isinstance(answer, Err), answer
    assert answer.code == code, answer
    assert "/" not in answer.error
    return answer.error


@contextlib.contextmanager
def running(context):
    token = RUNNING.set(context)
    try:
        yield context
    finally:
        RUNNING.reset(token)


class Answering:
    def __init__(self, answer):
        self.answer = answer
        self.images = []

    def recognize(self, image):
        self.images.append(image)
        return self.answer


@pytest.fixture(scope="module")
def engine():
    return default_engine("kernel") or pytest.skip("the extra `ocr` is not installed")


@pytest.fixture
def limited(engine):
    return lambda **limits: ConfinedOcr(installed_models(), **limits)


@pytest.fixture(scope="module")
def slow():
    """Takes many seconds to read."""
    page = scan(column(LINES * 10), (560, 1000))
    return saved(page, "TIFF", save_all=True, append_images=[page] * 29, compression="tiff_lzw")


@pytest.fixture
def server(engine):
    return server_behind(lambda: engine.recognize(b""))


# The capability


@pytest.mark.sweep
def test_a_file_is_read_by_the_real_engine(engine, data):
    (data / "scan.png").write_bytes(saved(label()))
    assert isinstance(engine, Ocr)
    assert CheckedOcr(DataDirectory(data), engine).text("scan.png") == Ok(WORDS)


@pytest.mark.parametrize(
    ("src", "code", "advice"),
    [
        ("missing.png", "file_not_found", "missing.png"),
        (".", "not_a_file", "directory"),
        ("../secret.txt", "path_outside_root", "relative"),
        ("link.png", "path_outside_root", "relative"),
        ("report.pdf", "invalid_argument", "pdf.pageOcr"),
        ("huge.png", "resource_limit", "smaller"),
    ],
)
def test_a_bad_source_never_reaches_the_engine(data, secret, src, code, advice):
    (data / "link.png").symlink_to(secret)
    with open(data / "huge.png", "wb") as file:
        file.truncate(MAX_IMAGE_BYTES + 1)
    engine = Answering(Ok("read"))
    ocr = CheckedOcr(DataDirectory(data), engine)
    answer = ocr.text(src)
    assert (answer.code, advice in answer.error) == (code, True)
    assert ocr.text("note.txt") == Ok("read")
    assert engine.images == [b"inside"]


@pytest.mark.parametrize(
    ("answer", "named"), [("text", "str"), (None, "NoneType"), (Ok(b"text"), "Ok(bytes)")]
)
def test_a_replacement_is_held_to_the_protocol(answer, named):
    error = refusal(recognize(Answering(answer), b""), "ocr_failed")
    assert error.endswith(f"Answering.recognize must return Ok(str) or Err, and returned {named}.")
    assert recognize(Answering(Err("No ink.", "mine")), b"") == Err("No ink.", "mine")


def test_no_engine_is_asked_once_time_is_up():
    with running(RunContext(Deadline(at=0))):
        refusal(recognize(Answering(Ok("late")), b""), "resource_limit")


# Reading


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 4, -7, 93, 184])
@pytest.mark.sweep
def test_a_turned_or_skewed_scan_reads_right(engine, degrees):
    page = paragraph()
    page = page.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    assert engine.recognize(saved(page)) == Ok("\n".join(LINES))


@pytest.mark.parametrize("degrees", [0, 180])
def test_long_lines_in_a_corner_of_the_page_are_read_either_way_up(engine, degrees):
    page = scan(column(LEFT, 500, 600), (900, 760)).rotate(degrees)
    assert engine.recognize(saved(page)) == Ok("\n".join(LEFT))


def test_faint_text_beside_dark_text_is_not_taken_for_a_blank_margin(engine):
    page = scan([((20, 20), WORDS)], (400, 200))
    ImageDraw.Draw(page).text((20, 150), "Paid in March", 225, font_size=24)
    assert engine.recognize(saved(page)) == Ok(f"{WORDS}\nPaid in March")


@pytest.mark.parametrize("text", ["1", "6", "9", "No"])
def test_a_lone_mark_is_taken_to_be_upright(engine, text):
    assert engine.recognize(saved(scan([((30, 20), text)], (100, 70)))) == Ok(text)


@pytest.mark.parametrize("degrees", [0, 90])
@pytest.mark.sweep
def test_a_few_small_words_on_an_empty_page_are_found(engine, degrees):
    page = scan([((600, 900), "Total 42")], (1700, 2200)).rotate(degrees, expand=True)
    assert engine.recognize(saved(page)) == Ok("Total 42")


@pytest.mark.parametrize("squeeze", [1, 0.8, 0.7])
def test_numbers_keep_every_zero_in_narrow_type(engine, squeeze):
    lines = [
        "Common stock of which 6,250,000,000 shares were authorized in the year",
        "The committee will allot 1,000,011 shares and hold 200,000 of the rest",
        "Grain rose to 81,000 tonnes while timber fell against the year before",
    ]
    page = scan(column(lines), (860, 130))
    page = page.resize((round(page.width * squeeze), page.height), Image.Resampling.BILINEAR)
    assert engine.recognize(saved(page)) == Ok("\n".join(lines))


def test_the_edited_model_agrees_with_the_original_and_takes_lower_lines(engine):
    source = """
import pathlib, sys
from capsand.capabilities.ocr.worker import environment
from capsand.capabilities.ocr.worker.any_height import with_any_height
from capsand.capabilities.ocr.worker.network import Network
from PIL import Image

original = Network(sys.argv[1])
edited = Network(with_any_height(pathlib.Path(sys.argv[1]).read_bytes()))
line = Image.effect_mandelbrot((320, 48), (-2, -1, 1, 1), 50)
print(abs(original.run(line) - edited.run(line)).max() < 1e-4, original.metadata == edited.metadata)
print(edited.run(line.resize((320, 32))).shape == original.run(line).shape)
"""
    result = python(source, installed_models()[1])
    assert result.stdout == "True True\nTrue\n", result.stderr


@pytest.mark.sweep
def test_a_worn_scan(engine):
    page = paragraph().filter(ImageFilter.GaussianBlur(0.8))
    grain = Image.frombytes("L", page.size, random.Random(0).randbytes(page.width * page.height))
    assert engine.recognize(saved(Image.blend(page, grain, 0.25))) == Ok("\n".join(LINES))


@pytest.mark.parametrize(("gutter", "degrees"), [(60, 0), (60, 182), (20, 0)])
@pytest.mark.sweep
def test_columns_are_read_one_after_the_other(engine, gutter, degrees):
    title, foot = "Notices to mariners for the month of March", "Issued by the harbour master"
    widths = [ImageFont.load_default(24).getlength(line) for line in LEFT]
    placed = [((400 - widths[n], 70 + 32 * n), line) for n, line in enumerate(LEFT)]
    placed += [((180, 15), title), *column(RIGHT, 400 + gutter, 70), ((260, 220), foot)]
    page = scan(placed, (860, 270)).rotate(degrees, Image.Resampling.BICUBIC, fillcolor=255)
    assert engine.recognize(saved(page)) == Ok("\n".join([title, *LEFT, *RIGHT, foot]))


def test_boxes_that_reach_across_a_gutter_are_cut_back():
    page = Image.new("L", (820, 120), 255)
    for y in (10, 40, 70):
        page.paste(0, (10, y + 7, 400, y + 13))
        page.paste(0, (420, y + 7, 810, y + 13))
    spans = [(5, 405, 20), (415, 815, 20), (5, 815, 50), (5, 405, 80), (390, 815, 80)]
    boxes = [Box((left + right) / 2, y, right - left, 20, 0) for left, right, y in spans]
    found = split_at_gutters(boxes, 0, page, 255)
    assert [box.x - box.width / 2 > 400 for box in found] == [False, True] * 3


def test_a_typewriters_spaces_that_line_up_part_no_box():
    page = Image.new("L", (900, 130), 255)
    for line in range(3):
        for letter in (n for n in range(48) if n % 6 != 5):
            left, top = 10 + 18 * letter, 12 + 40 * line
            ImageDraw.Draw(page).rectangle((left, top, left + 12, top + 16), 0)
    boxes = [Box(440, 20 + 40 * line, 880, 30, 0) for line in range(3)]
    assert list(split_at_gutters(boxes, 0, page, 255)) == boxes


@pytest.mark.parametrize(("gap", "step", "is_one_column"), [(0, 12, 1), (15, 12, 0), (0, 20, 0)])
def test_spaces_that_line_up_inside_a_paragraph_are_no_gutter(gap, step, is_one_column):
    pieces = [Piece("first", 100, 12 - step, 200, 10)]
    pieces += [
        Piece(f"{x}.{y}", 50 + (100 + gap) * x, 12 + 12 * y, 100, 10)
        for x in (0, 1)
        for y in range(3)
    ]
    assert (lines_of(pieces)[1] == "0.0 1.0") == is_one_column


def invented_script():
    """Words of loops and hooks that belong to no alphabet."""
    page, chance = Image.new("L", (620, 170), 255), random.Random(1)
    for top in (25, 70, 115):
        for left in (20 + 16 * n for n in range(36) if n % 6 != 5):
            for _ in range(3):
                x, y, turn = (
                    left + chance.randrange(5),
                    top + chance.randrange(12),
                    chance.randrange(360),
                )
                ImageDraw.Draw(page).arc((x, y, x + 10, y + 12), turn, turn + 220, 0, 2)
    return page


@pytest.mark.sweep
def test_what_the_engine_cannot_read_comes_with_a_warning_and_print_does_not(engine, runtime, data):
    invented_script().save(data / "strange.png")
    paragraph().filter(ImageFilter.GaussianBlur(1.5)).save(data / "print.png")
    outcome = runtime.run("[ocr.text(name).isOk for name in ('print.png', 'strange.png')]")
    assert outcome.value == [True, True]
    assert [warning.split(":")[0] for warning in outcome.warnings] == [
        "OCR is unsure of strange.png"
    ]


@pytest.mark.parametrize(
    ("odd", "length", "beside", "is_notable"),
    [
        (Reading("", 0), 15, 50, True),  # a line that is dropped
        (Reading(",", 0.97), 15, 50, True),
        (Reading("uxicu uxnu ca4", 0.62), 15, 50, True),
        (Reading("Dean Hahgaket", 0.9), 15, 1, True),
        (Reading("o 18 400,00", 0.98, skipped=0.1), 9, 1, True),
        (Reading("y ~ 0 + x, log(y)", 0.9), 15, 50, False),
        (Reading("Thil.", 0.6), 4, 10, False),  # a signature
        (Reading("HT", 0.3), 2, 0, False),  # a logo
        (Reading("*" * 24, 0.6), 38, 1, False),
    ],
)
def test_which_doubts_are_worth_a_warning(odd, length, beside, is_notable):
    lines = [(odd, length), *[(Reading(WORDS, 0.99), 14)] * beside]
    assert (unsure_share(lines) > 0) == is_notable


def test_a_table_is_read_row_by_row(engine):
    cells = [["Cargo", "Grain", "Timber", "Salt"], ["Ships", "12", "1", "7"]]
    page = scan(column(cells[0]) + column(cells[1], 220), (340, 170))
    assert engine.recognize(saved(page)) == Ok("Cargo Ships\nGrain 12\nTimber 1\nSalt 7")


@pytest.mark.parametrize("degrees", [90, 270])
@pytest.mark.sweep
def test_a_label_across_the_page_is_read(engine, degrees):
    page = scan(column(LINES, 80), (580, 380))
    page.paste(label("Tonnes landed").crop((0, 0, 200, 50)).rotate(degrees, expand=True), (5, 150))
    assert engine.recognize(saved(page)) == Ok("\n".join([*LINES, "Tonnes landed"]))


def test_three_columns_under_a_running_head():
    pieces = [Piece("head", 50, 0, 90, 10), Piece("7", 300, 0, 10, 10)]
    pieces += [
        Piece(f"{x}.{y}", 50 + 110 * x, 50 + 12 * y, 100, 10) for y in range(3) for x in range(3)
    ]
    assert lines_of(pieces) == ["head 7", *(f"{x}.{y}" for x in range(3) for y in range(3))]


@pytest.mark.parametrize(
    ("size", "shade"), [((300, 400), 255), ((300, 400), 0), ((1, 1), 255), ((30_000, 2), 255)]
)
def test_a_blank_image_has_no_text(engine, size, shade):
    assert engine.recognize(saved(Image.new("L", size, shade))) == Ok("")


def ink(shade):
    image = Image.new("RGBA", label().size, (shade,) * 3)
    image.putalpha(ImageOps.invert(label()))
    return image


def mirrored_by_exif():
    """Mirrored too, since a mere turn would be put right without EXIF."""
    exif = Image.Exif()
    exif[0x0112] = 5
    return saved(label().transpose(Image.Transpose.TRANSPOSE), "JPEG", exif=exif)


def deep():
    return label().convert("I").point(lambda shade: shade * 200 + 4000).convert("I;16")


def bilevel():
    return scan([((24, 20), WORDS)], (680, 100), 48).convert("1", dither=Image.Dither.NONE)


FILES = {
    "jpeg": lambda: saved(label().convert("RGB"), "JPEG", progressive=True),
    "cmyk": lambda: saved(label().convert("CMYK"), "JPEG"),
    "exif": mirrored_by_exif,
    "bad exif": lambda: saved(label(), exif=b"Exif\0\0nonsense"),
    "tiff": lambda: saved(label(), "TIFF", compression="tiff_lzw"),
    "fax": lambda: saved(bilevel(), "TIFF", compression="group4"),
    "1-bit": lambda: saved(bilevel()),
    "16-bit": lambda: saved(deep()),
    "16-bit tiff": lambda: saved(deep(), "TIFF"),
    "dark on clear": lambda: saved(ink(0)),
    "pale on clear": lambda: saved(ink(255)),
    "palette": lambda: saved(ink(0).quantize()),
    "negative": lambda: saved(ImageOps.invert(label())),
    "bmp": lambda: saved(label(), "BMP"),
    "gif": lambda: saved(label(), "GIF"),
    "webp": lambda: saved(label(), "WEBP"),
    "pnm": lambda: saved(label(), "PPM"),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_kind_of_file(engine, kind):
    assert engine.recognize(FILES[kind]()) == Ok(WORDS)


def test_every_page_of_a_tiff_is_read(engine):
    file = saved(label(), "TIFF", save_all=True, append_images=[label("Second page")])
    assert engine.recognize(file) == Ok(f"{WORDS}\n\nSecond page")


# Bad input and limits


def many_pages():
    dot = Image.new("1", (1, 1))
    return saved(dot, "TIFF", save_all=True, append_images=[dot] * 50)


BAD_FILES = {
    "empty": (bytes, "invalid_argument", "Use a PNG"),
    "text": (lambda: b"Dear harbour master", "invalid_argument", "Use a PNG"),
    "other format": (lambda: saved(label(), "PCX"), "invalid_argument", "Use a PNG"),
    "cut png": (lambda: saved(label())[:900], "ocr_failed", "another copy"),
    "cut jpeg": (lambda: saved(label(), "JPEG")[:1500], "ocr_failed", "another copy"),
    "bomb": (lambda: png_claiming(9000, 9000), "resource_limit", "million pixels"),
    "larger bomb": (lambda: png_claiming(90_000, 90_000), "resource_limit", "million pixels"),
    "many pages": (many_pages, "resource_limit", "Split it"),
    "many bytes": (lambda: bytes(80 << 20), "resource_limit", "too large"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_gives_advice_and_the_next_call_works(engine, kind):
    make, code, advice = BAD_FILES[kind]
    assert advice in refusal(engine.recognize(make()), code)
    assert engine.recognize(saved(label())) == Ok(WORDS)


@pytest.mark.parametrize("side", [1200, 8900], ids=["in the network", "in the decoder"])
def test_memory_is_limited(limited, side):
    engine = limited(memory_mb=60)
    framed = ImageOps.expand(Image.new("1", (side, side)), 4, 1)  # a blank page needs no network
    error = refusal(engine.recognize(saved(framed)), "resource_limit")
    assert "more than 60 MB" in error
    assert engine.recognize(saved(label())) == Ok(WORDS)


def test_the_engine_has_a_deadline(limited, slow):
    assert "over 0.1 s" in refusal(limited(seconds=0.1).recognize(slow), "resource_limit")


def test_an_image_that_times_out_while_nobody_waits_is_not_called_damaged(limited, slow):
    with limited(seconds=0.1).begin(slow) as recognition:
        eventually(recognition.collect)
        with pytest.raises(UnwrapError, match=r"over 0\.1 s") as caught:
            recognition.finish()
    assert caught.value.code == "resource_limit"


def test_the_deadline_of_the_run_stops_the_worker(engine, server, slow):
    spares = eventually(lambda: workers_of(server))
    with running(RunContext(Deadline(at=time.monotonic() + 0.2))):
        assert "time is up" in refusal(engine.recognize(slow), "resource_limit")
    eventually(lambda: not all(map(is_running, spares)))


def test_cancelling_stops_the_worker(engine, slow):
    with running(RunContext()) as context:
        threading.Timer(0.2, context.deadline.cancel).start()
        assert "time is up" in refusal(engine.recognize(slow), "resource_limit")
    assert engine.recognize(saved(label())) == Ok(WORDS)


def test_a_crash_is_an_err(engine, server, slow, monkeypatch):
    def send_and_crash(channel, frame):
        send(channel, frame)
        if frame.endswith(slow):
            kill(*workers_of(server), how=signal.SIGSEGV)

    send = Channel.send_frame
    monkeypatch.setattr(Channel, "send_frame", send_and_crash)
    assert "signal 11" in refusal(engine.recognize(slow), "ocr_failed")
    assert engine.recognize(saved(label())) == Ok(WORDS)


def forge(answer, monkeypatch):
    """Replace a worker's refusal of a file that is no image."""
    receive = Channel.receive

    def forged(*arguments):
        real = receive(*arguments)
        return answer if isinstance(real, Err) else real

    monkeypatch.setattr(Channel, "receive", forged)


@pytest.mark.parametrize("answer", ["text", Ok(7), Err("Forged.", "permission_denied")])
def test_the_answer_of_a_worker_is_not_trusted(engine, answer, monkeypatch):
    forge(answer, monkeypatch)
    assert "senseless" in refusal(engine.recognize(b""), "ocr_failed")


def test_the_error_of_a_worker_is_cut_short(engine, monkeypatch):
    forge(Err("x" * 9999, "ocr_failed"), monkeypatch)
    assert len(refusal(engine.recognize(b""), "ocr_failed")) == 500


# Processes


def test_workers_are_confined_and_their_server_has_one_thread(server):
    def filters(pid):
        return tuple(value for name, value in status(pid).items() if name.startswith("Seccomp"))

    assert status(server)["Threads"] == "1"
    eventually(lambda: set(map(filters, workers_of(server))) - {(), filters(server)})


def test_telemetry_is_off_before_onnxruntime_loads():
    source = """
import os, sys
class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.meta_path.insert(0, Watcher())
import capsand.capabilities.ocr.worker.reader
"""
    assert python(source, env={}).stderr == "1\n"


def test_a_broken_install_is_logged_and_shows_no_path(engine, tmp_path, caplog):
    answer = ConfinedOcr((str(tmp_path / "lost.onnx"),) * 2).recognize(b"")
    assert "pip install" in refusal(answer, "ocr_unavailable")
    assert "lost.onnx" in caplog.text


@pytest.mark.parametrize(
    ("damage", "is_missing"),
    [
        ("pass", False),
        ("sys.modules['onnxruntime'] = None", True),
        ("sys.path.insert(0, sys.argv[1])", True),  # a rapidocr without the models
    ],
)
def test_there_is_no_engine_without_all_of_the_extra(engine, tmp_path, damage, is_missing):
    (tmp_path / "rapidocr").mkdir()
    (tmp_path / "rapidocr" / "__init__.py").touch()
    source = f"""
import sys
from capsand.capabilities.ocr.engine import default_engine
{damage}
print(default_engine("kernel") is None)
"""
    assert python(source, tmp_path).stdout == f"{is_missing}\n"


READ = """
import pathlib, subprocess, sys
from capsand.capabilities.ocr.engine import default_engine
start, subprocess.Popen = subprocess.Popen, None
engine = default_engine(sys.argv[1])
subprocess.Popen = start
print({engine.recognize(path.read_bytes()) for path in pathlib.Path(sys.argv[2]).iterdir()})
print({"numpy", "onnxruntime", "PIL", "rapidocr"} & sys.modules.keys())
"""


@pytest.mark.sweep
def test_process_isolation_starts_on_first_use_and_loads_nothing_in_the_host(engine, tmp_path):
    (tmp_path / "scan").write_bytes(saved(label()))
    assert python(READ, "process", tmp_path).stdout == f"{{Ok('{WORDS}')}}\nset()\n"


@pytest.mark.sweep
def test_every_kind_of_file_without_landlock(engine, tmp_path):
    for kind, make in FILES.items():
        (tmp_path / kind).write_bytes(make())
    result = on_a_kernel_without("landlock", sys.executable, "-c", READ, "kernel", tmp_path)
    assert result.stdout == f"{{Ok('{WORDS}')}}\nset()\n", result.stderr


WHEREVER_MEMORY_ENDS = """
import io, os
from PIL import Image
from capsand.capabilities.ocr.worker import decoding
from capsand.sandbox.server import rlimits
from capsand.sandbox.results import UnwrapError

Image.new("L", (1 << 20, 1)).save(file := io.BytesIO(), "PNG")  # the decoder keeps whole rows
size, endings = rlimits.address_space_in_use(), set()
for room in range(0, 12 << 20, 1 << 18):
    if not os.fork():
        try:
            rlimits.cap_address_space(size + room)
            os._exit(0 * len(list(decoding.pages(file.getvalue()))))
        except (MemoryError, UnwrapError) as error:
            os._exit(1 if isinstance(error, MemoryError) else 2)
    endings.add(["read", "memory", "damaged"][os.waitstatus_to_exitcode(os.wait()[1])])
print(*sorted(endings))
"""


def test_a_decoder_that_runs_out_of_memory_does_not_blame_the_image():
    result = python(WHEREVER_MEMORY_ENDS, env=os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"})
    assert result.stdout == "memory read\n", result.stderr
