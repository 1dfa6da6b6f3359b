"""The pools of script workers. A fork server is told the built-in classes once, not in each run."""

import functools

from ..capabilities.built_in import BUILT_IN, INTERFACES, PROTOCOLS, RECORDS
from ..sandbox.host.launcher import homes_of
from ..sandbox.host.pool import Pool
from ..sandbox.messages import Recipe, Vocabulary


@functools.cache
def script_pool(isolation: str, modules: tuple[str, ...]) -> Pool:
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
        reads=("standard library", "time zones"),
        settings=vocabulary,
        packages=granted,
    )
    return Pool(recipe, spares=3)
