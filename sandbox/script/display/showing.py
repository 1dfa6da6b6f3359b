"""`display`, and the `show` of matplotlib, Pillow and plotly."""

import sys
from collections.abc import Collection
from threading import RLock
from typing import Any

from ...protocol import messages
from ...results import Err, Ok
from ..host_client import host
from . import forms
from .forms import PLAIN, PNG, Forms

stdout: Any = None  # the grant, once a worker has it
is_notebook = False
pictures_shown: set[int] = set()  # in this step, by their hashes
_turn = RLock()  # a picture and its other forms are two messages, with no other display between


class DisplayHandle:
    """What `display` returns. A display can't be taken back, so an update is shown after it."""

    def update(self, obj: object, **options: Any) -> None:
        display(obj, **options)

    display = update


def display(
    *objs: Any,
    include: Collection[str] | None = None,
    exclude: Collection[str] | None = None,
    raw: bool = False,
    display_id: object = None,
    **_: object,
) -> DisplayHandle | None:
    """Print each object's plain form, and show its picture, table or markup, as Jupyter does."""
    _require_stdout()
    for obj in objs:
        found = forms.usable(obj) if raw else forms.of(obj)
        found = {
            kind: data
            for kind, data in found.items()
            if kind in (include or found) and kind not in (exclude or ())
        }
        if PLAIN in found:
            print(found[PLAIN])
        show_or_warn(found)
    return DisplayHandle() if display_id else None


def show_or_warn(found: Forms) -> None:
    if isinstance(refusal := _send(found), Err):
        host.warn(f"A picture was not shown: {refusal.error}")


def _send(found: Forms) -> Any:
    """Send the forms.

    A PNG goes through `stdout.image`, whose limits apply, and gives the Result.
    """
    texts = {kind: data for kind, data in found.items() if kind != PNG}
    for kind, text in list(texts.items()):
        # One extra character tells the host that the text was too long.
        if len(text) > messages.MOST_DISPLAYED_CHARS:
            texts[kind] = text[: messages.MOST_DISPLAYED_CHARS + 1]
    with _turn:
        result = stdout.image(found[PNG]) if PNG in found else Ok(None)
        has_picture = PNG in found and not isinstance(result, Err)
        if has_picture:
            pictures_shown.add(hash(found[PNG]))
        if texts:
            host.tell(messages.Displayed(texts, has_picture))
    return result


def _require_stdout() -> None:
    if stdout is None:
        raise PermissionError("stdout is not granted, so nothing can be shown. Save it to a file.")


def open_figures() -> list[Any]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return [pyplot.figure(number) for number in pyplot.get_fignums()] if pyplot else []


def adapt_pyplot(pyplot: Any) -> None:
    def show(figure: Any, warn: bool = True) -> None:
        if stdout is None:
            raise PermissionError("stdout is not granted, so no chart can be shown. Use savefig.")
        _send(forms.of_figure(figure, is_tight=is_notebook)).unwrap()

    def show_all(*_: object, **__: object) -> None:
        for figure in open_figures():
            show(figure)
        pyplot.close("all")

    pyplot.show, pyplot.Figure.show = show_all, show


def adapt_pillow(module: Any) -> None:
    module.Image.show = _show_unprinted


def adapt_plotly_figures(module: Any) -> None:
    module.BaseFigure.show = _show_plotly


def adapt_plotly_io(module: Any) -> None:
    module.show = _show_plotly


def _show_unprinted(obj: object, *_: object, **__: object) -> None:
    _require_stdout()
    show_or_warn(forms.of(obj))


def _show_plotly(fig: object, *_: object, **__: object) -> None:
    if isinstance(fig, dict):
        fig = __import__("plotly.graph_objects").graph_objects.Figure(fig)
    _show_unprinted(fig)
