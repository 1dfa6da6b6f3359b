"""The fork server, and all that confines a worker. It is trusted.

The server loads a program and the application's packages while it is still unconfined, and never
sees a script or a user's file. Each worker that it forks is put under the kernel's rules and its
memory limit by the code here, before the program gets its job.
"""
