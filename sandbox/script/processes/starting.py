"""Fits the ways in which `multiprocessing` and joblib start a new Python to a worker."""

import functools
import linecache
import os
from typing import Any

from ... import cpython
from ...paths import DATA_ROOT, SCRATCH_ROOT, SCRIPT, SITE_PACKAGES
from ..files.mount import mount
from ..policy import names
from ..source import RUN_FILENAME

_MAIN = "init_main_from_path"
_COPY_OF_THE_SCRIPT = f"{SCRATCH_ROOT}/.main/script.py"


class _Checks:
    """joblib sends a script's functions as compiled code, which calls the policy's built-ins.

    Unpickling this gives a child Python harmless ones.
    """

    def __reduce__(self) -> tuple[object, ...]:
        setting = f"{names.LATE_CHECK}=getattr, {names.GUARDED}=lambda value: value"
        return exec, (f"import builtins; vars(builtins).update({setting})", {})


def prefer_fork(context: Any) -> None:
    """Make "fork" the default, since only a forked child has the grants and a session's names."""
    cpython.choose_start_method(context, lambda: None if mount.is_plain else "fork")


def prepare_children(spawn: Any) -> None:
    """Give a spawned Python the paths of the packages and the script, which a worker lacks."""
    original = spawn.get_preparation_data

    @functools.wraps(original)
    def get_preparation_data(*args: Any, **kwargs: Any) -> dict[str, Any]:
        data: dict[str, Any] = original(*args, **kwargs)
        data["sys_path"] = [*data["sys_path"], SITE_PACKAGES, DATA_ROOT]
        data["orig_dir"], data["checks"] = DATA_ROOT, _Checks()
        # As in a notebook, a session has no script that a child could import.
        if data.get(_MAIN) == SCRIPT and data.pop(_MAIN) and RUN_FILENAME in linecache.cache:
            data[_MAIN] = _copy_of("".join(linecache.getlines(RUN_FILENAME)))
        return data

    spawn.get_preparation_data = get_preparation_data


@functools.cache
def _copy_of(source: str) -> str:
    os.makedirs(os.path.dirname(_COPY_OF_THE_SCRIPT), exist_ok=True)
    with open(_COPY_OF_THE_SCRIPT, "w", encoding="utf-8") as file:
        file.write(f"__file__ = {SCRIPT!r}\nexec(compile({source!r}, {RUN_FILENAME!r}, 'exec'))\n")
    return _COPY_OF_THE_SCRIPT
