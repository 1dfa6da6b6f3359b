"""Thin and fast ways into PDFium: its calls, and a page's objects, characters and pixels.

Nothing here judges what a page means. Every other package of the worker builds on this one.
"""
