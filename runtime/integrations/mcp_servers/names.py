"""Makes Python identifiers from the arbitrary names of servers, tools and parameters."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable

_LONGEST = 128


def identifiers(names: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """Return a distinct identifier for each name. A name that is already usable is unchanged."""
    plain = {name: _identifier(name, reserved) for name in names}
    chosen = {name: name for name in plain if plain[name] == name}
    taken = {*chosen, *reserved}
    for name in sorted(plain.keys() - chosen.keys()):  # a server's order may change between starts
        candidate, number = plain[name], 1
        while candidate in taken:
            number += 1
            candidate = f"{plain[name].rstrip('_')}_{number}"
        chosen[name] = candidate
        taken.add(candidate)
    return {name: chosen[name] for name in plain}


def class_name(words: str) -> str:
    name = "".join(word[:1].upper() + word[1:] for word in _identifier(words, ()).split("_"))
    return _identifier(name, ())


def _identifier(name: str, reserved: Collection[str]) -> str:
    name = unicodedata.normalize("NFKC", name)[:_LONGEST]  # as Python reads a name in source
    name = "".join(c if f"_{c}".isidentifier() and c.isprintable() else " " for c in name)
    name = re.sub(" +", "_", name.strip()).lstrip("_")  # scripts can't reach private names
    name = re.sub(r"__+\Z", "_", name) or "unnamed"
    if not name.isidentifier():  # it starts with a digit
        name = f"n{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in reserved else name
