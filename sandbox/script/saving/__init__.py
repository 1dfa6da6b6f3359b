"""The worker's side of saving and resuming a session. The host only moves the bytes.

`snapshot` writes and reads the file's sections, and `stream` carries them to and from the host.
Each variable is pickled separately, so a variable that fails takes no other with it. `pickling`,
`instances` and `library_values` write the pickles, and `unpickling` and `makers` load them.

`origins` knows the source text of the script's functions, and `given` the objects that capsand gave
the script. `process_state` and `module_state` keep what lies outside the variables. `lost` explains
the names that could not be kept.

Everything that these modules write is a stored format, which docs/sessions.md describes. A change
that an older file would not survive needs a new version in `runtime/runs/saved_file.py`.
"""
