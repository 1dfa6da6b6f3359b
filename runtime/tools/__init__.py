"""The agent tools, each written once for MCP, for frameworks and for `capsand pdf`.

A tool is a function from an `Access` and a model's arguments to an `Answer`. Its signature is its
schema, and its docstring is what the model reads. `Toolbox` checks the arguments and sets the time
limit. `Access` goes through the broker, so `on_call` and `read_only` hold as they do for scripts.

The tools are in `functions/`. They see every kind of file as a document with pages, which
`formats/` provides. An answer has a limited size, so a long result ends with a cursor (`cursors`),
from which the next call resumes (`start_page`).
"""
