"""Asking a confined worker, which may hang, die or lie."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...sandbox import messages, wire
from ...sandbox.channel import Closed, Expired
from ...sandbox.host.launcher import Worker, describe_exit
from ...sandbox.results import Err, Ok
from .budget import current_budget
from .refusals import refuse

_LONGEST_ERROR = 500


class Failures(NamedTuple):
    """What a script is told of each way in which a worker can fail."""

    code: str  # of a crash, and of a senseless answer
    other_codes: tuple[str, ...]  # that the worker may give itself
    too_slow: str
    out_of_memory: str
    crashed: str  # with {} for how the process ended
    senseless: str


def exchange(
    worker: Worker, questions: Iterable[object], seconds: float, failures: Failures
) -> object:
    """The answer to the last question. If this raises, the worker is of no more use."""
    budget = current_budget()
    worker.channel.deadline = min(time.monotonic() + seconds, budget.deadline)
    try:
        with budget.interruptible(worker.kill):
            for question in questions:
                worker.channel.send(question)
            return worker.channel.receive()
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
    return type(value) is shape and (shape is not int or 0 <= value < 1 << 32)
