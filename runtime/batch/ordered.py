"""`SandboxRuntime.map`: outcomes in the order of their inputs, with few runs ahead."""

import copy
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from ..outcome import Outcome
from ..runs.runner import Runner
from .threads import Crew, usual_width

_AHEAD = 8  # runs queued for each thread: enough to outlast a slow run, few enough to bound memory


def map_in_order(
    runner: Runner, source: str, inputs: Iterable[Mapping[str, Any]]
) -> Generator[Outcome, None, None]:
    """Not itself a generator, so that a mistake in the call raises at the call."""
    _ = runner.terms  # raises if the runtime is closed
    if not isinstance(source, str):
        raise TypeError(f"source must be a str, not {type(source).__name__}")
    if isinstance(inputs, Mapping | str):
        raise TypeError("inputs must hold one dict for each run, such as [{'path': 'a.pdf'}]")
    return _outcomes(runner, source, iter(inputs))


def _outcomes(
    runner: Runner, source: str, inputs: Iterator[Mapping[str, Any]]
) -> Generator[Outcome, None, None]:
    width = usual_width()
    ahead: deque[Future[Outcome]] = deque()
    with Crew(runner, width) as crew:
        for future in _submitted(crew, source, inputs):
            ahead.append(future)
            while ahead and (ahead[0].done() or len(ahead) >= _AHEAD * width):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _submitted(
    crew: Crew, source: str, inputs: Iterator[Mapping[str, Any]]
) -> Iterator[Future[Outcome]]:
    """A fault in `inputs` waits its turn, so that the outcomes before it are not lost."""
    try:
        for each in inputs:
            if not isinstance(each, Mapping):
                kind = type(each).__name__
                raise TypeError(f"each of inputs must be a dict such as {{'n': 1}}, not {kind}")
            yield crew.submit(source, _as_it_is_now(each))
    except Exception as error:
        fault: Future[Outcome] = Future()
        fault.set_exception(error)
        yield fault


def _as_it_is_now(inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """Copy the inputs, which the caller's generator may change before the run starts."""
    try:
        return copy.deepcopy(dict(inputs))
    except Exception:  # the run itself reports an input that can't be sent
        return inputs
