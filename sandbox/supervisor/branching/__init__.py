"""Makes a session's branch, which is a forked worker with a supervisor of its own.

The worker forks twice, so that its copy becomes a child of the fork server. `newborn` holds that
copy in a trapped call, checks it, and takes it out of the session. The supervisor then clones
itself, and the clone uses `copies` to give the branch its own files and descriptors. A fork can't
leave its parent's seccomp filter, so `family` and `router` deal out the calls of that one filter.
"""
