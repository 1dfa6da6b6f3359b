"""A bound on the memory that the service holds for clients who have yet to fetch it.

When the bound is passed, the tenant that holds the most memory loses its oldest item, so one
workspace can't evict the items of the others. The newest item is never evicted, because an item
larger than the bound could otherwise never be delivered.
"""

import math
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import Any, Generic, TypeVar

from .limits import MB

T = TypeVar("T")


class Budget(Generic[T]):
    def __init__(self, megabytes: float, drop: Callable[[T], object]) -> None:
        self.used = 0
        self._most, self._drop = megabytes * MB, drop
        self._items: dict[str, dict[T, int]] = {}  # sizes by tenant, oldest item first
        self._shares = Counter[str]()

    def add(self, tenant: str, item: T, size: int) -> None:
        self.used += size
        self._shares[tenant] += size
        while self.used > self._most and self._items:
            largest = max(self._items, key=self._shares.__getitem__)
            self.remove(largest, oldest := next(iter(self._items[largest])))
            self._drop(oldest)
        self._items.setdefault(tenant, {})[item] = size

    def remove(self, tenant: str, item: T) -> int:
        """Stop counting an item. Return its size, or 0 if it was not counted."""
        if size := self._items.get(tenant, {}).pop(item, 0):
            self.used -= size
            self._shares[tenant] -= size
            if not self._items[tenant]:
                del self._items[tenant]
            if not self._shares[tenant]:
                del self._shares[tenant]
        return size


def size_in_memory(value: object, limit: float = math.inf) -> int:
    """Return the bytes that a JSON-like value takes, or some size above `limit` if it takes more.

    A shared part is counted each time that it occurs.
    """
    size = 0
    containers: list[Any] = [[value]]
    while containers and size <= limit:
        container = containers.pop()
        for item in chain(container, container.values()) if type(container) is dict else container:
            size += item.__sizeof__()  # several times faster than sys.getsizeof
            if type(item) is dict or type(item) is list:
                containers.append(item)
    return size
