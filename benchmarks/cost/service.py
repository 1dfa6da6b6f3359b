"""`/run_code` from many clients at once, beside the same programs without the service."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from capsand.runtime import SandboxRuntime

from .timing import OURS, Row, equal_to

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from serving import TOKEN, serve

CLIENTS, PROGRAMS = 32, 640
SOURCE = "print(sum(k * k for k in range(n)))"
ANSWERS = [f"{sum(k * k for k in range(n))}\n" for n in range(PROGRAMS)]


def run_code(folder: Path) -> Iterator[Row]:
    with (
        serve(folder / "workspaces") as server,
        SandboxRuntime(folder) as runtime,
        ThreadPoolExecutor((os.cpu_count() or 1) + 1) as starters,
    ):

        def served() -> list[str]:
            return asyncio.run(_from_all_clients(server.port))

        def mapped() -> list[str]:
            return [
                each.stdout for each in runtime.map(SOURCE, ({"n": n} for n in range(PROGRAMS)))
            ]

        def started() -> list[str]:
            return list(starters.map(_in_a_bare_python, range(PROGRAMS)))

        name = f"A program through `/run_code`, from {CLIENTS} clients"
        for peer, work, target in (("runtime.map", mapped, 2), ("python -I -S -c", started, 0.6)):
            contenders = {OURS: served, peer: work}
            yield Row(name, contenders, equal_to(ANSWERS), target, 7, repeats=PROGRAMS)


def _in_a_bare_python(n: int) -> str:
    command = [sys.executable, "-I", "-S", "-c", f"n = {n}\n{SOURCE}"]
    return subprocess.check_output(command, text=True)


async def _from_all_clients(port: int) -> list[str]:
    """HTTP by hand: the clients share the server's cores, and a library's would be timed too."""
    numbers, printed = iter(range(PROGRAMS)), [""] * PROGRAMS
    head = f"POST /run_code HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}\r\n"

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for n in numbers:
            body = json.dumps({"code": f"n = {n}\n{SOURCE}", "language": "python"})
            rest = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            writer.write((head + rest).encode())
            headers = await reader.readuntil(b"\r\n\r\n")
            size = int(headers.partition(b"content-length:")[2].split()[0])
            printed[n] = json.loads(await reader.readexactly(size))["run_result"]["stdout"]
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return printed
