"""What a fork server asks of the program that its workers run, and what it tells that program."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .protocol import wire
from .protocol.channel import Channel

HEADROOM_MB = 8  # above a worker's allowance, so that it has room to say that it ran out
_SLACK_MB = 24  # for stacks, and for a script to meet its MemoryError first


def most_memory(memory_mb: int, at_the_fork: int) -> int:
    """Return the bytes that a run may hold before it is killed."""
    return at_the_fork + ((memory_mb + _SLACK_MB) << 20)


def supervisor_socket(channel: Channel) -> int:
    """Return the descriptor on which a worker whose calls are not trapped asks its supervisor."""
    return channel.socket.fileno() - 1


class Surroundings(NamedTuple):
    """The server has settled these. Nothing that a program does can change them."""

    is_confined: bool
    may_open: bool  # False without Landlock: a worker then opens no file, not even to import it
    is_trapped: bool  # a supervisor answers a worker's system calls, so native code has files
    readable: list[str]
    packages: set[str]  # the top-level names that `modules=` grants
    has_programs: bool


class Program(Protocol):
    """A recipe's module has a class of this name and shape."""

    revive: wire.Revive | None  # builds the tagged values in a job
    chores: Sequence[Callable[[], None]]  # loading that can wait until the first workers are out

    def __init__(self, settings: Any, surroundings: Surroundings) -> None:
        """Load what workers need. This runs in the fork server."""

    def warm(self) -> None:
        """Touch the memory that real work will, so that its page faults are paid in advance."""

    def serve(self, channel: Channel, job: Any, file: int | None) -> None:
        """Do one job, in a confined worker. `file` is the descriptor that came with the job."""
