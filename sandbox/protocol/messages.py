"""Every message between the host, a fork server and a worker, as a named record.

On the wire a message is a tuple: the word for its class, and then its fields.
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

    module: str  # has a class `Program`
    import_from: tuple[str, ...]  # the folders that hold that module's dependencies
    isolation: str
    reads: tuple[str, ...] = ()  # names from the table in server/readable.py
    settings: Any = None  # for the program
    packages: Any = None  # Packages
    pool_size: int = 0  # of a library's thread pool. Above 0, the workers run scripts
    programs: tuple[str, ...] = ()  # the files and folders from which scripts may run programs


class Order(NamedTuple):
    """Sent as ORDER, and so whole, in one system call."""

    action: bytes
    worker: int
    seconds: float = 0
    memory_mb: int = 0  # with STOP_AFTER, what the worker may hold until then
    grace: float = 0  # with STOP_AFTER, how much earlier it starts to get STOP_SIGNAL. 0: never
    pid: int = 0  # with an order from a supervisor


ORDER = Struct("<cQdQdQ")
FORK = b"F"  # comes with the worker's end of a socket pair
STOP_AFTER = b"A"  # also wakes a paused worker
PAUSE_AFTER = b"P"
STOP = b"S"
ALARM = b"I"  # signal the worker again and again, and stop it after so long
BEGIN_WAIT = b"W"  # put its stop off while it is idle, by at most so long
# These come from a supervisor. With the first comes a socket, to which the server sends that
# process's /proc/PID/mem, since under Yama only an ancestor may open it.
OPEN_MEMORY = b"M"
ROUTE = b"O"  # comes with the two descriptors for a new router
TAKE_BRANCH = b"B"  # that orphan is a worker from now on
# These are answered with an ANSWER.
STOP_AND_REPORT = b"R"  # its exit code, or minus the signal
END_WAIT = b"E"  # the microseconds for which it was idle
END_ALARM = b"C"  # nothing but that no more signals will come
ANSWERED = (STOP_AND_REPORT, END_WAIT, END_ALARM)


class Answer(NamedTuple):
    """Sent as ANSWER. The last two figures come only with STOP_AND_REPORT."""

    worker: int
    value: int = 0
    cpu_seconds: float = 0
    peak_bytes: int = 0


ANSWER = Struct("<QqdQ")


# The first message of a fork server or a worker.


class Grants(NamedTuple):
    """What a supervisor shows a fork server's workers outside their mounts."""

    readable: list[str]
    listable: list[str]  # the folders of the standard library
    programs: list[str]  # files and folders that may be read and run
    has_programs: bool  # beside Python itself
    made_up: dict[str, str]  # files that exist only in the sandbox, with their text
    links: dict[str, str]  # and links that exist only there, with their targets


NO_GRANTS = Grants([], [], [], False, {}, {})


class Started(NamedTuple):
    """What a fork server has settled for its workers."""

    landlock_abi: int
    trapped: dict[int, str]  # the names of the trapped calls, by number; or none
    grants: Any  # Grants


class Ready(NamedTuple):
    """A worker is confined."""

    pid: int
    held: int  # the bytes of memory that it has from the fork server


class Descriptors(NamedTuple):
    """A script's worker sends this as it gets its job.

    With it come the pipes of its standard output and error, and then the descriptors by which a
    supervisor serves it.
    """


class Unforkable(NamedTuple):
    """Importing this module left threads running, which a forked worker would lack."""

    module: str


class Unconfined(NamedTuple):
    cause: str


class Unloadable(NamedTuple):
    """The packages of `modules=` can't be had."""

    cause: str
    needs_landlock: bool = False


# To any worker, and from any.


class Allowance(NamedTuple):
    """Sent as ALLOWANCE before a worker's first frame, with the file that it is to read, if any."""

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
END = "end"  # of a session: do what Python does as it exits
CHECK = "check"  # its value is Findings


class Vocabulary(NamedTuple):
    """The built-in classes. The fork server is told them once, so that no run has to be."""

    handles: dict[str, dict[str, str]]  # the kind of each member, by class
    records: dict[str, tuple[str, ...]]  # the fields, by class
    grants: dict[str, str]  # the class of each global
    aliases: dict[str, str]  # other names by which annotations may call a class


class Request(NamedTuple):
    """A descriptor that comes with it is the script's standard input."""

    task: str
    source: str
    inputs: dict[str, object]
    discarded: Any = ()  # the device and inode of each open file whose stage has been emptied
    args: Any = ()  # sys.argv[1:]
    command: Any = None  # a Command, which is run in the place of `source`
    transfer: Any = None  # a Transfer, which is done in the place of `source`
    fork: Any = None  # a Fork, likewise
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
    warnings: Any = ()  # which no step has given yet, so the resumed session must


class Command(NamedTuple):
    arguments: list[str]
    folder: str | None
    environment: dict[str, str]
    has_own_pipes: bool = False


class TimeZone(NamedTuple):
    name: str
    folder: str  # that has a file of that name


class Setup(NamedTuple):
    """Follows a worker's first request."""

    grants: dict[str, Any]
    withheld: dict[str, str]  # each with the way to get it, or ""
    restricted: bool
    refused: dict[str, str]  # for a check: members that are sure to be denied, and why
    has_data: bool = True  # false where `open` may not use the data directory
    mount_points: Any = ()  # the keys of `mounts`
    is_notebook: bool = False
    time_zone: Any = None  # TimeZone
    is_plain: bool = False
    environment: Any = None  # a dict of names and values
    allowed_hosts: str = ""  # a sentence that names them, if the grant `http` is an `Http`


class Returned(NamedTuple):
    value: Any


class Raised(NamedTuple):
    exception: str  # the name of a built-in class
    message: str


class Refused(NamedTuple):
    """A FileCall has failed."""

    errno: int
    message: str  # empty where Python's usual words say all


class Pending(NamedTuple):
    """Answers a Begin whose call is async, and under way."""

    ticket: int


class Done(NamedTuple):
    """That call's answer can be collected. The only message that a worker has not asked for."""

    ticket: int


class Stopped(NamedTuple):
    """The run is past a limit, so the call was not made."""


# From a script worker to the host.


class Warned(NamedTuple):
    text: str  # for Outcome.warnings


class Displayed(NamedTuple):
    forms: dict[str, str]  # by MIME type; JSON too is text here
    is_of_last_image: bool  # its PNG has just gone to `stdout.image`


# In the order in which they get what room there is.
DISPLAYED_AS_TEXT = (
    *("text/plain", "text/markdown", "text/latex"),
    *("application/vnd.plotly.v1+json", "application/json", "text/html", "image/svg+xml"),
)
MOST_DISPLAYED_CHARS = 8_000_000  # in a run. Parsed, JSON can take thirty times its length


class Described(NamedTuple):
    """How the value that is about to come reads, where its repr would not do."""

    text: str  # empty if it has been displayed, or is not to be


class Exited(NamedTuple):
    """The Report that is about to come is of `sys.exit`, or of a command that has failed."""

    code: int
    text: str  # what Python would write to stderr, for anything but a number


class Call(NamedTuple):
    handle: int
    member: str
    args: tuple[object, ...]
    kwargs: dict[str, object]


class Begin(Call):
    """A call during which the script has other things to do."""


MOST_CALLS_AT_ONCE = 64  # one more is answered only when it has ended


class Collect(NamedTuple):
    ticket: int


class Cancel(NamedTuple):
    """It waits for no answer."""

    ticket: int


class Help(NamedTuple):
    name: str


class Guess(NamedTuple):
    """Answered with advice on the encoding of a text that is not what it was taken for."""

    sample: bytes


class Parcel(NamedTuple):
    """The next part of a session that is being saved. On resuming, an empty one asks for a part."""

    data: bytes


PARCEL_BYTES = 1 << 18


class FileCall(NamedTuple):
    """To a supervisor, from `open` and `os`, where calls are not trapped."""

    operation: str
    args: tuple[object, ...]


class Abandon(NamedTuple):
    """The handle's `with` block has ended in an exception."""

    handle: int


class Release(NamedTuple):
    """The script has dropped a handle that has no `close`. It waits for no answer."""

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
    guarded_lines: set[int]  # where the script is ready for an exception


TYPE_OF_GRANT = "Granted_"  # with a grant's name, an annotation in that source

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
PRINT = "print"  # PRINT and WRITE go to standard output, and make no call
WRITE = "write"

_CLASSES: tuple[Any, ...] = (
    *(
        Recipe,
        Started,
        Ready,
        Descriptors,
        Unconfined,
        Unloadable,
        Unforkable,
        Fault,
        Request,
        Setup,
    ),
    *(Returned, Raised, Refused, Stopped, FileCall, Guess, Parcel),
    *(Displayed, Described, Exited),
    *(Begin, Pending, Done, Collect, Cancel, Help),
    *(Warned, Call, Abandon, Release, Keeps, Finished),
)
_WORDS = {cls: cls.__name__.lower() for cls in _CLASSES} | {Report: "failed"}


def _outer_types(cls: type) -> tuple[Any, ...]:
    def outer(kind: Any) -> Any:
        return get_origin(kind) if get_origin(kind) in (tuple, list, dict) else kind

    kinds = (Call if cls is Begin else cls).__annotations__.values()
    return tuple(object if kind is Any else outer(kind) for kind in kinds)


_SHAPES = {word: (cls, _outer_types(cls)) for cls, word in _WORDS.items()}


def frame(message: tuple[object, ...], adapt: wire.Adapt = wire.refuse) -> bytes:
    kind = type(message)
    return wire.encode((_WORDS[kind], *message), adapt, packs_tables=kind is Returned)


def recognize(value: object) -> Any:
    """The record for a decoded frame. The outer type of each field is checked, and no more."""
    if type(value) is tuple and value and type(value[0]) is str and value[0] in _SHAPES:
        (cls, kinds), fields = _SHAPES[value[0]], value[1:]
        if len(fields) == len(kinds) and all(map(isinstance, fields, kinds)):
            return tuple.__new__(cls, fields)
    raise wire.Malformed("an unknown message")


START_OF_DONE = b"".join(frame(Done(0))[wire.LENGTH.size :].partition(b"done")[:2])
