"""All that one worker has of files, behind either door."""

import errno
from collections.abc import Callable

from ....capabilities.fs.life import Event
from ....capabilities.fs.text import judge
from ....capabilities.fs.workspace import Workspace
from ....sandbox import paths
from ....sandbox.host.launcher import Worker
from ....sandbox.protocol import messages
from ....sandbox.results import UnwrapError
from ...limits import Limits
from . import file_calls
from .descriptor_traps import Show
from .descriptors import Descriptors
from .errors import as_errno
from .traps import Traps


class WorkerFiles:
    def __init__(
        self, worker: Worker, space: Workspace, limits: Limits, check_room: Callable[[], None]
    ) -> None:
        end = paths.descriptors_for(limits.handles)
        if worker.listener:
            end = min(end, worker.server.started.most_descriptors)
        self.descriptors = Descriptors(space, end, check_room)
        self.traps = Traps(worker, self.descriptors, limits.threads) if worker.listener else None

    def serve_trap(self, show: Show) -> None:
        assert self.traps
        self.traps.serve(show)

    def answer(self, call: messages.FileCall) -> messages.Returned | messages.Refused:
        try:
            match call:
                case "judge", (bytes(sample), str(name)):
                    return messages.Returned(judge(sample, name[:200]))
                case "explain", (int(thread),) if self.traps:
                    return self.traps.explain(thread) or messages.Returned(None)
            # With traps, each number must stand for a real descriptor, which only a trap can give.
            operation = "" if self.traps else call.operation
            return messages.Returned(file_calls.perform(self.descriptors, operation, call.args))
        except (OSError, UnwrapError) as error:
            return as_errno(error)[1]
        except OverflowError:
            return messages.Refused(errno.EINVAL, "")

    def hear(self, news: messages.Closing | messages.Recovered) -> None:
        """What only the script's own Python can know. A lie harms only what it may write anyway."""
        match news:
            case messages.Closing(number, is_unwinding) if number in self.descriptors.files:
                self.descriptors.closing[number] = Event.UNWIND if is_unwinding else Event.FORGET
            case messages.Recovered():
                self.descriptors.space.tell_drafts(Event.RECOVER)
