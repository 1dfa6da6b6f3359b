"""Runs one target under atheris. The arguments after the target's name are libFuzzer's."""

import sys
import time

import atheris

from .target import TARGETS

SLOW_SECONDS = 2  # of CPU, with the instrumentation, which slows Python about tenfold


def main() -> None:
    with atheris.instrument_imports(include=["capsand"]):
        from . import targets  # noqa: F401
    target = TARGETS[sys.argv[1]]

    def test(data: bytes) -> None:
        for given in target.inputs(data):
            start = time.process_time()
            target.check(given)
            if (seconds := time.process_time() - start) > SLOW_SECONDS:
                raise TimeoutError(f"{seconds:.1f} s for {len(given)} bytes: {given[:300]!r}")

    atheris.Setup(sys.argv[1:], test)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
