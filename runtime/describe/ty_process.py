"""Runs `ty` on a script. The script is untrusted, so `ty` is confined like any other program.

A small driver writes the script and the stubs to a temporary folder and starts `ty` there. Under
the kernel boundary, the driver itself runs as a script whose only granted program is `ty`.
"""

import importlib
import os
import sys
from typing import Any

import attrs

from ...sandbox.protocol import messages
from ..limits import Limits
from ..runs.grants import Terms
from ..runs.job import Job
from ..runs.runner import perform_once
from ..runs.script_pool import script_pools

_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_MEMORY_MB = 2048
_OPTIONS = f"""
    --config-file=ty.toml --python=env --python-version={_VERSION}
    --output-format=concise --color=never --no-respect-ignore-files
"""
# With an empty folder and environment, ty finds none of the host's modules.
_DRIVER = """
import os, resource, subprocess, tempfile
with tempfile.TemporaryDirectory(prefix="capsand-") as folder:
    for name, text in files.items():
        os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    env = {"TY_MAX_PARALLELISM": "1", "HOME": folder}
    with subprocess.Popen(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as ty:
        try:
            if address_space and hasattr(resource, "prlimit"):
                resource.prlimit(ty.pid, resource.RLIMIT_AS, (address_space,) * 2)
            report = ty.communicate(timeout=seconds)[0].decode(errors="replace")
        finally:
            ty.kill()
answer = report if ty.returncode in (0, 1) else None
answer
"""


class CheckerFailed(Exception):
    pass


def can_run_ty(terms: Terms) -> bool:
    return terms.pool.isolation == "process" or terms.pool.can_run_programs


def run_ty(source: str, stubs: dict[str, str], terms: Terms, seconds: float) -> str:
    """Return ty's report, or raise TimeoutError or CheckerFailed."""
    # Inline script metadata ("# /// script") could configure ty, and point it at host paths.
    files = {"script.py": source.replace("# ///", "# "), "ty.toml": "", **stubs}
    files[f"env/lib/python{_VERSION}/site-packages/py.typed"] = ""
    program = os.path.realpath(importlib.import_module("ty").find_ty_bin())
    inputs = {"files": files, "command": [program, "check", "script.py", *_OPTIONS.split()]}
    run = _run_confined if terms.pool.isolation == "kernel" else _run_with_limits
    if not isinstance(report := run(inputs, program, terms, seconds), str):
        raise CheckerFailed
    return report


def _run_confined(inputs: dict[str, Any], program: str, terms: Terms, seconds: float) -> object:
    limits = Limits(seconds=seconds, memory_mb=_MEMORY_MB)
    bare = attrs.evolve(
        terms,
        grants={},
        withheld=dict.fromkeys(("fs", "stdout"), ""),
        mounts=terms.mounts._replace(read_only={}, aliases={}, points=()),
        limits=limits,
        restricted=False,
        notebook=False,
        on_call=None,
        shared_disk=None,
        environment={},
        pool=script_pools.take("kernel", (), limits.threads, terms.gate, (program,)),
    )
    job = Job(bare, _DRIVER, inputs | {"seconds": None, "address_space": 0})
    outcome = perform_once(job, messages.RUN)
    if outcome.error and outcome.error.kind == "timeout":
        raise TimeoutError
    return outcome.value


def _run_with_limits(inputs: dict[str, Any], program: str, terms: Terms, seconds: float) -> object:
    """Run the driver in this process. Under isolation="process", ty has limits but no boundary."""
    import subprocess

    names = inputs | {"seconds": seconds, "address_space": _MEMORY_MB << 20}
    try:
        exec(_DRIVER, names)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    except OSError:
        return None
    return names["answer"]
