"""All use of PDFium, and all parsing of what it gives. The host trusts none of it.

It runs in confined workers. A `Document` takes one open file and answers the host's questions, with
the help of one package for each job. `page/` reads a page's text and words, and `layout/` makes
Markdown of them. `texts/` is a worker of its own, which searches text and needs no PDFium.

A page's "units" are its text with one character for each of PDFium's, so that an index into them
is also an index for PDFium. An "em" is the font's size.
"""
