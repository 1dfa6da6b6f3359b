"""Runs a script in a fork for each line of input, and answers with what it printed, as JSON.

A first run, whose answer comes unasked, shows which modules the script loads. All of those are
then imported before the forks. A child answers before it exits, so its end is not timed.
"""

import contextlib
import gc
import importlib
import io
import json
import os
import sys
import types
from pathlib import Path


def run(script: Path) -> str:
    given = script.with_suffix(".in")
    os.dup2(os.open(given if given.exists() else os.devnull, os.O_RDONLY), 0)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = printed = io.TextIOWrapper(io.BytesIO(), write_through=True)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = os.path.abspath("script.py")
    with contextlib.suppress(SystemExit):
        exec(compile(script.read_text(), "script.py", "exec"), vars(main))
    return printed.buffer.getvalue().decode()


def in_a_fork(script: Path, modules_to: int | None = None) -> None:
    if child := os.fork():
        os.waitpid(child, 0)
        return
    answer, printed = os.dup(1), None
    try:
        os.dup2(2, 1)
        printed = run(script)
        if modules_to is not None:
            installed = (sys.prefix, sys.base_prefix)
            files = {name: getattr(m, "__file__", None) for name, m in sys.modules.copy().items()}
            names = [name for name, file in files.items() if str(file).startswith(installed)]
            os.write(modules_to, " ".join(names).encode())
    finally:
        os.write(answer, json.dumps(printed).encode() + b"\n")
        os._exit(0)


def main() -> None:
    script, sys.argv[:] = Path(sys.argv[1]), ["script.py"]
    sys.path[0], sys.dont_write_bytecode = os.getcwd(), True
    os.environ["MPLBACKEND"] = "agg"
    in_a_fork(script, modules := os.memfd_create("modules"))
    with contextlib.redirect_stdout(sys.stderr):
        for name in os.pread(modules, 1 << 20, 0).decode().split():
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    gc.freeze()
    while os.read(0, 1):
        in_a_fork(script)


if __name__ == "__main__":
    main()
