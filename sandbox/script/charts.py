"""`plt.show()` gives each open figure to `stdout.image`."""

import io
from typing import Any

stdout: Any = None  # the grant, once a worker has it


def show_through_stdout(pyplot: Any) -> None:
    def show_all(*_: object, **__: object) -> None:
        for number in pyplot.get_fignums():
            _show(pyplot.figure(number))
        pyplot.close("all")

    pyplot.show = show_all
    pyplot.Figure.show = _show


def _show(figure: Any, warn: bool = True) -> None:
    if stdout is None:
        raise PermissionError("stdout is not granted, so no chart can be shown. Use savefig.")
    figure.savefig(image := io.BytesIO(), format="png")
    stdout.image(image.getvalue()).unwrap()
