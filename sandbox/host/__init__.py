"""The application's end of the sandbox. It runs unconfined, and is trusted.

`launcher` starts a fork server and gives it orders, and `worker` is the handle of one forked
process. `pool` keeps a few workers ready, so that a job does not wait for a fork. Each worker does
one job and is then killed. `supervisors` keeps idle supervisors, and `file_client` connects one run
to its supervisor.
"""
