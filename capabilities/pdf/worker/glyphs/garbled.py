"""A text layer whose fonts have maps, but wrong ones: its words can't be of any language."""

import re

_ARABIC = "\u0621-\u063a\u0641-\u064a"
_PICTURES = "\u2460-\u24ff\u2600-\u27bf"
_ACCENTED = "\xc0-\xd6\xd8-\xf6\xf8-\xff"
_HAS_ARABIC = re.compile(f"[{_ARABIC}]")
_ODD = re.compile(f"[{_PICTURES}{_ACCENTED}]")
# Arabic writes no letter three times over. The stroke that stretches a word was mapped to one.
_TRIPLED = re.compile(f"([{_ARABIC}])\\1\\1+")
# Latin read as dingbats; Cyrillic, Greek or Hebrew read as Latin-1.
_ODD_WORD = re.compile(f"[{_PICTURES}]{{4,}}|[{_ACCENTED}]{{4,}}")
_LEAST_ODD_LETTERS = 12
_LEAST_WORDS = 5


def may_be_garbled(alphabet: str) -> bool:
    return bool(_HAS_ARABIC.search(alphabet)) or len(_ODD.findall(alphabet)) >= _LEAST_ODD_LETTERS


def is_garbled(text: str) -> bool:
    tripled = len(_TRIPLED.findall(text))
    if tripled >= _LEAST_WORDS and 200 * tripled > len(_HAS_ARABIC.findall(text)):
        return True
    words = [word for word in _ODD_WORD.findall(text) if len(set(word)) > 3]
    return len(words) >= _LEAST_WORDS and 10 * sum(map(len, words)) > len(text)
