"""What a page draws beside its text, and pictures of the page.

`drawings` and `shapes` describe rules and figures to `layout/`. `scans` tells whether a page needs
OCR, and `rendering` makes a PNG.
"""
