"""The data directory. All of this runs in the host, on paths that a script chose.

`DataDirectory` owns one open descriptor, and resolves a path beneath it to a `Place`. The rest acts
on places. New contents go to a `Draft`, which takes the file's name only when it is whole.
"""
