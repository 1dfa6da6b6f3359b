"""Decides which files a script may name. Everything after the open is the kernel's job.

This code is trusted, and acts on paths that a script chose. For a run it executes in a supervisor.
It executes in the application only when that uses a `FileSystem` outside any run.

The `MountTable` resolves a path to a `Place` beneath one open `Root`. A `Workspace` opens, makes,
removes and renames what is at a place. On the way it has the `Ledger` count the growth of files,
and `Pending` keep their old contents. `members` builds the operations of `fs` from those.
"""
