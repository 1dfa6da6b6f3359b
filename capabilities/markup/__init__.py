"""Cleans the HTML and SVG that scripts display, so that an application can put them in its pages.

No script runs in the process that cleans. That is not the application's process either, because an
HTML parser takes quadratic time on deep nesting and can't be interrupted.
"""
