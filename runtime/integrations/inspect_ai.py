"""The sandbox provider "capsand" for Inspect, which loads this module by its entry point.

Each sample has a runtime on a new temporary folder, and one session of it. The runtime's options
come from a TOML file, if the task names one.
"""

import asyncio
import errno
import os
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import attrs
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from ...sandbox.cores import usable_cores
from ..limits import Limits
from ..sandbox_runtime import SandboxRuntime, runner_of
from .shell_session import ShellSession, status_of

__all__ = ["CapsandEnvironment"]

# Tasks are written for containers that have no limits, and a default should not decide a score.
_LIMITS = {"seconds": 3600, "memory_mb": 2048, "write_mb": 2048, "processes": 128}
_SETTINGS = {"modules": list, "aliases": list, "mounts": dict, "env": dict, "limits": dict}


@sandboxenv(name="capsand")
class CapsandEnvironment(SandboxEnvironment):  # type: ignore[misc]
    def __init__(self, config: object = None) -> None:
        super().__init__()
        self._folder = tempfile.TemporaryDirectory(prefix="capsand-sample-")
        try:
            self._runtime = _runtime_on(self._folder.name, config)
        except BaseException:
            self._folder.cleanup()
            raise
        runner = runner_of(self._runtime)
        self._shell = ShellSession(runner, attrs.evolve(runner.terms, is_disposable=True))

    @classmethod
    def config_files(cls) -> list[str]:
        return ["capsand.toml"]

    @classmethod
    def default_concurrency(cls) -> int:
        """Return the default of `--max-sandboxes`. A sample mostly waits for its model."""
        return 8 * usable_cores()

    @classmethod
    async def task_init(cls, task_name: str, config: object) -> None:
        """Fail once, before any sample, if the settings are wrong or the kernel can't confine."""
        await asyncio.to_thread(lambda: cls(config).close())

    @classmethod
    async def sample_init(
        cls, task_name: str, config: object, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        return {"default": await asyncio.to_thread(cls, config)}

    @classmethod
    async def sample_cleanup(
        cls, task_name: str, config: object, environments: dict[str, Any], interrupted: bool
    ) -> None:
        for environment in environments.values():
            await asyncio.to_thread(environment.as_type(cls).close)

    def close(self) -> None:
        """End the sample's processes, and remove its files."""
        self._shell.session.interrupt()
        self._shell.session.run("")  # waits for a cancelled command, which may still be writing
        self._runtime.close()
        self._folder.cleanup()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _check_user(user)
        session = self._shell.session
        outcome = await session.aexec(cmd, stdin=input, cwd=cwd, env=env, seconds=timeout)
        if error := outcome.error:
            if error.kind == "timeout":
                printed = outcome.stdout + outcome.stderr
                raise SandboxTimeoutError(error.message, printed or None, reason="command")
            if error.code == "permission_denied":
                raise PermissionError(errno.EACCES, error.message)
        return ExecResult(outcome.ok, status_of(outcome), outcome.stdout, outcome.stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _check_user(user)
        data = contents.encode() if isinstance(contents, str) else contents
        await asyncio.to_thread(self._shell.write, file, data)

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        _check_user(user)
        limits = SandboxEnvironmentLimits
        try:
            data = await asyncio.to_thread(self._shell.read, file, limits.MAX_READ_FILE_SIZE)
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None) from None
            raise
        return data.decode() if text else data


def _runtime_on(folder: str, config: object) -> SandboxRuntime:
    if not isinstance(config, str | None):
        raise TypeError('capsand takes its settings from a file: ("capsand", "capsand.toml")')
    try:
        settings = tomllib.loads(Path(config).read_text("utf-8")) if config else {}
        for name, value in settings.items():
            if not isinstance(value, _SETTINGS.get(name, ())):
                lists = "the lists modules and aliases, and the tables mounts, env and limits"
                raise ValueError(f"{name} = {value!r} is not a setting. There are {lists}.")
        beside = Path(config or ".").parent
        mounts = {point: beside / path for point, path in settings.get("mounts", {}).items()}
        limits = {"output_chars": SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, **_LIMITS}
        return SandboxRuntime(
            folder,
            programs=True,
            modules=settings.get("modules", ()),
            mounts=mounts | dict.fromkeys(settings.get("aliases", ()), Path(folder)),
            env=settings.get("env"),
            limits=Limits(**limits | settings.get("limits", {})),
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{config}: {error}") from None


def _check_user(user: str | None) -> None:
    """Refuse any user but the sandbox's own, which is named as in its /etc/passwd."""
    name = "user" if os.getuid() else "root"
    if user not in (None, name, str(os.getuid())):
        raise SandboxUserUnsupportedError(
            f"capsand runs everything as {name!r}, and can't act as {user!r}. Leave `user` out."
        )
