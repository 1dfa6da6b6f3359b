"""The life of a run, from the call of `run` to its `Outcome`. This code runs in the application.

A runtime fixes the `Terms` of its runs. Each script becomes a `Job`, which waits for admission. An
`Interpreter` then sends the job to a worker, and has the broker answer that worker until it ends.
"""
