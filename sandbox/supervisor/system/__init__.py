"""What a trapped call finds outside the mounts.

`library` says which host files are granted. `machine` and `proc` make up the files that programs
probe. `view` joins them into one read-only tree, and never looks up any other host path.
"""
