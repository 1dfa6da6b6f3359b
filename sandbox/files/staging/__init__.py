"""Holds changes back from the data directory, until they all land or none does.

A `Stage` is an overlay: it lays a private upper folder over the real, lower one, and records what
was removed or renamed. It takes the data directory's place in the mount table. `review` lists the
differences, `commit` plans the renames that apply them, and `journal` carries that plan out.
"""
