"""Validates what a script displays, sanitizes its HTML and SVG, and keeps it within a size."""

import json
import re
from typing import TYPE_CHECKING

from ...sandbox.host.launcher import ConfinementError
from ...sandbox.protocol import messages, wire
from ...sandbox.results import UnwrapError
from ..outcome import as_json
from ..runs.job import Job
from ..runs.transcript import Transcript, printable

if TYPE_CHECKING:
    from ...capabilities.markup.cleaner import Cleaner

_MOST_DISPLAYS = 1000  # not counting PNG images, which `stdout.image` limits
_PLAIN, _HTML, _SVG = "text/plain", "text/html", "image/svg+xml"
# This pattern only decides whether to warn. The cleaner decides what is removed.
_ACTIVE = r"""(?i)<(script|iframe|form|link)\b|\bsrc=["']?(?!["']|data:)"""


class Displays:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._output = job.context.output
        self._cleaner: Cleaner | None = None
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
        """Return the forms that fit. Plain text is truncated, but markup is kept whole or not."""
        kept: dict[str, object] = {}
        for kind in filter(forms.__contains__, messages.DISPLAYED_AS_TEXT):
            text = self._cut(forms[kind]) if kind == _PLAIN else printable(forms[kind])
            if len(text) > self._room:
                most = f"a run may display {messages.MOST_DISPLAYED_CHARS:,} characters"
                self._output.warn(f"A display's {kind} was left out: {most}. Show less.")
                continue
            size = len(text)
            try:
                if kind in (_HTML, _SVG) and not self._job.terms.raw_displays:
                    text = self._cleaned(text, kind)
                kept[kind] = _parsed(text) if kind.endswith("json") else text
            except UnwrapError as refusal:
                self._output.warn(f"A display's {kind} was left out. {refusal.error}")
            except ConfinementError:
                self._output.warn(f"A display's {kind} was left out: no process could clean it.")
            except (ValueError, RecursionError, wire.TooLarge):
                self._output.warn(f"A display's {kind} was left out: it is too deep, or not JSON.")
            self._room -= max(size, len(text))
        return kept

    def _cleaned(self, markup: str, kind: str) -> str:
        if self._cleaner is None:
            from ...capabilities.markup.cleaner import Cleaner  # most runs never need it

            self._cleaner = Cleaner(self._job.terms.pool.isolation)
            self._job.context.at_end(self._cleaner.close)
        if re.search(_ACTIVE, markup):
            self._output.warn(
                f"A display's {kind} may hold no script, frame, form or linked file, so those were "
                "removed. Show a table, a picture or a plotly figure."
            )
        return self._cleaner.clean(markup, is_svg=kind == _SVG, most=self._room)

    def _cut(self, text: str) -> str:
        transcript = Transcript(self._job.limits.output_chars)
        transcript.write(text)
        return transcript.finish()


def _parsed(text: str) -> object:
    value = json.loads(text)
    wire.encode(value)  # raises if the value is deeper or larger than any value may be
    return as_json(value)
