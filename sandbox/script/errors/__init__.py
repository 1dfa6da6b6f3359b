"""Tells a script's author what went wrong, in the script's own lines and with what to try next.

`failures` words an exception, with `hints` for common slips and `locations` to leave out the host's
paths. `discards` notices an `Err` that the script threw away.
"""
