"""Removes from messages the host paths at which Python and the packages are installed."""

import re
from collections.abc import Iterable

_OF_A_MODULE = re.compile(r"""(?<=') (\(/[^\n]*\.(py|so)\)|from '/[^'\n]*'(?=>))""")
_folders: list[str] = []


def know(folders: Iterable[str]) -> None:
    _folders[:] = sorted({folder + "/" for folder in folders if folder != "/"}, key=len)[::-1]


def hidden(text: str) -> str:
    text = _OF_A_MODULE.sub("", text)
    for folder in _folders:
        text = text.replace(folder, "")
    return text
