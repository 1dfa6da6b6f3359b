"""The interface between a fork server and the program that its workers run.

A program is the script runner or a document parser. The server loads it once, and each worker then
calls `serve` for one job.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .protocol import wire
from .protocol.channel import Channel

HEADROOM_MB = 8  # added to a worker's allowance, so that it has room to report running out
_SLACK_MB = 24  # room for stacks, and for a script to get its MemoryError before it is killed


def most_memory(memory_mb: int, at_the_fork: int) -> int:
    """Return the bytes that a run may hold before it is killed."""
    return at_the_fork + ((memory_mb + _SLACK_MB) << 20)


def supervisor_socket(channel: Channel) -> int:
    """Return the descriptor on which a worker whose calls are not trapped asks its supervisor."""
    return channel.socket.fileno() - 1


class Surroundings(NamedTuple):
    """Facts about a worker's confinement. The server fixes them, and no program can change them."""

    is_confined: bool
    may_open: bool  # False without Landlock: a worker then opens no file, not even to import it
    is_trapped: bool  # a supervisor answers a worker's system calls, so native code has files
    readable: list[str]
    packages: set[str]  # the top-level names that `modules=` grants
    has_programs: bool


class Program(Protocol):
    """The class named `Program` in a recipe's module must have this shape."""

    revive: wire.Revive | None  # builds the tagged values in a job
    # Loading that can wait until the first workers have been forked.
    idle_tasks: Sequence[Callable[[], None]]

    def __init__(self, settings: Any, surroundings: Surroundings) -> None:
        """Load what workers need. This runs in the fork server."""

    def warm(self) -> None:
        """Touch the memory that real work will, so that its page faults are paid in advance."""

    def serve(self, channel: Channel, job: Any, file: int | None) -> None:
        """Do one job, in a confined worker. `file` is the descriptor that came with the job."""
