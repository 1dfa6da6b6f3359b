"""From the words and rules on a page to Markdown. It runs in the worker, and never calls PDFium.

`page` leads: it sets aside line numbers and margins, takes out framed tables and figures, groups
the other words into phrases, cuts the page into columns, finds aligned tables, and makes
paragraphs and headings of the rest. `markdown` writes them.

A "rule" is a drawn line, and a "gutter" a blank strip between columns. A "band" is a group of
items that lie side by side. A "writer" is the program that made the PDF.
"""
