"""`open` and the file functions of `os`, served by the `fs` grant."""
