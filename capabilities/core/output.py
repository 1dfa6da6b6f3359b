"""Collects what capabilities add to a run's outcome: text, images, displays and warnings."""

from collections.abc import Callable
from typing import Any

import attrs

_MOST_WARNINGS = 50


@attrs.define
class Output:
    warnings: list[str] = attrs.Factory(list)
    print: Callable[[str], object] = len  # outside a run, printed text goes nowhere
    images: list[bytes] = attrs.Factory(list)
    displays: list[dict[str, Any]] = attrs.Factory(list)  # each image is also a display
    # These callbacks run at once, on the run's thread, and must not block.
    on_stderr: Callable[[str], None] = lambda text: None
    on_display: Callable[[dict[str, Any]], None] = lambda forms: None

    def display(self, forms: dict[str, Any]) -> None:
        self.displays.append(forms)
        self.on_display(forms)

    def warn(self, warning: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)
