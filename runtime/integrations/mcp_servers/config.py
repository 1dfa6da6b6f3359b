"""Reads an `mcpServers` file, accepting the variants that common clients use."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs

Config = str | os.PathLike[str] | Mapping[str, Any]

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_][\w:.-]*?)(?::-([^}]*))?\}")
_URL_KEYS = ("url", "serverUrl", "httpUrl")


@attrs.frozen
class Command:
    words: list[str]
    env: dict[str, str] = attrs.field(repr=False)
    cwd: str | None


@attrs.frozen(repr=False)  # the URL and the headers may hold secrets
class Address:
    url: str
    headers: dict[str, str]
    is_sse: bool


@attrs.frozen
class Entry:
    place: Command | Address
    included: list[str] | None
    excluded: list[str]

    def offers(self, tool: str) -> bool:
        return tool not in self.excluded and (self.included is None or tool in self.included)


def read_config(config: Config) -> dict[str, Entry]:
    """Return the enabled servers, by name. Raise ValueError or OSError for a bad file."""
    file = None if isinstance(config, Mapping) else Path(config).expanduser()
    whole: Any = _parse(file) if file else config
    servers = whole.get("mcpServers", whole.get("servers", whole)) if _is_object(whole) else None
    if not isinstance(servers, Mapping) or not all(map(_is_object, servers.values())):
        example = '{"mcpServers": {"NAME": {"command": "...", "args": []}}}'
        raise ValueError(f"{file or 'the configuration'} must have the form {example}")
    entries = {}
    for name, given in servers.items():
        if given.get("disabled") or given.get("enabled") is False:
            continue
        try:
            entry = _entry(given)
        except ValueError as error:
            raise ValueError(f"the MCP server {name!r}: {error}") from None
        if not (file and _connects_to(file, entry.place)):
            entries[name] = entry
    return entries


def _is_object(value: object) -> bool:
    return isinstance(value, Mapping)


def _parse(file: Path) -> Any:
    """Parse JSON that may have comments and trailing commas, as editors allow in these files."""
    try:
        text = file.read_text("utf-8-sig")
        text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
        return json.loads(_TRAILING_COMMA.sub(lambda found: found[1] or " ", text))
    except ValueError as error:
        raise ValueError(f"{file} is not JSON: {error}") from None


def _entry(given: Mapping[str, Any]) -> Entry:
    included = _texts(given, "includeTools") if "includeTools" in given else None
    excluded = _texts(given, "excludeTools") + _texts(given, "disabledTools")
    return Entry(_command(given) if given.get("command") else _address(given), included, excluded)


def _command(given: Mapping[str, Any]) -> Command:
    env = _table(given, "env")
    program = os.path.expanduser(_expanded(_text(given["command"], "command")))
    args = [_expanded(word, left=env) for word in _texts(given, "args")]
    cwd = os.path.expanduser(_expanded(_text(given["cwd"], "cwd"))) if given.get("cwd") else None
    is_a_line = not (args or shutil.which(program) or Path(cwd or "", program).exists())
    return Command((is_a_line and shlex.split(program)) or [program, *args], env, cwd)


def _address(given: Mapping[str, Any]) -> Address:
    key = next((key for key in _URL_KEYS if given.get(key)), None)
    if key is None:
        raise ValueError('it needs a "command" or a "url"')
    url = _expanded(_text(given[key], key))
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f'"{key}" must start with http:// or https://')
    kind = given.get("type") or given.get("transport")
    is_sse = kind == "sse" if kind else url.partition("?")[0].rstrip("/").endswith("/sse")
    return Address(url, _table(given, "headers"), is_sse)


def _text(value: object, key: str) -> str:
    if isinstance(value, (str, os.PathLike)):
        return str(value)
    if isinstance(value, (int, float)):
        return json.dumps(value)
    raise ValueError(f'"{key}" must hold text, not {type(value).__name__}')


def _texts(given: Mapping[str, Any], key: str) -> list[str]:
    if not isinstance(values := given.get(key) or [], (list, tuple)):
        raise ValueError(f'"{key}" must be a list')
    return [_text(value, key) for value in values]


def _table(given: Mapping[str, Any], key: str) -> dict[str, str]:
    if not _is_object(values := given.get(key) or {}):
        raise ValueError(f'"{key}" must be an object')
    return {k: _expanded(_text(value, key)) for k, value in values.items() if value is not None}


def _expanded(text: str, left: Collection[str] = ()) -> str:
    """Expand ${NAME}. An unset name in `left` stays, since the server's environment defines it."""

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ and name not in left:
            raise ValueError(f"{found[0]} is not set. Set it, or write its value there")
        return os.environ.get(name, found[0])

    return _VARIABLE.sub(value, text)


def _connects_to(file: Path, place: Command | Address) -> bool:
    """Return whether this entry is `capsand mcp --connect FILE`, which must not start itself."""
    if isinstance(place, Address):
        return False
    words = [part for word in place.words for part in re.split("(?<=^--connect)=", word)]
    named = [words[n + 1] for n, word in enumerate(words[:-1]) if word == "--connect"]
    paths = (Path(place.cwd or "", os.path.expanduser(name)) for name in named)
    return any(path.resolve() == file.resolve() for path in paths)
