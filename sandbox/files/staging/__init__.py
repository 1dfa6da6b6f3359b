"""Changes that are held back from the data directory, until they all land or none does.

A `Stage` lays a private folder over the real one, and remembers what was removed or renamed. It
takes the data directory's place in the mount table. `review` says what differs, `commit` works out
the renames that would make it so, and `journal` carries them out.
"""
