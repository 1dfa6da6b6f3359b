"""Python's `open` and `os` in a worker. The supervisor decides all about files.

Where system calls are trapped, Python's own functions do the work, and only `open` is replaced: by
`streams`, which honours a byte order mark. `reasons` adds the supervisor's words to an error. Where
calls are not trapped, `remote` replaces the functions of `os` that take a path by messages.
"""
