"""The mix for a runtime in this process."""

import contextlib
import os
import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from make_report import build_pdf, text_page

from capsand.runtime import Limits, Outcome, SandboxRuntime

from .checks import SLACK_OF_SUPERVISORS, Sample, Wrong, token_of

BOOKS, PAGES = 16, 12
LIMITS = Limits(seconds=120, memory_mb=48, output_chars=2000)  # no honest run meets the time


def expect(outcome: Outcome, **wanted: object) -> None:
    """`kind` and `code` are those of the error. Unless `kind` is given, there must be none."""
    for name, value in ({"kind": None} | wanted).items():
        found = getattr(outcome.error if name in ("kind", "code") else outcome, name, None)
        if found != value:
            raise Wrong(f"{name} is {found!r:.200}, not {value!r:.200}: {outcome.text():.500}")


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

    # A pool may have one more worker planned than before, and hold the five descriptors for the
    # next one's trapped calls and output. An allocator keeps some of what it frees.
    slack = Sample(0, 0, 7, 0, 16, 2, *SLACK_OF_SUPERVISORS)
    seconds_to_rest = 0

    def __init__(self, folder: Path) -> None:
        self.host = os.getpid()
        self.kinds = [kind for kind, share in SHARES.items() for _ in range(share)]
        self.folder, self.counter = folder, Counter()
        for number in range(BOOKS):
            (folder / f"{number}.pdf").write_bytes(book(token_of(number), PAGES))
        grants = {"count": self.counter.count}
        self.runtime = SandboxRuntime(folder, limits=LIMITS, capabilities=grants, programs=True)

    def leftovers(self) -> set[str]:
        return {path.name for path in self.folder.iterdir()} - {f"{n}.pdf" for n in range(BOOKS)}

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

    def branch(self, token: str, chance: random.Random) -> None:
        """The branch outlives its session, and neither sees the other's later changes."""
        note = "kept.append(side); print(side, file=open('/tmp/log', 'a'), flush=True)"
        state = "kept, open('/tmp/log').read().split()"
        with self.runtime.session() as session:
            expect(session.run(f"kept = []\n{note}", inputs={"side": token}))
            branch = session.fork()
            expect(session.run(note, inputs={"side": "session"}))
            expect(branch.run(note, inputs={"side": "branch"}))
            expect(session.run(state), value=([token, "session"],) * 2)
        with branch:
            expect(branch.run(state), value=([token, "branch"],) * 2)

    def threads(self, token: str, chance: random.Random) -> None:
        count = chance.randint(1, 8)
        source = f"""from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor({count}) as pool:
    answers = list(pool.map(lambda n: count(token, 1), range(16)))
sorted(answers)"""
        outcome = self.runtime.run(source, inputs={"token": token})
        expect(outcome, value=sorted(f"{token}:{n}" for n in range(1, 17)))
        del self.counter.calls[token]

    def pool(self, token: str, chance: random.Random) -> None:
        source = f"""from multiprocessing import Pool
def call(n): return count(token, 1)
with Pool({chance.randint(1, 3)}) as pool:
    answers = pool.map(call, range(8))
sorted(answers)"""
        outcome = self.runtime.run(source, inputs={"token": token})
        expect(outcome, value=sorted(f"{token}:{n}" for n in range(1, 9)))
        del self.counter.calls[token]

    def shell(self, token: str, chance: random.Random) -> None:
        """What it leaves running would show among the processes below the host."""
        stray = chance.choice(["", "setsid sleep 999 &", "(nohup sleep 999 >/dev/null &);"])
        own = "printf '#!/bin/sh\\necho $1' > /tmp/s; chmod +x /tmp/s"
        outcome = self.runtime.exec(f"{stray} {own}; /tmp/s $T | cat", env={"T": token})
        expect(outcome, stdout=f"{token}\n")

    def database(self, token: str, chance: random.Random) -> None:
        """SQLite opens, locks and maps its files from C."""
        source = f"""import sqlite3
database = sqlite3.connect(token)
database.execute("pragma journal_mode = {chance.choice(["wal", "delete"])}")
with database:
    database.execute("create table notes(text)")
    database.execute("insert into notes values (?)", [token])
database.close()
sqlite3.connect(token).execute("select text from notes").fetchall()"""
        expect(self.runtime.run(source, inputs={"token": token}), value=[(token,)])
        (self.folder / token).unlink()

    def staged(self, token: str, chance: random.Random) -> None:
        path, is_kept = self.folder / token, chance.random() < 0.5
        with self.runtime.session(staged=True) as session:
            expect(session.run("open(token, 'w').write(token)", inputs={"token": token}), value=16)
            expect(session.run("fs.readText(token)"), value=token)
            if path.exists():
                raise Wrong("the file landed before its commit")
            if is_kept:
                session.commit().unwrap()
        if (path.read_text() if path.exists() else None) != (token if is_kept else None):
            raise Wrong("the file is not as it was committed or discarded")
        path.unlink(missing_ok=True)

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
    Mix.arithmetic: 190,
    Mix.large_value: 4,
    Mix.mistake: 8,
    Mix.files: 8,
    Mix.capability: 8,
    Mix.session: 5,
    Mix.branch: 2,
    Mix.threads: 4,
    Mix.pool: 3,
    Mix.shell: 4,
    Mix.database: 3,
    Mix.staged: 3,
    Mix.flood: 2,
    Mix.timeout: 2,
    Mix.memory_hog: 2,
    Mix.known_pdf: 6,
    Mix.page_loop: 2,
    Mix.damaged_pdf: 3,
}


@contextlib.contextmanager
def started(folder: Path) -> Iterator[Mix]:
    with (mix := Mix(folder)).runtime:
        yield mix
