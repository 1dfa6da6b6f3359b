"""A compact list of the granted members, for the short prompt that MCP clients get.

Each grant and each class of handle has one line. The lines start empty and grow in turns, by one
member's name or arguments at a time, so that a large class can't crowd out the others.
"""

import re
from collections.abc import Iterator, Mapping

from ...capabilities.core.interface import Member
from ...sandbox.protocol import messages
from ..runs.grants import Terms
from .catalogue import Catalogue

_LEGEND = "Members, with required arguments. Those after `Result:` return a Result."


def outline(terms: Terms, room: int) -> str:
    """Return the fullest outline that fits in `room` characters."""
    catalogue = Catalogue(terms.grants, terms.why_refused)
    grants = sorted(terms.grants.items(), key=lambda pair: pair[1].is_built_in)
    interfaces = {name: grant.interface for name, grant in grants}
    interfaces |= {n: i for n, i in catalogue.handles.items() if i not in interfaces.values()}
    growing = [_forms(name, catalogue.members(each)) for name, each in interfaces.items()]
    lines = dict.fromkeys(range(len(growing)), "")
    room -= len(_LEGEND)
    while any(forms := [next(each, "") for each in growing]):
        for place, form in enumerate(forms):
            if form and (more := len(form) + 1 - len(lines[place])) <= room:
                lines[place], room = f"\n{form}", room - more
            else:
                growing[place] = iter(())
    return _LEGEND + body if (body := "".join(lines.values())) else ""


def _forms(name: str, members: Mapping[str, Member]) -> Iterator[str]:
    """Yield ever longer versions of one line. Names are added first, and then arguments."""
    if function := members.get(messages.FUNCTION):
        yield _short_signature(name, function) + " -> Result" * function.returns_result
        return
    # A script need not call `close`, since the end of its run closes every handle.
    members = {key: member for key, member in members.items() if key != "close"}
    called = {key: _short_signature(key, member) for key, member in members.items()}
    named = {key: re.sub(r"\(.+\)", "(…)", word) for key, word in called.items()}
    shown: dict[bool, dict[str, str]] = {False: {}, True: {}}
    for count, (key, word) in enumerate([*named.items(), *called.items()], 1):
        shown[members[key].returns_result][key] = word
        plain, results = (list(words.values()) for words in shown.values())
        rest = [f"and {len(members) - count} more"] * (count < len(members))
        yield " ".join([f"{name}:", *plain, *["Result:"] * bool(results), *results, *rest])


def _short_signature(name: str, member: Member) -> str:
    if member.is_property:
        return name
    required = [
        f"*{p.name}" if p.kind is p.VAR_POSITIONAL else p.name + "=" * (p.kind is p.KEYWORD_ONLY)
        for p in member.signature.parameters.values()
        if p.default is p.empty and p.kind is not p.VAR_KEYWORD
    ]
    return f"{name}({', '.join(required)})"
