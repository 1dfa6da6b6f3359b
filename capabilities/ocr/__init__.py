"""The host's side of reading text from images.

A script holds a `granted.CheckedOcr`, which reads a file from the data directory and gives its
bytes to an engine: the application's own (`protocol`), or the one that the extra `ocr` installs
(`engine`). The default engine sends each image to its own confined worker (`worker/`).

This code is trusted, and decodes no image. It knows nothing of PDFs: `pdf/` builds on it.
"""
