"""Importing this fills `TARGETS`."""

from . import batches, files, frames, layout, messages, pdfs, scripts, system_calls, tools  # noqa: F401
