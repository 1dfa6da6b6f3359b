"""What a trapped call finds outside the mounts.

`library` says which files of the host are granted. `machine` and `proc` make up the files that
programs probe. `view` joins them into one read-only tree, in which no other path of the host is
ever looked up.
"""
