"""`SandboxRuntime`: a data directory, what is granted on it, and the limits of each run."""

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
from .describe.catalogue import Catalogue
from .limits import Limits
from .outcome import Failure, Outcome
from .runs.admission import Gate
from .runs.commands import Text, checked_environment, command_for
from .runs.grants import OnCall, Terms, choose_grants
from .runs.job import Job, OnOutput
from .runs.mounts import open_mounts
from .runs.runner import Runner, perform_once
from .runs.script_pool import script_pools
from .runs.time_zones import find_time_zone
from .session import Session, resumed

_NO_BOUNDARY = 'isolation="process": this run had limits and the policy, but no kernel boundary.'


class SandboxRuntime:
    """Runs scripts on the directory `root`, each in a confined process of its own. Thread-safe."""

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
    ) -> None:
        if not isinstance(programs, bool):
            raise TypeError(f"programs must be True or False, not {programs!r}")
        if programs and isolation == "process":
            raise ValueError(
                'programs=True can\'t be combined with isolation="process": '
                "nothing would keep a program from the host's files and network"
            )
        if not isinstance(notebook, bool):
            raise TypeError(f"notebook must be True or False, not {notebook!r}")
        if not isinstance(restricted, bool):  # an unset setting must not switch a layer off
            raise TypeError(f"restricted must be True or False, not {restricted!r}")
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
            Catalogue(grants)  # a fault in the annotations of a further handle shows now
        no_writes = None
        if read_only:
            no_writes = "The data directory is read-only. Print or return the result."
        elif "fs" not in grants:
            no_writes = "fs is not granted, so no file can be written."
        fs = grants["fs"].target if "fs" in grants else None
        data = directory_of(fs) if isinstance(fs, FileSystem) else directory
        modules = tuple(sorted(set(modules)))
        gate = Gate(_width(max_concurrent))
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
            time_zone=None if timezone is None else find_time_zone(timezone),
            on_call=on_call,
            notes=(_NO_BOUNDARY,) if isolation == "process" else (),
            gate=gate,
            has_programs=programs,
            environment=(system_programs.ENVIRONMENT if programs else {})
            | checked_environment(env),
            pool=script_pools.take(
                isolation,
                modules,
                limits.threads,
                gate,
                system_programs.paths() if programs else (),
            ),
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
        """Run a script. Whatever it does, the answer is an Outcome.

        Each key of `inputs` becomes a global. `on_output` gets the text as it is printed.
        `stdin` is what the script reads as its standard input. With `atomic`, its changes to files
        all land if it succeeds, and none does if it fails. `args` become `sys.argv[1:]`. With
        `plain`, it runs as under `python script.py`, with no grants and no policy.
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
        """As `run`, without blocking the event loop. Cancelling it stops the worker."""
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
        """Run a program, as `run` does a script. bash runs a str, and a list is the arguments."""
        terms = self._runner.terms
        job = Job(
            terms,
            "",
            None,
            seconds,
            on_output,
            stdin,
            command=command_for(terms, command, cwd, env),
        )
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
        """As `exec`, without blocking the event loop. Cancelling it stops the program."""
        terms = self._runner.terms
        job = Job(
            terms,
            "",
            None,
            seconds,
            on_output,
            stdin,
            command=command_for(terms, command, cwd, env),
        )
        return await self._runner.arun(job, atomic=atomic)

    def session(
        self, *, staged: bool = False, resume: str | os.PathLike[str] | None = None
    ) -> Session:
        """A session, whose steps share names and handles. Its worker starts with the first.

        If it is `staged`, only it sees its changes to files, until they are committed. With
        `resume`, it is filled at once from the file that `Session.save` wrote there.
        """
        session = self._runner.session(staged=staged)
        return session if resume is None else resumed(session, resume)

    def map(
        self, source: str, inputs: Iterable[Mapping[str, Any]]
    ) -> Generator[Outcome, None, None]:
        """One run for each dict of inputs, on all cores: their Outcomes, lazily and in order.

        Closing the iterator stops the runs that are under way.
        """
        from .batch.ordered import map_in_order

        return map_in_order(self._runner, source, inputs)

    def describe(self) -> str:
        """The prompt text that teaches a model what scripts have here."""
        from .describe.prompt import describe

        return describe(self._runner.terms)

    def check(self, source: str, *, inputs: Mapping[str, Any] | None = None) -> list[Failure]:
        """The faults that show without running a script: syntax, policy, grants and types."""
        from .describe.typecheck import check_types

        terms = self._runner.terms
        job = Job(terms, source, inputs)
        with job.gate:
            outcome = perform_once(job, messages.CHECK)
            if outcome.error:
                return [outcome.error]
            faults, annotated, guarded_lines = outcome.value
            return list(faults or check_types(annotated, guarded_lines, terms, job.inputs))

    def tools(self, *groups: str) -> list[Callable[..., str]]:
        """The agent tools of the groups "task", "pages" and "text", or of all three.

        Each is a typed, documented function that returns text and never raises.
        """
        from .tools.toolbox import Toolbox

        return Toolbox(self._runner, groups).functions()

    def close(self) -> None:
        """Close its sessions, refuse the runs that wait, and let go of the data directory."""
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def runner_of(runtime: SandboxRuntime) -> Runner:
    """For capsand's own commands and integrations, which need more than is public."""
    return runtime._runner


def _width(max_concurrent: int | None) -> int:
    if max_concurrent is None:
        return max(8, 4 * usable_cores())  # a run spends much of its time waiting
    if type(max_concurrent) is not int or max_concurrent < 1:
        raise ValueError(f"max_concurrent must be a whole number above 0, not {max_concurrent!r}")
    return max_concurrent
