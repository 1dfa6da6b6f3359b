"""Creates a session's branch, which is a forked worker with a supervisor of its own.

The worker forks twice, so that its copy becomes a child of the fork server. `newborn` holds that
copy in a trapped call, checks it, and removes it from the session. The supervisor then clones
itself, as `division` lays out, and the clone uses `copies` to give the branch its own files and
descriptors.

A forked process can't leave its parent's seccomp filter, and a filter has only one listener. So a
`router` process reads that listener, and passes each call to the right supervisor. `family` is a
supervisor's connection to the router.
"""
