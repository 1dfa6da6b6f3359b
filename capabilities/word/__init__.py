"""The host's side of reading Word files.

A script holds a `granted.Word`, which checks its arguments and asks a document from some reader:
the application's own (`protocols`), or the built-in one, whose parser runs confined (`worker/`).
"""
