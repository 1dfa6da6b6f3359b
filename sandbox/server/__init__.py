"""The fork server, and all the code that confines a worker. This code is trusted.

The server loads a program and the application's packages while it is still unconfined. It never
sees a script or a user's file. The code here puts each forked worker under the kernel's rules and
its memory limit before the program gets its job.
"""
