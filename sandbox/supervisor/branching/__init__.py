"""Creates a session's branch, which is a forked worker with a supervisor of its own.

The worker forks twice, so that its copy becomes a child of the fork server. `newborn` holds that
copy in a trapped call, checks it, and removes it from the session. The supervisor then clones
itself (see `division`), and the clone uses `copies` to give the branch its files and descriptors. A
forked process can't leave its parent's seccomp filter, which has only one listener. So a `router`
process reads that listener, and passes each call to the right supervisor.
"""
