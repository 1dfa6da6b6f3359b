"""The tools, through `capsand mcp` and the SDK's client. Each call is the file's first read."""

import asyncio
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from mcp import Client, StdioServerParameters

from .documents import SHORT, made
from .timing import Figure

SAMPLES = 5
CALLS = [  # name, tool, file, arguments, a part of the answer, bound in milliseconds
    ("a 50 MB file", "pdf_info", "large.pdf", {}, "Pages: 100", 500),
    ("100 pages", "pdf_extract_text", SHORT, {"pages": "1-100", "max_chars": 10**7}, "total", 2000),
    ("150 dpi", "pdf_render_page", SHORT, {"page": 20}, "1275x1650", 3000),
]


def through_the_server(folder: Path) -> Iterator[Figure]:
    (folder / "large.pdf").write_bytes(made(100, padding=50 << 20))
    yield from asyncio.run(_measure(folder))


async def _measure(folder: Path) -> list[Figure]:
    command = str(Path(sys.executable).with_name("capsand"))
    figures = []
    async with Client(StdioServerParameters(command=command, args=["mcp", str(folder)])) as client:
        for name, tool, file, arguments, expected, bound in CALLS:
            times = []
            for number in range(SAMPLES):
                copy = Path(shutil.copy(folder / file, folder / f"copy-{number}.pdf"))
                started = time.perf_counter()
                result = await client.call_tool(tool, {"path": copy.name, **arguments})
                times.append(1000 * (time.perf_counter() - started))
                copy.unlink()
                if result.is_error or expected not in result.content[0].text:
                    raise SystemExit(f"{tool} gave {result.content[0].text[:200]}")
            figures.append(Figure(f"MCP `{tool}`, {name}", statistics.median(times), bound, "ms"))
    return figures
