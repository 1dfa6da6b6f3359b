"""A PDF holds right-to-left text in the order in which it is seen. This gives it as it is read."""

import re

_RIGHT = "\u0590-\u065f\u066d-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
IS_RIGHT_TO_LEFT = re.compile(f"[{_RIGHT}]")

_LETTER = rf"[^\W\d_{_RIGHT}]"
_NUMBER = r"[$€£₪#]?\d+(?:[.,:/\u066b\u066c-]\d+)*[%°]?"
_LEFT_LETTER = re.compile(_LETTER)
_LEFT_RUN = re.compile(rf"\d*{_LETTER}(?:[^{_RIGHT}]*(?:{_LETTER}|\d))?|{_NUMBER}")
_RIGHT_RUN = re.compile(rf"[{_RIGHT}](?:(?:(?!{_LETTER}).)*[{_RIGHT}])?")
_BRACKET = re.compile(r"[()\[\]{}«»]")
_PAIRS = {bracket: pair for pair in ("()", "[]", "{}", "«»") for bracket in pair}


def lean(text: str) -> int:
    """Return a number above 0 if the text is mostly right-to-left."""
    right = len(IS_RIGHT_TO_LEFT.findall(text))
    return right and right - len(_LEFT_LETTER.findall(text))


def as_read(seen: str, page_leans_right: bool) -> str:
    """Return one line in reading order, given its characters from left to right."""
    if not IS_RIGHT_TO_LEFT.search(seen):
        return seen
    ends_on_the_right = _LEFT_LETTER.match(seen) and seen[-1] in ".!?"
    if (page_leans_right or lean(seen) > 0) and not ends_on_the_right:
        return _with_facing_brackets(_from_the_right(seen))
    return _RIGHT_RUN.sub(lambda run: _from_the_right(run[0]), seen)


def _from_the_right(seen: str) -> str:
    return _LEFT_RUN.sub(lambda run: run[0][::-1], seen)[::-1]


def _with_facing_brackets(line: str) -> str:
    """Turn each bracket to face its contents. Writers and PDFium may each have mirrored it."""
    is_open: set[str] = set()

    def facing(found: re.Match[str]) -> str:
        pair = _PAIRS[found[0]]
        before, after = f" {line}"[found.start()], f"{line} "[found.end()]
        closes = pair in is_open or (not before.isspace() and not after.isalnum())
        (is_open.discard if closes else is_open.add)(pair)
        return pair[closes]

    return _BRACKET.sub(facing, line)


def as_seen(read: str) -> str:
    """Return the reverse of `as_read`, for text held in reading order, such as a field's value."""
    if not IS_RIGHT_TO_LEFT.search(read):
        return read
    return _from_the_right(read) if lean(read) > 0 else as_read(read, False)
