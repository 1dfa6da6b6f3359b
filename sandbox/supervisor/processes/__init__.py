"""A run's processes: the worker, and all that it and its children start.

They share the worker's seccomp filter and Landlock domain, so one listener hears all their calls.
`table` knows which processes are the run's, counts them and ends them, by way of their `groups`.
`usage` sums their memory and CPU time. `calls` answers what they ask about each other, and
`programs` answers `execve`.
"""
