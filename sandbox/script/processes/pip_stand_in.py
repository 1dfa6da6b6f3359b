"""Answers for `pip`, in a notebook and in a child Python. It may import nothing of capsand's."""

import re
import sys

_HARMLESS_OPTION = re.compile(r"-q+|--(quiet|user|no-cache-dir|break-system-packages)")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")


def answer(arguments: list[str]) -> tuple[bool, str]:
    """Return whether the command has succeeded, and what it prints."""
    import importlib.metadata  # slow to load

    found = {_normal(each.name): each.version for each in importlib.metadata.distributions()}
    installed = {name: f"{name}=={version}" for name, version in sorted(found.items())}
    command, *wanted = [word for word in arguments if not _HARMLESS_OPTION.fullmatch(word)] or [""]
    if command in ("--version", "-V"):
        return True, "pip (offline: it can list the packages that are installed, and add none)"
    if command in ("list", "freeze"):
        return True, "\n".join(installed.values())
    pins = {*installed, *installed.values()}
    if command in ("install", "show") and wanted and pins.issuperset(map(_normal, wanted)):
        if command == "show":
            return True, "\n".join(f"Name: {n}\nVersion: {found.get(_normal(n))}" for n in wanted)
        return True, "\n".join(f"Requirement already satisfied: {name}" for name in wanted)
    there = ", ".join(installed.values()) or "nothing"
    return False, (
        "There is no network here, so pip can install nothing. "
        f"Installed beside the standard library: {there}."
    )


def _normal(requirement: str) -> str:
    name = _NAME.match(requirement)
    return re.sub(r"[-_.]+", "-", name[0]).lower() + requirement[name.end() :] if name else ""


def main() -> int:
    has_succeeded, text = answer(sys.argv[1:])
    print(text, end="\n" * bool(text), file=sys.stdout if has_succeeded else sys.stderr)
    return 0 if has_succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
