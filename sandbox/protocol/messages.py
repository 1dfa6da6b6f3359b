"""Every message between the host, a fork server and a worker, as a named tuple.

In a frame, a message is a tuple of its class's name and its fields. A message that is said to be
packed with a `Struct` travels as those bytes instead. A field is annotated `Any` where it holds
another record, which arrives as a plain tuple.
"""

import signal
from struct import Struct
from typing import Any, NamedTuple, get_origin

from . import wire

OUT_OF_MEMORY = 12  # the exit code of a worker with too little memory left to say so
# Tells a script that its time is up. SIGALRM is left to the script.
STOP_SIGNAL = int(getattr(signal, "SIGRTMAX", signal.SIGUSR2))

# From the host to a fork server.


class Packages(NamedTuple):
    """What `modules=` grants."""

    preloaded: list[str]  # the modules that the application named
    importable: dict[str, tuple[str | None, list[str]]]  # top-level name: its file, its folders
    readable: list[str]
    metadata: list[str]  # .dist-info folders
    commands: dict[str, str]  # the packages' console scripts, each with its "module:function"


class Recipe(NamedTuple):
    """A fork server's first message: what its workers run, and what they may read."""

    module: str  # the module that defines the class `Program`
    import_from: tuple[str, ...]  # the folders that hold that module's dependencies
    isolation: str
    reads: tuple[str, ...] = ()  # names from the table in server/readable.py
    settings: Any = None  # for the program
    packages: Any = None  # Packages
    pool_size: int = 0  # the threads in a library's pool. Above 0 only for script workers
    programs: tuple[str, ...] = ()  # the files and folders from which scripts may run programs


class Order(NamedTuple):
    """An order to a fork server. It is packed with ORDER, so one system call sends it whole."""

    action: bytes
    worker: int
    seconds: float = 0
    memory_mb: int = 0  # with STOP_AFTER, the worker's memory limit until then
    grace: float = 0  # with STOP_AFTER, STOP_SIGNAL starts this much earlier. 0 sends none
    pid: int = 0  # with an order from a supervisor


ORDER = Struct("<cQdQdQ")
FORK = b"F"  # comes with the worker's end of a socket pair
STOP_AFTER = b"A"  # also wakes a paused worker
PAUSE_AFTER = b"P"
STOP = b"S"
ALARM = b"I"  # signal the worker repeatedly, and kill it after `seconds`
BEGIN_WAIT = b"W"  # postpone the worker's kill while it is idle, by at most `seconds`
# These orders come from a supervisor. OPEN_MEMORY comes with a socket, to which the server sends
# that process's /proc/PID/mem, since under Yama only an ancestor may open it.
OPEN_MEMORY = b"M"
ROUTE = b"O"  # comes with the two descriptors for a new router
TAKE_BRANCH = b"B"  # treat the orphaned process `pid` as a worker from now on
# These orders get an `Answer`, whose value is described beside each.
STOP_AND_REPORT = b"R"  # the worker's exit code, or minus the signal
END_WAIT = b"E"  # the microseconds for which the worker was idle
END_ALARM = b"C"  # no value; the answer confirms that no more signals will come
ANSWERED = (STOP_AND_REPORT, END_WAIT, END_ALARM)


class Answer(NamedTuple):
    """A fork server's answer, packed with ANSWER. Only STOP_AND_REPORT fills in the usage."""

    worker: int
    value: int = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0


ANSWER = Struct("<QqdQ")


# The first message of a fork server or a worker.


class Grants(NamedTuple):
    """The read-only files outside the mounts that a supervisor shows to a server's workers."""

    readable: list[str]
    listable: list[str]  # the folders of the standard library
    programs: list[str]  # files and folders that may be read and run
    has_programs: bool  # other than Python itself
    made_up: dict[str, str]  # files that exist only in the sandbox, with their text
    links: dict[str, str]  # symbolic links that exist only in the sandbox, with their targets


NO_GRANTS = Grants([], [], [], False, {}, {})


class Started(NamedTuple):
    """A fork server is ready, and its workers will be confined in this way."""

    landlock_abi: int
    trapped: dict[int, str]  # the names of the trapped system calls by number, or empty
    grants: Any  # Grants


class Ready(NamedTuple):
    """A worker has confined itself, and waits for its job."""

    pid: int
    held: int  # the bytes of memory that it inherited from the fork server


class Descriptors(NamedTuple):
    """Sent by a script's worker when it gets its job.

    The message carries the pipes of the worker's standard output and error, followed by the
    descriptors through which a supervisor serves the worker.
    """


class Unforkable(NamedTuple):
    """Importing this module left threads running, which a forked worker would lack."""

    module: str


class Unconfined(NamedTuple):
    cause: str


class Unloadable(NamedTuple):
    """The packages of `modules=` can't be loaded."""

    cause: str
    needs_landlock: bool = False


# To any worker, and from any.


class Allowance(NamedTuple):
    """A worker's limits, packed with ALLOWANCE before its first frame, with any file to parse."""

    memory_mb: int
    cpu_seconds: float = 0  # 0: no limit
    descriptors: int = 96


ALLOWANCE = Struct("<QdQ")


class Fault(NamedTuple):
    """capsand's own code has raised, and the worker is ending."""

    trace: str


# From the host to a script worker.

RUN = "run"
STEP = "step"  # run, and then wait for more
END = "end"  # end a session: do what Python does as it exits
CHECK = "check"  # only look for errors, and return Findings


class Vocabulary(NamedTuple):
    """The built-in classes. They are sent to the fork server once, and not with every run."""

    handles: dict[str, dict[str, str]]  # the kind of each member, by class
    records: dict[str, tuple[str, ...]]  # the fields, by class
    grants: dict[str, str]  # the class of each global
    aliases: dict[str, str]  # other names by which annotations may call a class


class Request(NamedTuple):
    """A job for a script's worker. A descriptor that comes with it is the standard input."""

    task: str
    source: str
    inputs: dict[str, object]
    discarded: Any = ()  # the device and inode of each open file whose stage has been emptied
    args: Any = ()  # sys.argv[1:]
    command: Any = None  # a Command, which is run in place of `source`
    transfer: Any = None  # a Transfer, which is done in place of `source`
    fork: Any = None  # a Fork, which is done in place of `source`
    lent: Any = None  # a dict of the grants that this step has beyond its session's


class Fork(NamedTuple):
    """Asks a session's worker for a copy of itself."""

    is_staged: bool


HAS_A_CHILD = "it has a child process, {!r}. End that and wait for it, or shut down its pool"


class Transfer(NamedTuple):
    """Save the session, or resume a saved one. The limits are those of a step."""

    is_saving: bool
    seconds: float = 0
    write_mb: float = 0
    files: int = 0
    has_supervisor: bool = False  # if not, the session has made no file call
    warnings: Any = ()  # not yet reported by any step, so the resumed session must give them


class Command(NamedTuple):
    arguments: list[str]
    folder: str | None
    environment: dict[str, str]
    has_own_pipes: bool = False


class TimeZone(NamedTuple):
    name: str
    folder: str  # the folder that has the zone's file


class Setup(NamedTuple):
    """The runtime's grants and options. This message follows a worker's first request."""

    grants: dict[str, Any]
    withheld: dict[str, str]  # the built-in grants that are absent, each with advice or ""
    restricted: bool
    refused: dict[str, str]  # for a check: members that are sure to be denied, and why
    has_data: bool = True  # false where `open` may not use the data directory
    mount_points: Any = ()  # the keys of `mounts`
    is_notebook: bool = False
    time_zone: Any = None  # TimeZone
    is_plain: bool = False
    environment: Any = None  # a dict of names and values
    allowed_hosts: str = ""  # a sentence that lists them, if the grant `http` is an `Http`


class Returned(NamedTuple):
    value: Any


class Raised(NamedTuple):
    exception: str  # the name of a built-in class
    message: str


class Refused(NamedTuple):
    """A FileCall has failed."""

    errno: int
    message: str  # empty where Python's usual message is enough


class Pending(NamedTuple):
    """Answers a Begin whose capability is async and is still running."""

    ticket: int


class Done(NamedTuple):
    """A pending call has finished. This is the only message that a worker gets unasked."""

    ticket: int


class Stopped(NamedTuple):
    """The run is past a limit, so the call was not made."""


# From a script worker to the host.


class Warned(NamedTuple):
    text: str  # for Outcome.warnings


class Displayed(NamedTuple):
    forms: dict[str, str]  # by MIME type; JSON too is text here
    is_of_last_image: bool  # its PNG has just gone to `stdout.image`


# The MIME types of a display, in the order in which they get the remaining room.
DISPLAYED_AS_TEXT = (
    *("text/plain", "text/markdown", "text/latex"),
    *("application/vnd.plotly.v1+json", "application/json", "text/html", "image/svg+xml"),
)
MOST_DISPLAYED_CHARS = 8_000_000  # in a run. Parsed, JSON can take thirty times its length


class Described(NamedTuple):
    """The text to show for the value in the coming Finished, in place of its repr."""

    text: str  # empty if the value was already displayed, or is silenced


class Exited(NamedTuple):
    """The coming Report is caused by `sys.exit`, or by a command that failed."""

    code: int
    text: str  # what Python writes to stderr when the argument of `exit` is not a number


class Call(NamedTuple):
    handle: int
    member: str
    args: tuple[object, ...]
    kwargs: dict[str, object]


class Begin(Call):
    """A call that the script does not block on. The host may answer with Pending."""


MOST_CALLS_AT_ONCE = 64  # beyond this, the host finishes a call before answering it


class Collect(NamedTuple):
    """Asks for the answer to a call that is Done."""

    ticket: int


class Cancel(NamedTuple):
    """Cancels a pending call. The host sends no answer."""

    ticket: int


class Help(NamedTuple):
    name: str


class Guess(NamedTuple):
    """Asks for the likely encodings of a text that failed to decode."""

    sample: bytes


class Parcel(NamedTuple):
    """The next part of a session that is being saved. When resuming, it asks for the next part."""

    data: bytes


PARCEL_BYTES = 1 << 18


class FileCall(NamedTuple):
    """A call of `open` or `os`, sent to a supervisor where system calls can't be trapped."""

    operation: str
    args: tuple[object, ...]


class Abandon(NamedTuple):
    """The handle's `with` block has ended in an exception."""

    handle: int


class Release(NamedTuple):
    """The script has dropped a handle that has no `close`. The host sends no answer."""

    handle: int


class Keeps(NamedTuple):
    """The handles that a session still has, at the end of a step."""

    handles: list[int]


class Finished(NamedTuple):
    value: Any


class Report(NamedTuple):
    """Why a script failed."""

    kind: str
    message: str
    code: str | None = None
    line: int | None = None
    traceback: str = ""


class Findings(NamedTuple):
    faults: list[Report]
    annotated_source: str  # for the type checker
    guarded_lines: set[int]  # the lines on which the script would catch an exception


TYPE_OF_GRANT = "Granted_"  # followed by a grant's name, this annotates that grant

# Tagged values. A worker may send only (HANDLE, number), and only in a Call.
HANDLE = "handle"  # number, class name, {member: kind} or None if the fork server was told them
RECORD = "record"  # class name, field names, values
FRAME = "frame"  # the pickle of a pandas or polars frame

FUNCTION = "__call__"  # the one member of a granted function

# Kinds of member.
METHOD = "method"
ASYNC_METHOD = "async method"
PROPERTY = "property"
CONSTANT = "constant"  # a property that is asked for once
PRINT = "print"  # PRINT and WRITE write to standard output in the worker, with no call
WRITE = "write"

_CLASSES: tuple[Any, ...] = (
    *(Recipe, Started, Ready, Descriptors, Unconfined, Unloadable, Unforkable, Fault),
    *(Request, Setup),
    *(Returned, Raised, Refused, Stopped, FileCall, Guess, Parcel),
    *(Displayed, Described, Exited),
    *(Begin, Pending, Done, Collect, Cancel, Help),
    *(Warned, Call, Abandon, Release, Keeps, Finished),
)
_WORDS = {cls: cls.__name__.lower() for cls in _CLASSES} | {Report: "failed"}


def _outer_types(cls: type) -> tuple[Any, ...]:
    """Return what `isinstance` can check for each field: `list` for `list[int]`, and so on."""

    def outer(kind: Any) -> Any:
        return get_origin(kind) if get_origin(kind) in (tuple, list, dict) else kind

    kinds = (Call if cls is Begin else cls).__annotations__.values()
    return tuple(object if kind is Any else outer(kind) for kind in kinds)


_SHAPES = {word: (cls, _outer_types(cls)) for cls, word in _WORDS.items()}


def frame(message: tuple[object, ...], adapt: wire.Adapt = wire.refuse) -> bytes:
    kind = type(message)
    return wire.encode((_WORDS[kind], *message), adapt, packs_tables=kind is Returned)


def recognize(value: object) -> Any:
    """Return the message for a decoded frame. Only the outer type of each field is checked."""
    if type(value) is tuple and value and type(value[0]) is str and value[0] in _SHAPES:
        (cls, kinds), fields = _SHAPES[value[0]], value[1:]
        if len(fields) == len(kinds) and all(map(isinstance, fields, kinds)):
            return tuple.__new__(cls, fields)
    raise wire.Malformed("an unknown message")


# The body of every Done starts with these bytes, so a worker can spot one without decoding it.
START_OF_DONE = b"".join(frame(Done(0))[wire.LENGTH.size :].partition(b"done")[:2])
