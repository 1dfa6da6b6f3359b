"""From the words and rules on a page to Markdown. It runs in the worker, and never calls PDFium.

`markdown` leads: it takes out tagged and ruled tables, groups the other words into phrases, cuts
the page into columns, finds aligned tables, and makes paragraphs, headings and lists of the rest.

A "rule" is a drawn line, and a "gutter" a blank strip between columns. A "band" is a group of
items that lie side by side. A "writer" is the program that made the PDF.
"""
