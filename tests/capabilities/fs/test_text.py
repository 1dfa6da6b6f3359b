"""Text is UTF-8 unless a byte order mark or the script says otherwise. Nothing is guessed."""

import pytest
from helpers import failure_of, python, value_of, warnings_of

from capsand.runtime import SandboxRuntime

TEXT = "Café “déjà” – 5 €\nsecond line\n"
READS = "fs.readText('a').unwrap(), open('a').read(), Path('a').read_text(), ''.join(open('a'))"
LEGACY = [
    ("Поставка зерна выросла, а склад в порту уже заполнен.\n", "cp1251"),
    ("港の倉庫はすでに満杯で、穀物の出荷が増えています。\n", "cp932"),
    ("Łódź i Gdańsk zwiększyły przeładunek zbóż.\n", "cp1250"),
    ("Η αποθήκη του λιμανιού είναι ήδη γεμάτη.\n", "cp1253"),
    ("המחסן בנמל כבר מלא.\n", "cp1255"),
    ("港口的倉庫已經滿了。\n", "big5"),
    ("café\n", "cp1252"),
]


@pytest.fixture
def runtime(data, isolation):
    with SandboxRuntime(data, isolation=isolation) as runtime:
        yield runtime


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), *(("\ufeff", f"utf-{n}") for n in ["8", "16-le", "16-be", "32-le", "32-be"])],
)
def test_marked_text_is_read_and_extended_in_its_encoding(mark, encoding, line_end, runtime, data):
    saved = (mark + TEXT.replace("\n", line_end)).encode(encoding)
    (data / "a").write_bytes(saved)
    outcome = runtime.run(f"from pathlib import Path\n[{READS}]")
    assert (outcome.value, warnings_of(outcome)) == ([TEXT] * 4, [])
    value_of(runtime, "with open('a', 'a') as file: file.write('é')")
    assert (data / "a").read_bytes() == saved + "é".encode(encoding)
    value_of(runtime, "with open('a', 'r+') as f: f.read(); f.seek(0); f.write('ü'); f.truncate()")
    assert (data / "a").read_bytes() == (mark + "ü").encode(encoding)


def test_a_named_encoding_is_used_as_cpython_uses_it(runtime, data):
    (data / "a").write_bytes("a".encode("utf-8-sig"))
    source = "[(open('a', encoding=e).read(), fs.readText('a', e).unwrap()) for e in encodings]"
    found = value_of(runtime, source, encodings=["utf-8", "utf-8-sig", "latin-1"])
    assert found == [(text, text) for text in ("\ufeffa", "a", "ï»¿a")]


@pytest.mark.parametrize(("text", "encoding"), LEGACY, ids=[name for _, name in LEGACY])
def test_a_legacy_encoding_must_be_named(text, encoding, runtime, data):
    (data / "a").write_bytes(text.encode(encoding))
    source = """
try:
    text = open("a").read()
except UnicodeDecodeError:
    text = open("a", encoding=encoding).read()
text, fs.readText("a").code, fs.readText("a", encoding).unwrap()
"""
    assert value_of(runtime, source, encoding=encoding) == (text, "encoding", text)


@pytest.mark.parametrize("read", ["open('a').read()", "fs.readText('a')"])
@pytest.mark.parametrize(("text", "encoding"), LEGACY[:2], ids=["cp1251", "cp932"])
def test_the_error_offers_the_likeliest_encodings(text, encoding, read, runtime, data):
    (data / "a").write_bytes(b"1,2024-01-02,3.50\n" * 100_000 + text.encode(encoding) * 20)
    offered = failure_of(runtime, read).message.partition('pass encoding="')[2].partition('"')[0]
    assert text.encode(encoding).decode(offered) == text


def test_damaged_utf8_is_an_error_unless_errors_is_given(runtime, data):
    (data / "a").write_bytes("Größe: 5 €\n".encode() + b"\xff\nend")
    assert failure_of(runtime, "open('a').read()").message.startswith("UnicodeDecodeError")
    assert value_of(runtime, "open('a', errors='ignore').read()") == "Größe: 5 €\n\nend"


def test_the_detector_is_loaded_only_for_an_error():
    source = r"""
import contextlib, sys
from capsand.capabilities.fs.text import decode_text
for content in b"caf\xc3\xa9", b"\xff\xfea\0", b"caf\xe9":
    with contextlib.suppress(Exception):
        decode_text(content, "a", None)
    print("chardet" in sys.modules)
"""
    assert python(source).stdout.split() == ["False", "False", "True"]
