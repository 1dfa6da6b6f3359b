"""Importing this fills `TARGETS`."""

from . import batches, files, frames, layout, messages, pdfs, scripts, tools  # noqa: F401
