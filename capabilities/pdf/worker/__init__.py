"""All use of PDFium. It runs in a confined worker, and the host trusts none of it.

A `Document` takes one open file and answers the host's questions. For text, a page is turned
upright (`sheet`), and `text` mends PDFium's characters with one module for each kind of fault. For
Markdown, `words`, `drawings` and `tags` describe the page to `layout/`.

A page's "units" are its text with one character for each of PDFium's, so that an index into them
is also an index for PDFium. An "em" is the font's size.
"""
