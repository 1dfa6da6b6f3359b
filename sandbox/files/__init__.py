"""Decides which files a script may name. Everything after the open is the kernel's job.

This code is trusted, and acts on paths that a script chose. During a run it executes in a
supervisor. It executes in the application only when a `FileSystem` is used outside any run.

The `MountTable` resolves a path to a `Place` beneath one open `Root`. A `Workspace` opens, creates
and removes the file at a place, and `renaming` moves it. Meanwhile the `Ledger` counts how much
files grow, and `Pending` keeps their old contents. `members` builds the operations of `fs` on top.
"""
