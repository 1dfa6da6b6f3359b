"""The host as a script's operating system: it answers for files, threads and reserved memory.

There are two doors. Where the kernel can trap a worker's system calls, `traps` decodes them.
Elsewhere Python's `open` and `os` send what `file_calls` takes. Both act on one `Workspace`,
through the numbers in `descriptors`. A worker never writes to a file, or opens a user's, itself.
"""
