"""Implements `SandboxRuntime.map`: outcomes in their inputs' order, with bounded lookahead."""

import copy
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from ..outcome import Outcome
from ..runs.runner import Runner
from .threads import RunPool, default_width

_AHEAD = 8  # runs queued for each thread: enough to outlast a slow run, few enough to bound memory


def map_in_order(
    runner: Runner, source: str, inputs: Iterable[Mapping[str, Any]]
) -> Generator[Outcome, None, None]:
    """Check the arguments now, which a generator function would put off until the first item."""
    _ = runner.terms  # raises if the runtime is closed
    if not isinstance(source, str):
        raise TypeError(f"source must be a str, not {type(source).__name__}")
    if isinstance(inputs, Mapping | str):
        raise TypeError("inputs must hold one dict for each run, such as [{'path': 'a.pdf'}]")
    return _outcomes(runner, source, iter(inputs))


def _outcomes(
    runner: Runner, source: str, inputs: Iterator[Mapping[str, Any]]
) -> Generator[Outcome, None, None]:
    width = default_width()
    ahead: deque[Future[Outcome]] = deque()
    with RunPool(runner, width) as pool:
        for future in _submitted(pool, source, inputs):
            ahead.append(future)
            while ahead and (ahead[0].done() or len(ahead) >= _AHEAD * width):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _submitted(
    pool: RunPool, source: str, inputs: Iterator[Mapping[str, Any]]
) -> Iterator[Future[Outcome]]:
    """Submit each item. An error in `inputs` becomes a future, to come after earlier outcomes."""
    try:
        for each in inputs:
            if not isinstance(each, Mapping):
                kind = type(each).__name__
                raise TypeError(f"each of inputs must be a dict such as {{'n': 1}}, not {kind}")
            yield pool.submit(source, _copy_of(each))
    except Exception as error:
        fault: Future[Outcome] = Future()
        fault.set_exception(error)
        yield fault


def _copy_of(inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """Copy the inputs, which the caller's generator may change before the run starts."""
    try:
        return copy.deepcopy(dict(inputs))
    except Exception:  # the run itself reports an input that can't be sent
        return inputs
