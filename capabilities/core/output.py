"""What capabilities add to a run's outcome."""

from collections.abc import Callable
from typing import Any

import attrs

_MOST_WARNINGS = 50


@attrs.define
class Output:
    warnings: list[str] = attrs.Factory(list)
    print: Callable[[str], object] = len  # outside a run, printed text goes nowhere
    images: list[bytes] = attrs.Factory(list)
    displays: list[dict[str, Any]] = attrs.Factory(list)  # each image is in one of these too

    def warn(self, warning: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)
