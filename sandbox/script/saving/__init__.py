"""Saving a session and resuming it, from the inside. The host only moves the bytes.

`snapshot` writes and reads the sections that `stream` carries. Each variable is a pickle of its
own, so that one that fails takes no other with it. `pickling` and `library_values` write these, and
`unpickling` and `makers` load them. `origins` knows the source text of the script's functions,
`given` the objects that capsand gave the script, and `process_state` what lies outside the
variables. `lost` explains the names that are gone.

Everything that these modules write is a stored format, which docs/sessions.md describes. A change
that an older file would not survive needs a new version in `runtime/runs/saved_file.py`.
"""
