"""Python's `open` and `os` in a worker. The host has the files, and decides all about them.

Where system calls are trapped, Python's own functions do the work. `explaining` adds the host's
words to their errors, and `streams` finds a text's encoding. `raw` tells the host what no system
call says: that an exception closed a file. Elsewhere, `remote` makes the same calls as messages.
"""
