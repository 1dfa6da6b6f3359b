"""What several tools ask about one page, beyond its text."""

from ...capabilities.ocr.granted import UNSURE
from ...capabilities.pdf.granted import PDF, read_by_pdfium
from .access import Access

ABOUT_HIDDEN_TEXT = "Hidden text is in the file but not shown on the page, and is left out."


def has_hidden_text(pdf: PDF, page: int) -> bool:
    """Only a yes or no leaves here, so the built-in reader is asked without `on_call`."""
    return bool((read_by_pdfium(pdf) or pdf).pageHiddenText(page).unwrapOr("").strip())


def read_by_ocr(access: Access, pdf: PDF, page: int) -> tuple[str, str | None]:
    """The text, and the warning that a script would get if the engine was unsure of it."""
    warnings = access.budget.warnings
    warnings.clear()
    text = pdf.pageOcr(page).unwrap()
    return text, next((warning for warning in warnings if warning.startswith(UNSURE)), None)
