"""The pools of script workers. A fork server is told the built-in classes once, not in each run."""

import functools

from ..capabilities.built_in import BUILT_IN, INTERFACES, PROTOCOLS, RECORDS
from ..sandbox.cores import usable_cores
from ..sandbox.host.launcher import homes_of
from ..sandbox.host.pool import Pool
from ..sandbox.messages import Recipe, Vocabulary

_LARGEST_POOL = 4
_POOLS_AT_ONCE = 16  # numpy, SciPy, Arrow, polars and DuckDB together start about so many


def script_pool(isolation: str, modules: tuple[str, ...], threads: int) -> Pool:
    """Scripts are told of so few cores that all their libraries' pools fit under `threads`."""
    pool_size = max(min(usable_cores(), _LARGEST_POOL, threads // _POOLS_AT_ONCE), 1)
    return _pool(isolation, modules, pool_size)


@functools.cache
def _pool(isolation: str, modules: tuple[str, ...], pool_size: int) -> Pool:
    vocabulary = Vocabulary(
        handles={interface.name: interface.kinds() for interface in INTERFACES},
        records=RECORDS,
        grants={name: each.cls.__name__ for name, each in BUILT_IN.items()},
        aliases={public.__name__: held.__name__ for public, held in PROTOCOLS.items()},
    )
    granted = None
    if modules:
        from .packages import find_packages  # importlib.metadata is slow to load

        granted = find_packages(modules)
    recipe = Recipe(
        "capsand.sandbox.script.program",
        homes_of(("RestrictedPython", "tzdata")),
        isolation,
        reads=("standard library", "time zones", "fonts"),
        settings=vocabulary,
        packages=granted,
        pool_size=pool_size,
    )
    return Pool(recipe, spares=3)
