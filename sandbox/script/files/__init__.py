"""`open` and the file functions of `os`, served by the `fs` grant.

A worker can open none of the user's files. So `install` replaces Python's own functions with ones
that ask the host, and `mount` decides which paths lie in the data directory.
"""
