"""Asking a confined worker, which may hang, die or lie."""

import contextlib
import math
import time
from typing import Any, NamedTuple

from ...sandbox import messages, wire
from ...sandbox.channel import Closed, Expired
from ...sandbox.host.launcher import Worker, describe_exit, log_fault
from ...sandbox.results import Err, Ok
from .budget import current_budget
from .refusals import refuse

_LONGEST_ERROR = 500
_OUR_FAULT = (
    "capsand's own code failed here, which says nothing against the file. The application's log "
    "has the cause. Other calls may still work."
)


class Failures(NamedTuple):
    """What a script is told of each way in which a worker can fail."""

    code: str  # of a crash, and of a senseless answer
    other_codes: tuple[str, ...]  # that the worker may give itself
    too_slow: str
    out_of_memory: str
    crashed: str  # with {} for how the process ended
    senseless: str


def exchange(worker: Worker, question: object, seconds: float, failures: Failures) -> object:
    """The worker's answer. If this raises, the worker is of no more use."""
    budget = current_budget()
    worker.channel.deadline = min(time.monotonic() + seconds, budget.deadline)
    try:
        with budget.interruptible(worker.kill):
            with contextlib.suppress(Closed):  # a worker that has died may have said why
                worker.channel.send(question)
            return unless_a_fault(worker.channel.receive())
    except wire.TooLarge as error:
        refuse("resource_limit", f"The input is too large: {error}. Use a smaller one.")
    except Expired:
        budget.check_time()
        refuse("resource_limit", failures.too_slow)
    except (Closed, wire.Malformed):
        budget.check_time()
        if (exit_code := worker.stop()) == messages.OUT_OF_MEMORY:
            refuse("resource_limit", failures.out_of_memory)
        refuse(failures.code, failures.crashed.format(describe_exit(exit_code)))


def unless_a_fault(answer: object) -> object:
    """A worker that sends a Fault is ending, so the caller must not use it again."""
    with contextlib.suppress(wire.Malformed):
        if type(fault := messages.recognize(answer)) is messages.Fault:
            log_fault(fault)
            refuse("internal_error", _OUR_FAULT)
    return answer


def believed(answer: object, shape: object, failures: Failures) -> Any:
    """The answer's value, once it has been seen to have `shape`."""
    match answer:
        case Ok(value) if _has_shape(value, shape):
            return value
        case Err(error, code) if code == failures.code or code in failures.other_codes:
            refuse(code, error[:_LONGEST_ERROR])
    refuse(failures.code, failures.senseless)


def _has_shape(value: Any, shape: Any) -> bool:
    """A shape is a type, a tuple of shapes, or a list of one shape for any number of such items."""
    if isinstance(shape, list):
        return type(value) is list and all(_has_shape(item, shape[0]) for item in value)
    if isinstance(shape, tuple):
        same_length = type(value) is tuple and len(value) == len(shape)
        return same_length and all(map(_has_shape, value, shape))
    if shape is float:
        return type(value) is float and math.isfinite(value)
    return type(value) is shape and (shape is not int or 0 <= value < 1 << 32)
