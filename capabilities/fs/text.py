"""Decodes a file's bytes. No encoding is guessed, because detectors misread short files."""

import encodings
import encodings.aliases

from ...sandbox.byte_order import codec_and_mark
from ..core.refusals import refuse

_SAMPLE_BYTES = 1 << 14
_MOST_OFFERED = 3
# Only these encodings are accepted. Python caches every name that it is asked for, which a script
# could use to fill memory, and some other codecs take quadratic time.
_KNOWN = {*encodings.aliases.aliases, *encodings.aliases.aliases.values()}
_KNOWN |= {"utf_8_sig", "koi8_u", "cp874"}


def decode_text(data: bytes, path: str, encoding: str | None) -> str:
    """Decode with universal newlines. The default is UTF-8, or what a byte order mark says."""
    codec, mark = codec_and_mark(data[:4]) if encoding is None else (_codec(encoding), b"")
    try:
        text = str(memoryview(data)[len(mark) :], codec)
    except LookupError:
        refuse("invalid_argument", f"{codec} is not a text encoding.")
    except UnicodeError as error:
        start = max(getattr(error, "start", 0) - _SAMPLE_BYTES // 4, 0) & ~3
        advice = advice_on_encoding(data[start : start + _SAMPLE_BYTES])
        refuse("encoding", f"{path} is not {encoding or codec.upper()}. {advice}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def advice_on_encoding(sample: bytes) -> str:
    import chardet  # most applications never need it

    guesses = chardet.detect_all(sample[:_SAMPLE_BYTES], ignore_threshold=True, compat_names=False)
    names = [name for guess in guesses if (name := guess["encoding"])][:_MOST_OFFERED]
    if not names:
        return "It may be no text at all: read its bytes, or name its encoding."
    listed = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f'It may be {listed}: pass encoding="{names[0]}", and check that the text reads right.'


def _codec(encoding: str) -> str:
    name = encodings.normalize_encoding(encoding[:40].lower().encode("ascii", "replace"))
    if name not in _KNOWN:
        refuse("invalid_argument", f"Unknown encoding {encoding[:40]!r}. Try 'utf-8' or 'cp1252'.")
    return name
