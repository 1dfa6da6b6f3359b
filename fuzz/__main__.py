"""Fuzzes each target in turn, and fails if one breaks its property or is slow."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from . import targets  # noqa: F401
from .target import TARGETS

PROJECT = Path(__file__).parent.parent
KEPT = PROJECT / "build" / "fuzz"
_HANG_SECONDS = 30


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="libFuzzer's; 0 is a random one")
    parser.add_argument("--runs", type=int, default=-1, help="stop after this many inputs")
    options = parser.parse_args()
    if unknown := set(options.names) - TARGETS.keys():
        parser.error(f"no such target: {', '.join(unknown)}. They are {', '.join(TARGETS)}.")
    if options.seconds < 1:  # libFuzzer would go on for ever
        parser.error("--seconds must be 1 or more")
    flags = [f"-max_total_time={options.seconds}", f"-seed={options.seed}", f"-runs={options.runs}"]
    passed = [fuzz(name, flags) for name in options.names or TARGETS]
    return 0 if all(passed) else 1


def fuzz(name: str, flags: list[str]) -> bool:
    corpus = KEPT / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    with tempfile.TemporaryDirectory() as folder:  # libFuzzer exits with no cleaning up
        words = ("".join(f"\\x{byte:02x}" for byte in word) for word in TARGETS[name].words)
        (dictionary := Path(folder, "words")).write_text("#\n" + "".join(f'"{w}"\n' for w in words))
        command = [sys.executable, "-m", "fuzz.engine", name, str(corpus), *flags]
        command += [f"-dict={dictionary}", f"-artifact_prefix={corpus}-", "-max_len=4096"]
        command += [f"-timeout={_HANG_SECONDS}", "-print_final_stats=1"]
        environment = os.environ | {"TMPDIR": folder}
        done = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True)
    log = (done.stdout + done.stderr).decode(errors="replace")
    count = re.search(r"number_of_executed_units: (\d+)", log)
    verdict = "FAILED" if done.returncode else "ok"
    print(f"{name:18}{int(count[1]) if count else 0:>12,} inputs  {verdict}", flush=True)
    if done.returncode:
        noise = ("#", '"', "INFO:", "stat::", "MS:", "0x", "Base64:", "WARNING: Failed to find")
        lines = [line[:400] for line in log.splitlines() if not line.startswith(noise)]
        print(*lines[-40:], sep="\n", flush=True)
    return done.returncode == 0


sys.exit(main())
