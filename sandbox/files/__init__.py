"""Decides which files a script may name. Everything after the open is the kernel's job.

This code is trusted, and acts on paths that a script chose. For a run it executes in a supervisor.
It executes in the application only when that uses a `FileSystem` outside any run.

The `MountTable` resolves a path to a `Place` beneath one open `Root`. A `Workspace` opens, makes
and removes what is at a place, and `renaming` moves it. On the way the `Ledger` counts the growth
of files, and `Pending` keeps their old contents. `members` builds the operations of `fs` on those.
"""
