"""Converts an object to its display forms, by MIME type. A PNG is bytes, and the rest are text."""

import binascii
import io
import json
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from ...protocol.messages import DISPLAYED_AS_TEXT
from ..errors import locations
from ..host_client import host
from . import stand_in, tables

Forms = dict[str, Any]
PLAIN, HTML, JSON, PNG = "text/plain", "text/html", "application/json", "image/png"
_PLOTLY = "application/vnd.plotly.v1+json"
_JPEG = "image/jpeg"  # shown as a PNG
_METHODS = {
    HTML: "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    JSON: "_repr_json_",
    PNG: "_repr_png_",
    _JPEG: "_repr_jpeg_",
}
_SAYS_NOTHING = re.compile(r"<[\w.<>]+ object( at 0x\w+)?>")
_MODES_OF_PNG = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
_MOST_TRACES_NAMED = 10


def of(obj: Any) -> Forms:
    """Return an object's forms. There are none if it has displayed itself."""
    if _is(obj, "matplotlib.figure", "Figure"):
        return of_figure(obj, is_tight=True)
    if _is(obj, "PIL.Image", "Image"):
        plain = f"<{type(obj).__name__} mode={obj.mode} size={obj.width}x{obj.height}>"
        return {PLAIN: plain, PNG: _as_png(obj)}
    if _is(obj, "plotly.basedatatypes", "BaseFigure"):
        return _of_plotly(obj)
    if _is(obj, "pandas", "DataFrame", "Series"):
        with tables.as_wide_as_in_jupyter():
            return _by_convention(obj) | {JSON: json.dumps(tables.of_pandas(obj))}
    if _is(obj, "polars", "DataFrame", "Series"):
        return _by_convention(obj) | {JSON: json.dumps(tables.of_polars(obj))}
    if _is(obj, "pandas.io.formats.style", "Styler"):
        return of(obj.data) | usable({HTML: _ask(obj, "_repr_html_")})
    if hasattr(type(obj), "_ipython_display_"):
        stand_in.load()
        obj._ipython_display_()
        return {}
    return _by_convention(obj)


def of_figure(figure: Any, *, is_tight: bool) -> Forms:
    """Return a figure's forms. `is_tight` fits the picture to what is drawn, as in Jupyter."""
    options = {"bbox_inches": "tight"} if is_tight else {}
    figure.savefig(file := io.BytesIO(), format="png", **options)
    return {PLAIN: repr(figure), PNG: file.getvalue()}


def usable(bundle: Mapping[str, Any]) -> Forms:
    """Return the forms in `bundle` that an outcome can hold."""
    if not isinstance(bundle, Mapping):
        raise TypeError(f"raw=True takes a dict of MIME types, not a {type(bundle).__name__}")
    found: Forms = {}
    for kind, data in bundle.items():
        if data is not None and (kind != _JPEG or bundle.get(PNG) is None):
            found |= attempt(f"The {kind} form", _converted, kind, data) or {}
    return found


def _converted(kind: str, data: Any) -> Forms:
    if kind in (PNG, _JPEG):
        data = binascii.a2b_base64(data) if isinstance(data, str) else bytes(memoryview(data))
        if kind == _JPEG:
            data = _as_png(__import__("PIL.Image").Image.open(io.BytesIO(data)))
        return {PNG: data}
    if kind in (JSON, _PLOTLY):
        return {kind: json.dumps(json.loads(data) if isinstance(data, str) else data, default=str)}
    if kind not in DISPLAYED_AS_TEXT:
        return {}
    return {kind: data if isinstance(data, str) else str(data, "utf-8")}


def _by_convention(obj: object) -> Forms:
    bundle = _ask(obj, "_repr_mimebundle_", include=None, exclude=None)
    bundle = dict(bundle) if isinstance(bundle, Mapping) else {}
    found = usable({k: _ask(obj, name) for k, name in _METHODS.items() if k not in bundle} | bundle)
    plain = found.pop(PLAIN) if PLAIN in found else repr(obj)
    if _SAYS_NOTHING.fullmatch(plain):  # a model reads only this form, so give it the source
        sources = ("text/markdown", "text/latex", JSON, HTML)
        plain = next((found[kind] for kind in sources if kind in found), plain)
    return {PLAIN: plain, **found}


def _ask(obj: object, method: str, **options: object) -> Any:
    """Call a `_repr_*_` method if the class has it. A mock or proxy claims to have any method."""
    if not callable(getattr(type(obj), method, None)):
        return None
    data = attempt(f"{type(obj).__name__}.{method}", getattr(obj, method), **options)
    return data[0] if isinstance(data, tuple) and len(data) == 2 else data  # with metadata


def attempt(what: str, action: Callable[..., Any], *args: object, **options: object) -> Any:
    """Call `action`. As in Jupyter, a failing form fails neither the other forms nor the script."""
    try:
        return action(*args, **options)
    except NotImplementedError:
        return None
    except Exception as error:
        host.warn(locations.hidden(f"{what} was left out: {type(error).__name__}: {error}"))
        return None


def _as_png(image: Any) -> bytes:
    if image.mode not in _MODES_OF_PNG:
        image = image.convert("RGBA" if image.mode in ("PA", "RGBa") else "RGB")
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _of_plotly(figure: Any) -> Forms:
    host.warn("A plotly figure is shown as JSON only. For a picture, use matplotlib.")
    title = f" {text!r}" if (text := figure.layout.title.text) else ""
    kinds = ", ".join(trace.type for trace in figure.data[:_MOST_TRACES_NAMED])
    return {
        PLAIN: f"<plotly Figure{title} with {len(figure.data)} traces: {kinds}>",
        **dict.fromkeys([_PLOTLY, JSON], figure.to_json()),
    }


def _is(obj: object, module: str, *classes: str) -> bool:
    return isinstance(obj, tuple(getattr(sys.modules.get(module), name, ()) for name in classes))
