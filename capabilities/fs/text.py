"""From a file's bytes to its text. A guess that could garble it is named in a warning."""

import encodings
import encodings.aliases
from typing import NoReturn

from ...sandbox.text_sample import MARKS, MOST_SAMPLE_BYTES, sample_to_judge
from ..core.budget import current_budget
from ..core.refusals import refuse

# With more candidates, such as cp1250 or Big5, short Western files are misread.
_GUESSES = {
    **{codec: codec.upper() for codec in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")},
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
    "cp1254": "Windows-1254",
    "cp932": "Shift JIS (cp932)",
    "gb18030": "GB18030",
    "cp949": "Korean (cp949)",
}
# Candidates only so as not to be taken for others. UTF-8 is sampled if cut short or in disguise.
_REFUSED = ("utf-8", "iso2022_jp_2", "iso2022_kr")
# Python remembers every name that it is asked for, and some of its codecs take quadratic time.
_KNOWN = {*encodings.aliases.aliases, *encodings.aliases.aliases.values()}
_KNOWN |= {"utf_8_sig", "koi8_u", "cp874"}


def decode_text(data: bytes, path: str, encoding: str | None) -> str:
    if encoding is None:
        sample = sample_to_judge(lambda start, size: data[start : start + size])
        chosen, skipped = ("utf-8", 0) if sample is None else judge(sample, path)
    else:
        chosen, skipped = _codec(encoding), 0
    try:
        text = str(memoryview(data)[skipped:], chosen)
    except LookupError:
        refuse("invalid_argument", f"{chosen} is not a text encoding.")
    except UnicodeError:
        _refuse_text(f"{path} is not valid {encoding or chosen}")
    text = text if encoding is None else text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def judge(sample: bytes, path: str) -> tuple[str, int]:
    """The codec, and the length of the byte order mark, for a file that is not plain UTF-8."""
    for mark, codec in MARKS.items():
        if sample.startswith(mark):
            return codec, len(mark)
    import chardet  # most applications never need it

    current_budget().check_time()
    guess = chardet.detect(
        sample[:MOST_SAMPLE_BYTES],
        include_encodings=(*_GUESSES, *_REFUSED),
        no_match_encoding=None,
        compat_names=False,
        prefer_superset=False,
    )["encoding"]
    if guess is None or guess not in _GUESSES:
        _refuse_text(f"Can't tell the encoding of {path}")
    # For UTF-16 too: without a mark, a short text's byte order can be misjudged.
    advice = "If it looks wrong, name its encoding with the encoding argument."
    current_budget().warn(f"{path} is not UTF-8, and was read as {_GUESSES[guess]}. {advice}")
    return guess, 0


def _refuse_text(problem: str) -> NoReturn:
    advice = 'Name it with the encoding argument, as in encoding="cp1251", or read the bytes.'
    refuse("encoding", f"{problem}. {advice}")


def _codec(encoding: str) -> str:
    name = encodings.normalize_encoding(encoding[:40].lower().encode("ascii", "replace"))
    if name not in _KNOWN:
        refuse("invalid_argument", f"Unknown encoding {encoding[:40]!r}. Try 'utf-8' or 'cp1252'.")
    return name
