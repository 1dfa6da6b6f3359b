"""Cutting a text file into pages. It runs in a confined worker, and the host trusts none of it.

No encoding and no delimiter is guessed, so a page has the file's own lines.
"""
