"""A page through an OCR engine."""

from collections.abc import Callable

from ...sandbox.results import Result
from ..ocr.checked import recognize
from ..ocr.engine import INSTALL_ADVICE
from ..ocr.protocol import Ocr
from ..refusals import refuse

LETTER = (612.0, 792.0)
_LONG_SIDE = 2400  # pixels: about 210 dpi on A4


def read_page(
    engine: Ocr | None, render: Callable[[float], Result[bytes]], size: tuple[float, float]
) -> Result[str]:
    """By the page's size, since a scanner may call a pixel a point, or a poster's text be large."""
    if engine is None:
        refuse("ocr_unavailable", f"No OCR engine is granted. {INSTALL_ADVICE}")
    short, long = sorted(max(side, 1) for side in size)
    # A till roll is long, and its width is what has to be legible.
    scale = min(_LONG_SIDE / min(long, 2 * short), 4 * _LONG_SIDE / long)
    return recognize(engine, render(scale).unwrap())
