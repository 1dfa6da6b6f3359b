"""The default engine."""

from .protocol import Ocr

INSTALL_ADVICE = "Install an OCR engine with `pip install '.[ocr]'` in capsand's clone."


def default_engine(isolation: str) -> Ocr | None:
    """None unless the extra `ocr` is installed."""
    return None
