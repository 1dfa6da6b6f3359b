"""One page, from PDFium's characters to the answers about it.

A `sheet` is the page turned upright, and `text` and `words` read it. `contents` makes the plain
text of that, and `structure` hands the words, with their `tags` and `looks`, to `layout/`.
"""
