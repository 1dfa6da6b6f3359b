"""The host's side of reading PDFs.

A script holds a `granted.PDF`, which checks its arguments and asks a document from some reader:
the application's own (`protocols`), or the built-in one. That one opens the file beneath the data
directory and hands the descriptor to a confined worker (`worker/`), over a `PdfConnection`.

This code is trusted, and parses neither a PDF nor its text: `texts` asks a second kind of worker to
search and escape that. The shape of all that a worker answers is checked. Workers also import
`messages`, `characters` and `escaping`, which hold no authority.
"""
