"""The words that the host, the fork server and the workers agree on."""

from struct import Struct

from . import wire

# Host to fork server: (order, worker number, seconds). Each is sent whole, in one system call.
ORDER = Struct("<cQd")
FORK = b"F"  # comes with the worker's end of a socket pair; for seconds, has a worker to stop
STOP_AFTER = b"A"  # also wakes a paused worker
PAUSE_AFTER = b"P"
STOP = b"S"
STOP_AND_REPORT = b"R"  # answered with a REPORT: (worker number, exit code or minus the signal)
REPORT = Struct("<Qi")
DESCRIPTOR = Struct("i")  # as a socket passes one

# The first message of a server or a worker: (READY, Landlock ABI) or (UNCONFINED, cause).
READY = "ready"
WORKER_IS_READY = wire.encode((READY, 0))
UNCONFINED = "unconfined"
UNLOADABLE = "unloadable"  # a server's only: a package would not import
NEEDS_LANDLOCK = "needs Landlock"  # likewise


class Unloadable(Exception):
    """A program can't load what its settings ask for. Has one of those words, and the cause."""


OUT_OF_MEMORY = 12  # the exit code of a worker with too little memory left to say so

DATA_ROOT = "/data"  # what a script calls its data directory; the real path stays the host's

# What a script worker is asked to do.
RUN = "run"
STEP = "step"  # run, and then wait for more
CHECK = "check"  # its value: a report of each fault, the source for ty, and its guarded lines
TYPE_OF_GRANT = "Granted_"  # with a grant's name, an annotation in that source

# Script worker to host.
PRINTED = "printed"  # text
COMPLAINED = "complained"  # text written to stderr
CALL = "call"  # handle, member, args, kwargs
ABANDON = "abandon"  # handle; its `with` block ended in an exception
RELEASE = "release"  # handle; it has no `close`, and the script has dropped it
KEEPS = "keeps"  # the handles that a session still has, at the end of a step
WARNED = "warned"  # text for Outcome.warnings
FINISHED = "finished"  # value
FAILED = "failed"  # kind, message, code, line, traceback

# Host to script worker, in answer to CALL and ABANDON.
RETURNED = "returned"  # value
RAISED = "raised"  # name of a built-in exception, message
STOPPED = "stopped"  # the run is past a limit

# Tagged values. A worker may send only (HANDLE, number), and only in a CALL.
HANDLE = "handle"  # number, class name, {member: kind} or None if the fork server was told them
RECORD = "record"  # class name, field names, values

FUNCTION = "__call__"  # the one member of a granted function

# Kinds of member.
METHOD = "method"
PROPERTY = "property"
CONSTANT = "constant"  # a property that is asked for once
PRINT = "print"  # PRINT and WRITE become PRINTED messages, which wait for no answer
WRITE = "write"
