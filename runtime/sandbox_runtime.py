"""`SandboxRuntime`, the entry point. It checks the application's options and fixes the `Terms`."""

import contextlib
import importlib.util
import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from ..capabilities.built_in import BUILT_IN, Bindings
from ..capabilities.excel.protocols import ExcelReader
from ..capabilities.filesystem import FileSystem, directory_of
from ..capabilities.fs.directory import DataDirectory
from ..capabilities.ocr.protocol import Ocr
from ..capabilities.pdf.protocols import PdfReader
from ..capabilities.word.protocols import WordReader
from ..sandbox.cores import usable_cores
from ..sandbox.host import system_programs
from ..sandbox.host.launcher import ConfinementError
from ..sandbox.host.pool import check_isolation
from ..sandbox.protocol import messages
from .limits import Limits
from .outcome import Failure, Outcome
from .runs.admission import Gate
from .runs.commands import Text, checked_environment, command_for
from .runs.grants import OnCall, Terms, allowed_hosts, choose_grants
from .runs.job import Job, OnOutput
from .runs.mounts import open_mounts
from .runs.runner import Runner, perform_once
from .runs.script_pool import script_pools
from .runs.time_zones import find_time_zone
from .session import Session, resumed

_NO_BOUNDARY = 'isolation="process": this run had limits and the policy, but no kernel boundary.'


class SandboxRuntime:
    """Runs scripts on the directory `root`, each in its own confined process. It is thread-safe."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        pdf_reader: PdfReader | None = None,
        ocr: Ocr | None = None,
        excel_reader: ExcelReader | None = None,
        word_reader: WordReader | None = None,
        capabilities: Mapping[str, object] | None = None,
        read_only: bool = False,
        limits: Limits = Limits(),  # noqa: B008 (it is frozen)
        modules: Iterable[str] = (),
        restricted: bool = True,
        isolation: Literal["kernel", "process"] = "kernel",
        on_call: OnCall | None = None,
        max_concurrent: int | None = None,
        notebook: bool = False,
        timezone: str | None = None,
        mounts: Mapping[str, str | os.PathLike[str]] | None = None,
        programs: bool = False,
        env: Mapping[str, str] | None = None,
        raw_displays: bool = False,
    ) -> None:
        _require_bools(
            raw_displays=raw_displays, programs=programs, notebook=notebook, restricted=restricted
        )
        if programs and isolation == "process":
            raise ValueError(
                'programs=True can\'t be combined with isolation="process": '
                "nothing would keep a program from the host's files and network"
            )
        if check_isolation(isolation) == "process" and not restricted:
            raise ValueError(
                'restricted=False can\'t be combined with isolation="process": '
                "nothing would keep a script from the host's files and network"
            )
        if not isinstance(limits, Limits):
            raise TypeError("limits must be a Limits, such as Limits(seconds=5)")
        if isinstance(modules, str):
            raise TypeError(f"modules must be a list of names, such as [{modules!r}]")
        if on_call is not None and not callable(on_call):
            raise TypeError("on_call must be a function that takes a Call")
        withheld = {name for name, target in (capabilities or {}).items() if target is None}
        directory = DataDirectory(root)
        bindings = Bindings(
            directory, isolation, withheld, pdf_reader, ocr, excel_reader, word_reader
        )
        built_in = {name: each.make(bindings) for name, each in BUILT_IN.items()}
        built_in |= dict.fromkeys(bindings.lacking)
        grants = choose_grants(built_in, capabilities or {})
        if any(target is not None for target in (capabilities or {}).values()):
            from .describe.catalogue import Catalogue

            # Report a faulty annotation now, even in a handle that a capability only returns later.
            Catalogue(grants)
        no_writes = None
        if read_only:
            no_writes = "The data directory is read-only. Print or return the result."
        elif "fs" not in grants:
            no_writes = "fs is not granted, so no file can be written."
        fs = grants["fs"].target if "fs" in grants else None
        data = directory_of(fs) if isinstance(fs, FileSystem) else directory
        modules = tuple(sorted(set(modules)))
        gate = Gate(_concurrency(max_concurrent))
        paths = system_programs.paths() if programs else ()
        # With an `Http` grant, the fork server preloads the HTTP libraries that are routed through
        # it. `requests` is then granted too, if it is installed.
        clients = ("http.client", "urllib.request") if allowed_hosts(grants) else ()
        if clients and "requests" not in modules and importlib.util.find_spec("requests"):
            wider = tuple(sorted((*modules, "requests")))
            with contextlib.suppress(ConfinementError):  # without Landlock, scripts get no package
                script_pools.take(isolation, wider + clients, limits.threads, gate, paths).start()
                modules = wider
        terms = Terms(
            grants=grants,
            withheld={n: bindings.lacking.get(n, "") for n in built_in if n not in grants},
            no_writes=no_writes,
            directory=directory,
            mounts=open_mounts({} if mounts is None else mounts, data),
            limits=limits,
            modules=modules,
            restricted=restricted,
            notebook=notebook,
            raw_displays=raw_displays,
            time_zone=None if timezone is None else find_time_zone(timezone),
            on_call=on_call,
            notes=(_NO_BOUNDARY,) if isolation == "process" else (),
            gate=gate,
            has_programs=programs,
            has_custom_readers=any(
                each is not None for each in (pdf_reader, ocr, excel_reader, word_reader)
            ),
            environment=(system_programs.ENVIRONMENT if programs else {})
            | checked_environment(env),
            pool=script_pools.take(isolation, modules + clients, limits.threads, gate, paths),
        )
        terms.pool.start()
        if timezone and isolation == "kernel" and not terms.pool.started.landlock_abi:
            raise ConfinementError(
                "timezone= needs Landlock, without which a worker can read no file, not even a "
                "time zone's. This kernel has none, so leave it out."
            )
        if programs and not terms.pool.can_run_programs:
            raise ConfinementError(
                "programs=True needs Landlock, and a kernel that can trap system calls. "
                "`capsand doctor` says which is missing here. Use Linux 5.13 or later."
            )
        self._runner = Runner(terms)

    def run(
        self,
        source: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        stdin: str | bytes | None = None,
        atomic: bool = False,
        args: Iterable[str] = (),
        plain: bool = False,
    ) -> Outcome:
        """Run a script and return its Outcome. Nothing that the script does raises here.

        Each key of `inputs` becomes a global. `on_output` receives the text as it is printed.
        `stdin` is the script's standard input. With `atomic`, the script's changes to files are all
        applied if it succeeds, and all dropped if it fails. `args` become `sys.argv[1:]`. With
        `plain`, the script runs as under `python script.py`, with no grants and no policy.
        """
        terms = self._runner.terms.as_plain() if plain else self._runner.terms
        job = Job(terms, source, inputs, seconds, on_output, stdin, args=args)
        return self._runner.run(job, atomic=atomic)

    async def arun(
        self,
        source: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        stdin: str | bytes | None = None,
        atomic: bool = False,
        args: Iterable[str] = (),
        plain: bool = False,
    ) -> Outcome:
        """Do what `run` does, without blocking the event loop. Cancelling stops the worker."""
        terms = self._runner.terms.as_plain() if plain else self._runner.terms
        job = Job(terms, source, inputs, seconds, on_output, stdin, args=args)
        return await self._runner.arun(job, atomic=atomic)

    def exec(
        self,
        command: str | Sequence[Text],
        *,
        stdin: str | bytes | None = None,
        cwd: Text | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        atomic: bool = False,
    ) -> Outcome:
        """Run a program and return its Outcome. bash runs a str, and a list is the arguments."""
        terms = self._runner.terms
        program = command_for(terms, command, cwd, env)
        job = Job(terms, "", None, seconds, on_output, stdin, command=program)
        return self._runner.run(job, atomic=atomic)

    async def aexec(
        self,
        command: str | Sequence[Text],
        *,
        stdin: str | bytes | None = None,
        cwd: Text | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        atomic: bool = False,
    ) -> Outcome:
        """Do what `exec` does, without blocking the event loop. Cancelling stops the program."""
        terms = self._runner.terms
        program = command_for(terms, command, cwd, env)
        job = Job(terms, "", None, seconds, on_output, stdin, command=program)
        return await self._runner.arun(job, atomic=atomic)

    def session(
        self, *, staged: bool = False, resume: str | os.PathLike[str] | None = None
    ) -> Session:
        """Open a session, whose steps share variables and handles. The first step starts a worker.

        A `staged` session's changes to files are visible only to that session until they are
        committed. `resume` names a file that `Session.save` wrote, which is loaded at once.
        """
        session = self._runner.session(staged=staged)
        return session if resume is None else resumed(session, resume)

    def map(
        self, source: str, inputs: Iterable[Mapping[str, Any]]
    ) -> Generator[Outcome, None, None]:
        """Run the script for each dict of inputs, on all cores, and yield the Outcomes in order.

        The inputs are read lazily. Closing the iterator stops the runs that are under way.
        """
        from .batch.ordered import map_in_order

        return map_in_order(self._runner, source, inputs)

    def describe(self) -> str:
        """Return the prompt that tells a model what scripts can use in this runtime."""
        from .describe.prompt import describe

        return describe(self._runner.terms)

    def check(self, source: str, *, inputs: Mapping[str, Any] | None = None) -> list[Failure]:
        """Return a script's errors of syntax, policy, grants and types, without running it."""
        from .describe.typecheck import check_types

        terms = self._runner.terms
        job = Job(terms, source, inputs)

        def find_errors() -> list[Failure]:
            outcome = perform_once(job, messages.CHECK)
            if outcome.error:
                return [outcome.error]
            faults, annotated, guarded_lines = outcome.value
            return list(faults or check_types(annotated, guarded_lines, terms, job.inputs))

        return job.gate.around(find_errors)

    def tools(self, *groups: str) -> list[Callable[..., str]]:
        """Return the agent tools of the groups "task", "pages" and "text", or of all three.

        Each tool is a typed, documented function that returns text and never raises.
        """
        from .tools.toolbox import Toolbox

        return Toolbox(self._runner, groups).functions()

    def close(self) -> None:
        """Close the open sessions, refuse the queued runs, and release the data directory."""
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def runner_of(runtime: SandboxRuntime) -> Runner:
    """Return the internal API that capsand's own commands and integrations use."""
    return runtime._runner


def _require_bools(**options: object) -> None:
    """Refuse `None` and the like, so that an unset setting can't switch a protection off."""
    for name, value in options.items():
        if not isinstance(value, bool):
            raise TypeError(f"{name} must be True or False, not {value!r}")


def _concurrency(max_concurrent: int | None) -> int:
    if max_concurrent is None:
        return max(8, 4 * usable_cores())  # a run spends much of its time waiting
    if type(max_concurrent) is not int or max_concurrent < 1:
        raise ValueError(f"max_concurrent must be a whole number above 0, not {max_concurrent!r}")
    return max_concurrent
