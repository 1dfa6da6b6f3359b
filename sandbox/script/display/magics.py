"""IPython's shell escapes and its common magics. `cells` turns their lines into calls."""

import builtins
import contextlib
import getopt
import io
import os
import re
import shlex
import sys
import time
import types
from collections import ChainMap
from collections.abc import Callable
from typing import Any

from ...paths import DATA_ROOT
from .. import output, source
from ..files.mount import mount
from ..host_client import host
from ..policy import dynamic
from ..policy.names import PolicyError
from ..processes import pip_stand_in, refusals

_PIP = re.compile(r"\s*(?:(?:uv|\S+\s+-m)\s+)?(?:pip3?|conda)\s+([^;&|<>]*)")
_VARIABLE = re.compile(r"\{\{|\}\}|\$\$|\$([\w.]+)|\{([^{}]+)\}")
_HARMLESS = re.compile(r"(matplotlib|config|autoreload|(re)?load_ext autoreload)\b")
_ALIASES = ("cat", "cp", "ls", "mkdir", "mv", "rm", "rmdir")
_OF_IPYTHON = {"--out", "--err", "--bg", "--proc", "--no-raise-error"}  # options of %%script
_REPEATS = 7


class Lines(list[str]):
    """The value of `name = !command`."""

    s = spstr = property(" ".join)
    n = nlstr = property("\n".join)


class Magics:
    """Each method is the magic of its name, and gets the rest of its line and the cell's body."""

    def __init__(self, frame: types.FrameType, at_end_of_cell: contextlib.ExitStack) -> None:
        self._at_end = at_end_of_cell
        self._globals, self._locals = frame.f_globals, frame.f_locals
        self._place = f"line {frame.f_lineno}"

    def perform(self, name: str, line: str, body: str | None) -> object:
        if method := getattr(self, f"{'line' if body is None else 'cell'}_{name}", None):
            return method(line) if body is None else method(line, body)
        if body is None and name in _ALIASES:
            self.line_system(f"{name} {line}")
        elif body is None and _HARMLESS.match(f"{name} {line}"):
            host.warn(f"{self._place}: %{name} was passed over, since it does nothing here.")
        else:
            known = (each.split("_") for each in dir(self) if each.startswith(("line_", "cell_")))
            listed = " ".join(("%" if kind == "line" else "%%") + each for kind, each in known)
            spelled = ("%" if body is None else "%%") + name
            raise PolicyError(f"{spelled} is not a magic here. These are: {listed}")
        return None

    # The shell.

    def line_system(self, line: str) -> None:
        """Run `!command`. As in IPython, a command that fails does not fail the cell."""
        if pip := _PIP.fullmatch(line):
            return self.line_pip(pip[1])
        self._globals["_exit_code"] = _run(
            "!command", ["bash", "-c", self._expand(line)], merges=True
        )

    def line_sx(self, line: str) -> Lines:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            self.line_system(line)
        return Lines(printed.getvalue().splitlines())

    def line_pip(self, line: str) -> None:
        has_succeeded, text = pip_stand_in.answer(shlex.split(self._expand(line), comments=True))
        if not has_succeeded:
            raise PolicyError(text)
        print(text)

    line_conda = line_pip

    def cell_script(self, line: str, body: str) -> None:
        import subprocess

        arguments = shlex.split(self._expand(line))
        if unknown := _OF_IPYTHON.intersection(arguments):
            raise PolicyError(f"{min(unknown)} can't be used here. Use subprocess.run.")
        if code := _run(f"%%{arguments[0]}", arguments, body):
            raise subprocess.CalledProcessError(code, body)

    def cell_bash(self, line: str, body: str) -> None:
        self.cell_script(f"bash {line}", body)

    def cell_sh(self, line: str, body: str) -> None:
        self.cell_script(f"sh {line}", body)

    # Files and the environment.

    def cell_writefile(self, line: str, body: str) -> None:
        options, (path,) = getopt.gnu_getopt(shlex.split(self._expand(line)), "a", ["append"])
        is_there = os.path.exists(path := os.path.expanduser(path))
        print("Writing" if not is_there else "Appending to" if options else "Overwriting", path)
        with open(path, "a" if options else "w", encoding="utf-8") as file:
            file.write(body)

    def line_cd(self, line: str) -> None:
        words = shlex.split(self._expand(line))
        path, before = " ".join(word for word in words if word != "-q"), os.getcwd()
        history = self._globals.setdefault("_dh", [before])
        os.chdir(history[-2:][0] if path == "-" else os.path.expanduser(path) or DATA_ROOT)
        history.append(os.getcwd())
        if "-q" not in words:
            print(history[-1])

    def line_pwd(self, line: str) -> str:
        return os.getcwd()

    def line_env(self, line: str) -> object:
        name, *value = re.split(r"=| +", self._expand(line).strip(), maxsplit=1)
        if not value:
            return os.environ[name] if name else dict(os.environ)
        os.environ[name] = value[0].strip()
        print(f"env: {name}={os.environ[name]}")
        return None

    def line_run(self, line: str) -> None:
        options, (path, *arguments) = getopt.getopt(shlex.split(self._expand(line)), "i")
        path = f"{path}.py" if not os.path.isfile(path) and os.path.isfile(f"{path}.py") else path
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        source.own_files.add(whole := os.path.abspath(path))
        source.remember(whole, text)
        cell, main = sys.modules["__main__"], types.ModuleType("__main__")
        names = self._globals if options else vars(main)
        names.update(__file__=whole, __builtins__=self._globals["__builtins__"])
        before, sys.argv = sys.argv, [path, *arguments]
        sys.modules["__main__"] = cell if options else main
        sys.path.insert(0, folder := os.path.dirname(whole))
        try:
            exec(dynamic.compiled(text, whole, "exec"), names)
        except SystemExit as exit:
            if exit.code not in (None, 0):
                raise
        finally:
            sys.argv, sys.modules["__main__"] = before, cell
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)
        self._globals.update({key: names[key] for key in list(names) if key[:2] != "__"})

    # Timing and capturing. A cell's body stays in its place, and runs after these.

    def cell_time(self, line: str, body: str) -> None:
        self._at_end.callback(start_clock())

    def cell_capture(self, line: str, body: str) -> None:
        streams = {"stdout": io.StringIO(), "stderr": io.StringIO()}
        if (name := line.strip()) and not name.isidentifier():
            raise PolicyError("%%capture takes a variable's name, and no option.")

        def keep() -> None:
            texts = {kind: stream.getvalue() for kind, stream in streams.items()}
            self._globals[name] = types.SimpleNamespace(**texts)

        self._at_end.callback(keep if name else int)
        self._at_end.enter_context(contextlib.redirect_stdout(streams["stdout"]))
        self._at_end.enter_context(contextlib.redirect_stderr(streams["stderr"]))

    def line_timeit(self, line: str, body: str | None = None) -> None:
        import statistics
        import timeit

        given = re.match(r"(\s*-[nr]\s*\d+)*\s*", line)
        assert given
        counts = {kind: int(n) for kind, n in re.findall(r"-([nr])\s*(\d+)", given[0])}
        rest, names = line[given.end() :], self._globals | dict(self._locals)
        if rest.startswith("-"):
            raise PolicyError("%timeit takes only -n and -r here. Use the module timeit.")
        timer = timeit.Timer(body or rest, rest if body else "pass", globals=names)
        loops, runs = counts.get("n") or timer.autorange()[0], counts.get("r") or _REPEATS
        times = [seconds / loops for seconds in timer.repeat(runs, loops)]
        mean, spread = _spelled(statistics.fmean(times)), _spelled(statistics.pstdev(times))
        print(f"{mean} ± {spread} per loop (mean ± std. dev. of {runs} runs, {loops:,} loops each)")

    cell_timeit = line_timeit

    def _expand(self, line: str) -> str:
        """Fill in `$name` and `{expression}`. As in IPython, one that fails leaves them all."""

        def value(found: re.Match[str]) -> str:
            if not (expression := found[1] or found[2]):
                return found[0][0]
            if found[1] and line.count("'", 0, found.start()) % 2:  # it is the shell's
                return found[0]
            names: Any = ChainMap(dict(self._locals), self._globals)
            return str(
                eval(dynamic.compiled(expression.strip(), "<string>", "eval"), self._globals, names)
            )

        with contextlib.suppress(Exception):
            return _VARIABLE.sub(value, line)
        return line


def start_clock() -> Callable[..., object]:
    """Return the function that prints the time since now, and gives back its argument."""
    before, started = os.times(), time.perf_counter()

    def report(value: object = None) -> object:
        wall, after = time.perf_counter() - started, os.times()
        user, system = after.user - before.user, after.system - before.system
        parts = f"user {_spelled(user)}, sys: {_spelled(system)}, total: {_spelled(user + system)}"
        builtins.print(f"CPU times: {parts}\nWall time: {_spelled(wall)}")
        return value

    return report


def _spelled(seconds: float) -> str:
    units = (("s", 1), ("ms", 1e3), ("μs", 1e6), ("ns", 1e9))
    unit, scale = next((each for each in units if seconds * each[1] >= 0.9995), units[-1])
    return f"{seconds * scale:.3g} {unit}"


def _run(what: str, arguments: list[str], stdin: str = "", *, merges: bool = False) -> int:
    """Run a command, and return its status. With `merges`, its stderr goes to stdout."""
    import subprocess

    if not mount.has_programs:
        raise refusals.refuse_program(what)
    is_direct = sys.stdout is output.STDOUT  # so a command that is left running holds no pipe
    stdout = None if is_direct else subprocess.PIPE
    stderr = subprocess.STDOUT if merges else stdout
    done = subprocess.run(
        arguments, input=stdin.encode(), stdout=stdout, stderr=stderr, process_group=0
    )
    for stream, printed in ((sys.stdout, done.stdout), (sys.stderr, done.stderr)):
        if printed:
            stream.write(printed.decode(errors="replace"))
    return done.returncode
