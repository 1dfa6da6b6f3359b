"""Many mixed runs from many threads. Fails on a wrong answer, or if what the host holds grows."""

import argparse
import collections
import gc
import hashlib
import itertools
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from capsand.runtime import Limits, Outcome, SandboxRuntime

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("examples", "tests/support")]
import processes
from make_report import build_pdf, text_page

ROUNDS = 20
BOOKS, PAGES = 16, 12
LIMITS = Limits(seconds=120, memory_mb=48, output_chars=2000)  # no honest run meets the time
MOST_SHOWN = 10


class Wrong(Exception):
    pass


def expect(outcome: Outcome, **wanted: object) -> None:
    """`kind` and `code` are those of the error. Unless `kind` is given, there must be none."""
    for name, value in ({"kind": None} | wanted).items():
        found = getattr(outcome.error if name in ("kind", "code") else outcome, name, None)
        if found != value:
            raise Wrong(f"{name} is {found!r:.200}, not {value!r:.200}: {outcome.text():.500}")


def token_of(name: object) -> str:
    return hashlib.sha256(str(name).encode()).hexdigest()[:16]


def book(token: str, pages: int) -> bytes:
    return build_pdf([text_page(f"{token} page {n}") for n in range(1, pages + 1)])


class Counter:
    """A capability that remembers who it was called for."""

    def __init__(self) -> None:
        self.calls: dict[str, int] = {}

    def count(self, token: str, amount: int) -> str:
        self.calls[token] = self.calls.get(token, 0) + amount
        return f"{token}:{self.calls[token]}"


class Mix:
    """Each kind of run has a token of its own, so an answer that is another run's is wrong."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.counter = folder, Counter()
        for number in range(BOOKS):
            (folder / f"{number}.pdf").write_bytes(book(token_of(number), PAGES))
        grants = {"count": self.counter.count}
        self.runtime = SandboxRuntime(folder, limits=LIMITS, capabilities=grants)

    def arithmetic(self, token: str, chance: random.Random) -> None:
        n = chance.randrange(2000)
        source = "print(token)\n{token: sum(range(n))}"
        outcome = self.runtime.run(source, inputs={"token": token, "n": n})
        expect(outcome, value={token: n * (n - 1) // 2}, stdout=f"{token}\n")

    def large_value(self, token: str, chance: random.Random) -> None:
        blob = chance.randbytes(chance.randrange(300_000))
        expect(self.runtime.run("blob[::-1]", inputs={"blob": blob}), value=blob[::-1])

    def mistake(self, token: str, chance: random.Random) -> None:
        source, kind = chance.choice(
            [
                (f"raise ValueError('{token}')", "exception"),
                (f"fs.readText('{token}').unwrap()", "err"),
                (f"import net_{token}", "policy"),
            ]
        )
        expect(outcome := self.runtime.run(source), kind=kind)
        if token not in outcome.text():
            raise Wrong(f"the message is not this run's: {outcome.text()}")

    def files(self, token: str, chance: random.Random) -> None:
        source = "fs.writeText(token, token * 99).unwrap()\nopen(token).read()"  # left open
        outcome = self.runtime.run(source, inputs={"token": token})
        expect(outcome, value=token * 99, files=[token])
        if (self.folder / token).read_text() != token * 99:
            raise Wrong("the file holds something else")
        (self.folder / token).unlink()

    def capability(self, token: str, chance: random.Random) -> None:
        outcome = self.runtime.run("[count(token, n) for n in (1, 2, 3)]", inputs={"token": token})
        expect(outcome, value=[f"{token}:{total}" for total in (1, 3, 6)])
        del self.counter.calls[token]

    def session(self, token: str, chance: random.Random) -> None:
        with self.runtime.session() as session:
            expect(session.run("kept = [token]", inputs={"token": token}))
            expect(session.run("kept.append(1); 1 / 0"), kind="exception", state_lost=False)
            expect(session.run("kept"), value=[token, 1])

    def flood(self, token: str, chance: random.Random) -> None:
        outcome = self.runtime.run("for _ in range(500): print(token)", inputs={"token": token})
        expect(outcome, truncated=True)
        if set(re.findall(r"\b[0-9a-f]{16}\b", outcome.stdout)) != {token}:
            raise Wrong(f"the output is not this run's: {outcome.stdout:.200}")

    def timeout(self, token: str, chance: random.Random) -> None:
        endless = chance.choice(["while True: pass", "import time; time.sleep(999)", "9**9**9"])
        outcome = self.runtime.run(f"print('{token}')\n{endless}", seconds=0.03)
        # On a busy machine the time may be up before the first line.
        expect(outcome, kind="timeout", stdout=outcome.stdout and f"{token}\n")

    def memory_hog(self, token: str, chance: random.Random) -> None:
        greedy = chance.choice(["b'x' * (1 << 30)", "x = []\nwhile True: x.append(b'x' * 2**20)"])
        outcome = self.runtime.run(f"print('{token}')\n{greedy}")
        expect(outcome, kind="memory", stdout=f"{token}\n")

    def known_pdf(self, token: str, chance: random.Random) -> None:
        number, page = chance.randrange(BOOKS), chance.randint(1, PAGES)
        outcome = self.runtime.run(f"fs.openPDF('{number}.pdf').unwrap().pageText({page})")
        expect(outcome, value=f"{token_of(number)} page {page}")

    def page_loop(self, token: str, chance: random.Random) -> None:
        """One that stops early leaves pages that were read ahead."""
        last, member = chance.randint(1, PAGES), chance.choice(["pageText", "pageMarkdown"])
        source = f"""pdf = fs.openPDF(path).unwrap()
[pdf.{member}(n).unwrap().lstrip("# ") for n in range(1, {last + 1})]"""
        outcome = self._on_upload(token, book(token, PAGES), source)
        expect(outcome, value=[f"{token} page {n}" for n in range(1, last + 1)])

    def damaged_pdf(self, token: str, chance: random.Random) -> None:
        content = bytearray(book(token, 2))
        source = "pdf = fs.openPDF(path).unwrap()\nstr([pdf.pageText(n) for n in (1, 2)])"
        if is_hopeless := chance.random() < 0.3:
            del content[chance.randrange(40) :]
        for _ in range(0 if is_hopeless else 12):
            content[chance.randrange(len(content))] = chance.randrange(256)
        outcome = self._on_upload(token, bytes(content), source)
        if is_hopeless or not outcome.ok:
            expect(outcome, kind="err", code="invalid_pdf")
        elif any(map(_is_another(token), re.findall(r"\b[0-9a-f]{16}\b", outcome.value))):
            raise Wrong(f"the text is another file's: {outcome.value:.200}")

    def _on_upload(self, token: str, content: bytes, source: str) -> Outcome:
        """In a runtime of its own, as a backend has for each user, so that no cache answers."""
        (path := self.folder / f"{token}.pdf").write_bytes(content)
        try:
            with SandboxRuntime(self.folder, limits=LIMITS) as runtime:
                return runtime.run(source, inputs={"path": path.name})
        finally:
            path.unlink()


def _is_another(token: str) -> Callable[[str], bool]:
    """Damage may change a few of a token's own characters."""
    return lambda found: sum(a != b for a, b in zip(found, token, strict=True)) > 8


SHARES = {
    Mix.arithmetic: 50,
    Mix.large_value: 4,
    Mix.mistake: 8,
    Mix.files: 8,
    Mix.capability: 8,
    Mix.session: 5,
    Mix.flood: 2,
    Mix.timeout: 2,
    Mix.memory_hog: 2,
    Mix.known_pdf: 6,
    Mix.page_loop: 2,
    Mix.damaged_pdf: 3,
}
KINDS = [kind for kind, share in SHARES.items() for _ in range(share)]


def perform(mix: Mix, seed: int, number: int) -> tuple[str, str | None]:
    """The kind of the run, and what was wrong with it. The seed and the number decide the run."""
    chance = random.Random(f"{seed} {number}")
    kind = chance.choice(KINDS) if number >= 0 else KINDS[number % len(KINDS)]
    try:
        kind(mix, token_of(f"{seed} {number}"), chance)
    except Exception as error:
        return kind.__name__, f"Run {number}, {kind.__name__}: {type(error).__name__}: {error}"
    return kind.__name__, None


class Sample(NamedTuple):
    processes: float
    host_threads: float
    host_descriptors: float
    server_descriptors: float
    host_mb: float
    server_mb: float


# A pool may have one more worker planned than before, and hold the three descriptors for the next
# one's trapped calls. An allocator keeps some of what it frees.
SLACK = Sample(0, 0, 7, 0, 16, 2)


def sample() -> Sample:
    """At rest, when the fork servers have replaced and reaped the workers that were used."""
    gc.collect()
    before = None
    while (family := processes.descendants()) != before:
        before = family
        time.sleep(0.15)
    servers = processes.fork_servers()
    return Sample(
        len(family),
        int(processes.status("self")["Threads"]),
        processes.descriptor_count(),
        sum(map(processes.descriptor_count, servers)),
        processes.megabytes(),
        sum(map(processes.megabytes, servers)),
    )


def growth(samples: list[Sample]) -> Iterator[str]:
    """A leak lifts the least of the last samples above the most of the first."""
    quarter = max(len(samples) // 4, 1)
    for name, slack, figures in zip(Sample._fields, SLACK, zip(*samples, strict=True), strict=True):
        early, late = max(figures[:quarter]), min(figures[-quarter:])
        if late > early + slack:
            yield f"{name} grew from {early:g} to {late:g}"


def soak(mix: Mix, runs: int, threads: int, seed: int) -> list[str]:
    faults, samples, kinds = [], [], collections.Counter[str]()
    rounds = min(ROUNDS, max(runs // 100, 1))
    ends = [-len(KINDS), *(runs * n // rounds for n in range(rounds + 1))]  # first, a warm-up
    print(f"{'runs':>8}{'seconds':>9}{'wrong':>7}", *Sample._fields, sep="  ")
    began = time.monotonic()
    for start, end in itertools.pairwise(ends):
        with ThreadPoolExecutor(threads) as pool:
            for kind, fault in pool.map(lambda n: perform(mix, seed, n), range(start, end)):
                kinds[kind] += start >= 0
                faults += [fault] if fault else []
        samples.append(sample())
        figures = (f"{x:{len(name)}.0f}" for name, x in samples[-1]._asdict().items())
        seconds = time.monotonic() - began
        print(f"{end:8}{seconds:9.0f}{len(faults):7}", *figures, sep="  ", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    left = {path.name for path in mix.folder.iterdir()} - {f"{n}.pdf" for n in range(BOOKS)}
    return [*growth(samples), *faults, *(f"{name} was left behind" for name in left)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if min(options.runs, options.threads) < 1:
        parser.error("--runs and --threads must be 1 or more")
    with tempfile.TemporaryDirectory() as folder, (mix := Mix(Path(folder))).runtime:
        faults = soak(mix, options.runs, options.threads, options.seed)
    verdict = f"FAILED: {len(faults)} faults" if faults else "Every answer was right; nothing grew."
    print(*faults[:MOST_SHOWN], verdict, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
