"""The pools of script workers, shared by all runtimes in the process that have like options.

Each pool has a fork server, which is slow to start. So the last few pools that no runtime uses are
kept, in case another runtime asks for the same options.
"""

import weakref

from ...capabilities.built_in import BUILT_IN, INTERFACES, PROTOCOLS, RECORDS
from ...sandbox.cores import usable_cores
from ...sandbox.host import forks
from ...sandbox.host.launcher import homes_of
from ...sandbox.host.pool import Pool
from ...sandbox.protocol.messages import Recipe, Vocabulary
from .admission import Gate

_LARGEST_THREAD_POOL = 4
# numpy, SciPy, Arrow, polars and DuckDB together start about this many thread pools.
_THREAD_POOLS_AT_ONCE = 16


class ScriptPools:
    """Tracks a pool's users by their gates, since a gate lives as long as its runtime or a run."""

    def __init__(self, unused_kept: int = 4) -> None:
        self._unused_kept = unused_kept
        self._lock = forks.lock()
        self._pools: dict[tuple[object, ...], Pool] = {}
        self._users: dict[Pool, weakref.WeakSet[Gate]] = {}  # in order of last use

    def take(
        self,
        isolation: str,
        modules: tuple[str, ...],
        threads: int,
        user: Gate,
        programs: tuple[str, ...] = (),
    ) -> Pool:
        """Return the pool for these options, and count `user` among its users."""
        # Scripts see only as many cores as let all their libraries' thread pools fit in `threads`.
        fitting = threads // _THREAD_POOLS_AT_ONCE
        pool_size = max(min(usable_cores(), _LARGEST_THREAD_POOL, fitting), 1)
        key = isolation, modules, pool_size, programs
        pool = self._pools.get(key) or _new_pool(*key)
        with self._lock:
            pool = self._pools.setdefault(key, pool)
            self._users[pool] = self._users.pop(pool, weakref.WeakSet())
            self._users[pool].add(user)
        self._close_unused()
        return pool

    def release(self, pool: Pool) -> None:
        """Mark the pool as the most recently used, and close the pools that are no longer kept."""
        with self._lock:
            if pool in self._users:  # another thread may have closed it already
                self._users[pool] = self._users.pop(pool)
        self._close_unused()

    def _close_unused(self) -> None:
        with self._lock:
            unused = [
                pool
                for pool, users in self._users.items()
                if all(user.is_abolished and not user.inside for user in users)
            ][: -self._unused_kept]
            for pool in unused:
                del self._users[pool]
            self._pools = {key: pool for key, pool in self._pools.items() if pool not in unused}
        for pool in unused:
            pool.close()


script_pools = ScriptPools()


def _new_pool(
    isolation: str, modules: tuple[str, ...], pool_size: int, programs: tuple[str, ...]
) -> Pool:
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
        programs=programs,
    )
    return Pool(recipe, spares=3)
