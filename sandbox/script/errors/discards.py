"""Warns when a script discards an Err, so that a failed `fs.writeText(...)` is not missed.

When a call returns an Err, the script's next bytecode instruction shows whether the result is
discarded. Calls that succeed pay nothing for this.
"""

import opcode
import sys
from types import FrameType

from ...results import Err
from ..host_client import host
from ..source import is_script


def warn_if_discarded(result: Err, frame: FrameType | None) -> None:
    """Warn if `frame`, which is waiting for `result`, is about to discard it."""
    while frame and is_script(frame.f_code.co_filename):
        following = frame.f_code.co_code[frame.f_lasti + 2 : frame.f_lasti + 40 : 2]
        names = (opcode.opname[code] for code in following)
        instruction = next((name for name in names if name != "CACHE"), None)
        if instruction == "POP_TOP":
            host.warn(f"line {frame.f_lineno}: an Err was ignored: {result.error}")
        frame = frame.f_back if instruction == "RETURN_VALUE" else None


def watch_the_scripts_own() -> None:
    """Also warn of an Err that the script made itself, and then threw away."""
    construct = Err.__init__

    def __init__(self: Err, error: str, code: str = "error") -> None:
        construct(self, error, code)
        warn_if_discarded(self, sys._getframe().f_back)

    __init__.__qualname__ = construct.__qualname__
    setattr(Err, "__init__", __init__)  # noqa: B010
