"""`run_task` and `run_command`, which answer with `Outcome.text()`.

Over MCP the answer also has the outcome as JSON and the run's PNGs, cut to fit clients' limits.
"""

from typing import Any

import attrs

from ....capabilities.core.png import size_of_png
from ....capabilities.image.shrinking import fitted
from ....sandbox.results import Err, Ok
from ...outcome import Outcome, with_value_cut
from ...runs.excerpts import least_length
from ...runs.transcript import printable, shortened
from ..access import Access
from ..answers import MAX_PAYLOAD_BYTES, Answer, as_json, fail, room_for_pictures, size_of

_MOST_IMAGES = 8
_LARGEST_PNG_FILE = 32 << 20
_MOST_CALLS, _MOST_FILES = 50, 100
_DEEPEST = 40  # clients' JSON parsers have limits of their own
_LONGEST_PART = 20_000
_LARGEST_VALUE = MAX_PAYLOAD_BYTES // 2
_CUT = "The outcome is too large, so its longest parts are cut."
_NO_DISPLAYS = "The displays are too large, and are left out."


def run_task(access: Access, code: str, session: str | None = None) -> Answer:
    """Run a script.

    Args:
        code: The Python script.
        session: Any name. Calls with the same one share variables and open files, as the cells
            of a notebook do. Without it, each call starts clean.
    """
    return _answer(access, access.scripts.run(code, session))


def run_command(access: Access, command: str, session: str | None = None) -> Answer:
    """Run a bash command in the data directory. /tmp is scratch space, and there is no network.

    Args:
        command: One or more lines for bash.
        session: Any name, as for run_task. Calls with the same one share /tmp, and the processes
            that were left running. Without it, each call starts clean.
    """
    if "\0" in command or printable(command) != command:
        fail("invalid_argument", "The command has a NUL or half of a character.", "Leave it out.")
    return _answer(access, access.scripts.run(command, session, is_command=True))


def _answer(access: Access, outcome: Outcome) -> Answer:
    text = outcome.text()
    if not access.over_mcp:  # a framework's function returns only the text
        return Answer(text, {})
    data = _structured(outcome)
    pngs, reasons = _pngs(access, outcome)
    room = room_for_pictures(text, data) if pngs else 0
    pictures = fitted(pngs, room, access.terms.pool.isolation)
    if reasons := reasons + [each.error for each in pictures if isinstance(each, Err)]:
        text += f"\nImages not attached: {len(reasons)}. {' '.join(dict.fromkeys(reasons))}"
    return Answer(text, data, [each.value for each in pictures if isinstance(each, Ok)])


def _pngs(access: Access, outcome: Outcome) -> tuple[list[bytes], list[str]]:
    """Return the PNGs that the script showed or wrote, and a reason for each that is left out."""
    pngs: list[bytes] = []
    reasons = []
    sources: list[bytes | str] = [*outcome.images]
    sources += [path for path in outcome.files if path.lower().endswith(".png")]
    for png in sources:
        if isinstance(png, str):
            length = _LARGEST_PNG_FILE + 1 if len(pngs) < _MOST_IMAGES else 64
            png = access.fs.readBytes(png, 0, length).unwrapOr(b"")
        if png in pngs or not size_of_png(png):
            continue
        if len(pngs) == _MOST_IMAGES or len(png) > _LARGEST_PNG_FILE:
            reasons.append(
                f"An answer may have {_MOST_IMAGES}, of {_LARGEST_PNG_FILE >> 20} MiB each."
            )
        else:
            pngs.append(png)
    return pngs, reasons


def _structured(outcome: Outcome) -> dict[str, Any]:
    """Return `outcome.to_dict()`, cut to fit, with each image's size in place of its bytes."""
    displays = [
        {kind: _sides(form) if isinstance(form, bytes) else form for kind, form in forms.items()}
        for forms in outcome.displays
    ]
    data = _with_small_value(attrs.evolve(outcome, images=[], displays=[]))
    data["images"] = [_sides(png) for png in outcome.images]
    if size_of(data) > MAX_PAYLOAD_BYTES:
        data["stderr"] = shortened(data["stderr"], _LONGEST_PART)
        data["truncated"] |= len(data["stdout"]) > _LONGEST_PART
        data["stdout"] = shortened(data["stdout"], _LONGEST_PART)
        data["calls"], data["files"] = data["calls"][:_MOST_CALLS], data["files"][:_MOST_FILES]
        while size_of(data) > MAX_PAYLOAD_BYTES - len(_CUT) - 3:
            data = _halved(data)
        data["warnings"].append(_CUT)
    if displays:  # these have the lowest priority, since other fields hold their text
        room = MAX_PAYLOAD_BYTES - size_of(data)
        if not _is_deeper(displays, _DEEPEST) and size_of(displays) <= room:
            data["displays"] = displays
        elif len(_NO_DISPLAYS) + 4 <= room:
            data["warnings"].append(_NO_DISPLAYS)
    return data


def _with_small_value(outcome: Outcome) -> dict[str, Any]:
    """Return `outcome.to_dict()`, with an excerpt in place of a value that is too large or deep."""
    if least_length(outcome.value, _LARGEST_VALUE) <= _LARGEST_VALUE:
        data = outcome.to_dict()
        if not _is_deeper(data["value"], _DEEPEST) and size_of(data["value"]) <= _LARGEST_VALUE:
            return data
    return with_value_cut(outcome).to_dict()


def _sides(png: bytes) -> dict[str, int]:
    width, height = size_of_png(png) or (0, 0)
    return {"width": width, "height": height}


def _halved(part: dict[str, Any]) -> dict[str, Any]:
    """Cut the largest field to its first half. If that is `error`, halve a field inside it."""
    key = max(part, key=lambda key: size_of(part[key]))
    field = part[key]
    if key == "error":
        return part | {key: _halved(field)}
    if key == "value" and not isinstance(field, str):  # half a list would look complete
        return part | {key: shortened(as_json(field), _LONGEST_PART)}
    return part | {key: field[: len(field) // 2]}


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, (list, dict)):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(item, levels - 1) for item in items)
