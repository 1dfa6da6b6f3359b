"""A run's processes: the worker and all of its descendants.

They share the worker's seccomp filter and Landlock domain, so one listener receives all their
calls. `table` knows which processes belong to the run, by their process `groups`, and counts and
kills them. `usage` sums their memory and CPU time, and `watch` checks those periodically.
`programs` handles `execve`, and `calls` handles the other calls about processes.
"""
