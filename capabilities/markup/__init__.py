"""Cleans the HTML and SVG that scripts display, so that an application can put them in its pages.

A separate worker does the cleaning. The script's own process can't be trusted with it, and in the
application's process the HTML parser, which is quadratic on deep nesting, could not be interrupted.
"""
