"""What a script has displayed, checked and kept within a size."""

import json

from ...capabilities.core.output import Output
from ...sandbox.protocol import messages, wire
from ..outcome import as_json
from ..runs.transcript import Transcript, printable

_MOST_DISPLAYS = 1000  # beside those that have a picture, which `stdout.image` counts
_PLAIN, _JSON = "text/plain", "application/json"


class Displays:
    def __init__(self, output: Output, output_chars: int) -> None:
        self._output = output
        self._output_chars = output_chars
        self._room = messages.MOST_DISPLAYED_CHARS
        self._count = 0

    def add(self, message: messages.Displayed) -> None:
        forms, shown = message.forms, self._output.displays
        if not all(k in messages.DISPLAYED_AS_TEXT and type(forms[k]) is str for k in forms):
            raise wire.Malformed("a senseless display")
        if message.is_of_last_image and shown and list(shown[-1]) == ["image/png"]:
            shown[-1] = self._kept(forms) | shown[-1]
        elif self._count >= _MOST_DISPLAYS:
            self._output.warn(f"Only the first {_MOST_DISPLAYS} displays were kept.")
        else:
            self._count += 1
            if kept := self._kept(forms):
                self._output.display(kept)

    def _kept(self, forms: dict[str, str]) -> dict[str, object]:
        """Markup that is cut would be broken, so only the plain form is cut, and others dropped."""
        kept: dict[str, object] = {}
        for kind in filter(forms.__contains__, messages.DISPLAYED_AS_TEXT):
            text = self._cut(forms[kind]) if kind == _PLAIN else printable(forms[kind])
            if len(text) > self._room:
                most = f"a run may display {messages.MOST_DISPLAYED_CHARS:,} characters"
                self._output.warn(f"A display's {kind} was left out: {most}. Show less.")
                continue
            self._room -= len(text)
            try:
                kept[kind] = _parsed(text) if kind == _JSON else text
            except (ValueError, RecursionError, wire.TooLarge):
                self._output.warn(f"A display's {kind} was left out: it is too deep, or not JSON.")
        return kept

    def _cut(self, text: str) -> str:
        transcript = Transcript(self._output_chars)
        transcript.write(text)
        return transcript.finish()


def _parsed(text: str) -> object:
    value = json.loads(text)
    wire.encode(value)  # it keeps to the depth and the size of any value
    return as_json(value)
