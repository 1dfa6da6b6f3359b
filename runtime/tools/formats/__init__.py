"""Adapters that present each kind of file to the tools as a document with pages.

`document` defines the interface, and `opening` chooses a format by the file's suffix.
"""
