"""Give scripts a warehouse of the application's, and keep the last word on each call."""

import asyncio
from pathlib import Path

import attrs

from capsand.capabilities import Err, Ok, Result, capability
from capsand.runtime import Call, SandboxRuntime


@attrs.frozen
class Receipt:
    item: str
    left: int


@capability
class Shelf:
    """The stock of one item."""

    def __init__(self, item: str, count: int) -> None:
        self._item, self._count = item, count

    def take(self, count: int) -> Result[Receipt]:
        """Take some out of stock."""
        if not 0 < count <= self._count:
            return Err(f"Take between 1 and {self._count}.", "invalid_argument")
        self._count -= count
        return Ok(Receipt(self._item, self._count))


@capability
class Warehouse:
    def __init__(self) -> None:
        self._shelves = {"rope": Shelf("rope", 40)}

    def shelf(self, item: str) -> Result[Shelf]:
        """Find an item's shelf."""
        return Ok(self._shelves[item]) if item in self._shelves else Err(f"There is no {item}.")


async def price(item: str) -> float:
    """Today's price of one, in euros."""
    await asyncio.sleep(0)  # where a request to another service would go
    return 2.5


def on_call(call: Call) -> Err | None:
    if call.name == "Shelf.take" and call.args["count"] > 10:
        return Err("More than 10 at once needs approval.", "permission_denied")
    return None


SCRIPT = """
shelf = warehouse.shelf("rope").unwrap()
for count in (4, 25):
    match shelf.take(count):
        case Ok(receipt): print(f"{count * price('rope')} euros, {receipt.left} left")
        case Err(error): print(error)
"""

grants = {"warehouse": Warehouse(), "price": price}
with SandboxRuntime(
    Path(__file__).parent / "data", capabilities=grants, on_call=on_call
) as runtime:
    outcome = runtime.run(SCRIPT)
    print(outcome.text())
    print([call.name for call in outcome.calls])
