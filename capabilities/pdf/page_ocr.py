"""Which OCR engine reads a PDF's pages, and the picture of a page that it is given."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

from ...sandbox.results import Err, Result
from ..core.png import size_of_png
from ..core.refusals import refuse
from ..ocr.engine import INSTALL_ADVICE, default_engine
from ..ocr.protocol import Ocr

_LONG_SIDE = 2400  # pixels: about 210 dpi on A4
_THUMBNAILS = (1 / 8, 1 / 2_000, 1 / 500_000)  # scales; a page may be kilometres wide
_LETTER = (616.0, 792.0)  # assumed where no thumbnail can be rendered


class OcrChoice(NamedTuple):
    engine: Ocr | None
    is_the_applications: bool  # the application's choice overrides a reader's own pageOcr


def choose_ocr(given: Ocr | None, isolation: str, *, is_withheld: bool = False) -> OcrChoice:
    if given is not None and not isinstance(given, Ocr):
        raise TypeError("ocr must be an object with a method recognize(image)")
    if is_withheld:
        return OcrChoice(None, True)
    return OcrChoice(default_engine(isolation), False) if given is None else OcrChoice(given, True)


def refuse_without_engine() -> NoReturn:
    refuse("ocr_unavailable", f"No OCR engine is granted. {INSTALL_ADVICE}")


def rough_size(render: Callable[[float], Result[bytes]]) -> list[float]:
    """Estimate a page's sides in points from a thumbnail, since readers don't report them."""
    for scale in _THUMBNAILS:
        thumbnail = render(scale)
        if size := size_of_png(thumbnail.unwrapOr(b"")):
            return [max(side, 1) / scale for side in size]
        if not (isinstance(thumbnail, Err) and "too large at this scale" in thumbnail.error):
            break
    return list(_LETTER)


def picture_to_read(render: Callable[[float], Result[bytes]]) -> bytes:
    """Render a page for OCR. The scale follows its size, which may be a stamp's or a poster's."""
    short, long = sorted(rough_size(render))
    # A till roll is long, and its width is what has to be legible.
    scale = min(_LONG_SIDE / min(long, 2 * short), 4 * _LONG_SIDE / long)
    return render(scale).unwrap()
