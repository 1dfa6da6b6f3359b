"""The application's end of the sandbox. It runs unconfined, and is trusted.

`launcher` starts a fork server and gives it orders. `pool` keeps a few of that server's workers
ready, so that a job does not wait for a fork. Each worker does one job and is then killed.
`supervisors` keeps idle supervisors, and `file_client` is one run's line to its own.
"""
