"""Checks for the `documents` extra, which has the libraries for Office files and images."""

import functools

from ...sandbox.host.launcher import are_installed
from .refusals import refuse

INSTALL_ADVICE = "It needs the extra `documents`: `pip install '.[documents]'` in capsand's clone."
_LIBRARIES = ("PIL", "docx", "lxml", "olefile", "python_calamine", "xlrd")


@functools.cache
def is_installed() -> bool:
    return are_installed(_LIBRARIES)


def require(grant: str) -> None:
    if not is_installed():
        refuse("unsupported", f"{grant} is not granted. {INSTALL_ADVICE}")
