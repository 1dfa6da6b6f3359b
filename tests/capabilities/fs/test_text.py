import pytest
from helpers import python

from capsand.capabilities.fs.text import judge
from capsand.sandbox.text_sample import MOST_SAMPLE_BYTES, sample_to_judge

RUSSIAN = "Поставка зерна выросла, а склад в порту уже заполнен.\n"
JAPANESE = "港の倉庫はすでに満杯で、穀物の出荷が増えています。\n"
GUESSED = [
    (RUSSIAN, "cp1251", "Windows-1251"),
    ("Привет, мир", "cp1251", "Windows-1251"),
    ("Limandaki depo doldu, tahıl satışı geçen yıla göre arttı.\n", "cp1254", "Windows-1254"),
    (JAPANESE, "cp932", "Shift JIS"),
    ("名前,年齢\n田中,30", "cp932", "Shift JIS"),
    ("港口的仓库已经满了，今年的粮食出口继续增长。\n", "gbk", "GB18030"),
    ("항구의 창고가 이미 가득 찼고 곡물 수출이 늘었습니다.\n", "cp949", "cp949"),
    ("Die Größe des Lagers genügt für dieses Jahr.\n", "cp1252", "Windows-1252"),
]
WESTERN = [
    *("café", "café\n", "à\n", "£5\n", "5 €", "20°C\n", "a\xa0b\n", "»%s«", "name\nJosé\n"),
    *("Il file è vuoto\n", "Alinhado à direita", "SECÇÃO,", "\x1b[31mcafé\x1b[0m\n", "café\n\x1a"),
]


def read(runtime, data, content):
    (data / "a").write_bytes(content)
    outcome = runtime.run("r = fs.readText('a')\nr.unwrap() if r else r.code")
    return outcome.value, outcome.warnings


def sample_of(content, reads=None):
    def piece(start, size):
        if reads is not None:
            reads.append(size)
        return content[start : start + size]

    return sample_to_judge(piece)


@pytest.mark.parametrize("rows_before", [0, 30, 100_000])
@pytest.mark.parametrize(("text", "encoding", "name"), GUESSED)
def test_a_guess_is_right_and_is_named(text, encoding, name, rows_before, runtime, data):
    text = "1,2024-01-02,3.50\n" * rows_before + text
    value, [warning] = read(runtime, data, text.encode(encoding))
    assert value == text
    assert name in warning


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["plain text", RUSSIAN, JAPANESE, "name,Größe\n" * 9999], ids=len)
def test_wide_text_without_a_mark_is_read_and_named(text, encoding, runtime, data):
    value, [warning] = read(runtime, data, text.encode(encoding))
    assert value == text
    assert encoding.upper() in warning


@pytest.mark.parametrize("text", WESTERN)
def test_a_short_western_file_is_read_as_western(text, runtime, data):
    value, [warning] = read(runtime, data, text.encode("cp1252"))
    assert value == text
    assert "Windows-1252" in warning


@pytest.mark.parametrize("shift", ["", " "])
def test_a_sample_may_end_inside_a_character(shift, runtime, data):
    text = shift + JAPANESE.strip() * 2000
    assert read(runtime, data, text.encode("cp932"))[0] == text


@pytest.mark.parametrize(
    "text", ["", "a\0bc\0def\0ghijk\0", "8=FIX\x019=12\x01", "\x1b[1mé\x1b[0m"]
)
def test_utf8_with_control_characters_is_utf8(text, runtime, data):
    value, warnings = read(runtime, data, text.encode())
    assert (value, len(warnings)) == (text, 0)


@pytest.mark.parametrize(
    "content",
    [
        "ab".encode("utf-16-le"),
        ("1,2,3\n" * 300 + JAPANESE).encode("iso2022_jp"),
        RUSSIAN.encode() + b"\xff" + RUSSIAN.encode(),
        RUSSIAN.encode()[:22],
        b"\xef\xbb\xbfcaf\xe9",
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        bytes(range(256)) * 9,
    ],
    ids=len,
)
def test_what_fits_no_candidate_is_refused(content, runtime, data):
    assert read(runtime, data, content)[0] == "encoding"


@pytest.mark.parametrize(
    "content", ["Łódź;Gdańsk".encode("cp1250"), "倉庫已經滿了".encode("big5"), b"caf\xc3\xa9 \xff!"]
)
def test_nothing_is_misread_in_silence(content, runtime, data):
    value, warnings = read(runtime, data, content)
    assert value == "encoding" or "was read as" in warnings[0]


@pytest.mark.parametrize("content", [b"small", "é".encode(), RUSSIAN.encode() * 99_999], ids=len)
def test_utf8_is_known_after_one_read(content):
    reads = []
    assert (sample_of(content, reads), len(reads)) == (None, 1)


@pytest.mark.parametrize("before", range((1 << 16) - 4, (1 << 16) + 1))
def test_a_character_may_lie_across_two_reads(before):
    start = b"x" * before
    assert sample_of(start + "😀".encode()) is None
    assert b"\xf0\x9f\x98" in sample_of(start + "😀".encode()[:3])


def test_samples_and_reads_are_bounded():
    reads = []
    sample = sample_of(b"start" + b"x" * (9 << 20) + RUSSIAN.encode("cp1251") * 99_999, reads)
    assert sample.startswith(b"start")
    assert len(sample) == MOST_SAMPLE_BYTES
    assert max(reads) <= 1 << 16


def test_no_more_of_a_long_sample_is_judged():
    sample = (RUSSIAN.encode("cp1251") * 999)[:MOST_SAMPLE_BYTES]
    assert judge(sample + b"\0" * 99_999, "a") == ("cp1251", 0)


def test_the_detector_is_loaded_only_for_a_guess():
    source = r"""
import sys
from capsand.capabilities.fs.text import decode_text
for content in b"caf\xc3\xa9", b"\xff\xfea\0", b"caf\xe9":
    decode_text(content, "a", None)
    print("chardet" in sys.modules)
"""
    assert python(source).stdout.split() == ["False", "False", "True"]
