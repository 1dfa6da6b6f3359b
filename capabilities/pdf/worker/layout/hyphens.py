"""A hyphen at a line's end is kept unless there is evidence that it only breaks a word.

The page's own words are the best evidence. After them comes pyspellchecker's list of English words.
"""

import bisect
import functools
import gzip
import pkgutil
import re
from collections.abc import Container

# A compound with one of these is also written solid, but mostly breaks at a hyphen of its own.
_PREFIX = re.compile("all|cross|full|half|high|long|low|non|self|short|third|well")
# These mean something else without the hyphen, so the word list is no evidence that it is soft.
_HOMOGRAPH = re.compile(
    "(re-(sign|cover|creat|form|leas|sent|sort|count|collect|mark|press|serv|solv|treat)"
    "|un-ioniz|un-ionis|co-op)(e|e?s|ed|ing)?|re-creation"
)
_CONJUNCTIONS = ("and", "or", "to", "und", "oder")  # as in "short- and long-term"
_LEAST_WORD = 4  # letters; many shorter syllables are words by chance


def is_soft(start: str, line: str, vocabulary: Container[str]) -> bool:
    """Return whether `start` and the first word of the next line are one word with no hyphen.

    `vocabulary` has the page's words, in lower case.
    """
    start, rest = start.lower(), re.split(r"[^\w-]", line, maxsplit=1)[0].lower()
    if start + rest in vocabulary:
        return True
    is_compound = "-" in start + rest or f"{start}-{rest}" in vocabulary
    if is_compound or _PREFIX.fullmatch(start) or rest in _CONJUNCTIONS or not start.isalpha():
        return False
    if _is_english(start + rest):
        return not _HOMOGRAPH.fullmatch(f"{start}-{rest}")
    # What is left is a rare word or another language's. It is broken if a half of it is no word.
    if not _is_english(rest):
        return True
    return not (_is_english(start) or (len(rest) >= _LEAST_WORD and "the" in vocabulary))


@functools.cache
def english_words() -> bytes:
    """Return the list as JSON with one word to a line, in order.

    It is searched as it is, because parsing it would slow the fork server's start.
    """
    return gzip.decompress(pkgutil.get_data("spellchecker", "resources/en.json.gz") or b"")


def _is_english(word: str) -> bool:
    listed, wanted = english_words(), word.encode("utf-8", "replace")

    def word_after(offset: int) -> bytes:
        start = listed.index(b'\n"', offset) + 2
        return listed[start : listed.index(b'"', start)]

    offsets = range(listed.rindex(b'\n"'))
    return word_after(bisect.bisect_left(offsets, wanted, key=word_after)) == wanted
