"""Each kind of file as a document with pages, which is all that the tools know of a file.

`document` has that interface, and `opening` chooses a format by the file's suffix.
"""
