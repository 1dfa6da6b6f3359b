"""The prompt that teaches a model to write scripts for one runtime.

It has an introduction with the rules, a section for each grant and each class of handle, the
records, the limits and an example. Members are described by their real signatures and docstrings.
`describe` gives all of it, `describe_briefly` a short form, and `help_on` the part about one name.
"""

import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...capabilities.core.annotations import fields_of, required_fields, spell
from ...capabilities.core.interface import Interface, Member
from ...sandbox.host import system_programs
from ...sandbox.protocol import messages
from ..runs.grants import Terms, allowed_hosts
from .catalogue import Catalogue
from .outline import outline

_RESULTS = """\
A Result is Ok(value) or Err(error, code), with those attributes. Check each Result with \
`match`, .isOk, .unwrap() (raises on Err) or .unwrapOr(default)."""
_HELP = "help(x) explains a global, class or member. help() explains everything."
_PDF_EXAMPLE = """\
match pdfReader.open("report.pdf"):
    case Ok(pdf): text = pdf.pageText(1).unwrapOr("")
    case Err(error): text = error
text[:200]"""
_FILE_EXAMPLE = """\
match fs.list():
    case Ok(entries):
        found = [entry.path for entry in entries]
    case Err(error):
        found = error
found"""
_PLAIN_EXAMPLE = "import statistics\nstatistics.mean([3, 4, 8])"


def describe(terms: Terms) -> str:
    catalogue = Catalogue(terms.grants, terms.why_refused)
    helps = " help(x) explains any name." * ("stdout" in terms.grants)
    parts = [_introduction(terms) + helps, _RESULTS, _overlap(terms, catalogue)]
    parts += [_section(name, g.interface, catalogue) for name, g in terms.grants.items()]
    parts += _classes({*catalogue.handles, *catalogue.records, *catalogue.enums}, terms, catalogue)
    parts += [_limits(terms), _example(terms)]
    return "\n\n".join(filter(None, parts))


def describe_briefly(terms: Terms, most: int) -> str:
    """Return the essentials in at most `most` characters, with a pointer to `help` for the rest."""
    catalogue = Catalogue(terms.grants, terms.why_refused)
    helps = _HELP * ("stdout" in terms.grants)
    head = "\n".join(
        filter(None, [_introduction(terms), helps, _RESULTS, _overlap(terms, catalogue)])
    )
    tail = f"A run has {terms.limits.seconds:g} s. {_example(terms)}"
    if (room := most - len(head) - len(tail) - 2) < 0:  # very many packages or grants
        return f"{helps}\n{_RESULTS}\n{_introduction(terms)}"[: most - 1] + "…"
    members = outline(terms, room + len(tail))
    parts = [head, members, tail] if len(members) <= room else [head, members]
    return "\n".join(filter(None, parts))


def help_on(terms: Terms, name: str) -> str | None:
    """Return the text on a grant, a class or a member, or None. The name "" gives the prompt."""
    if not name:
        return describe(terms)
    catalogue = Catalogue(terms.grants, terms.why_refused)
    interfaces = catalogue.handles | {n: grant.interface for n, grant in terms.grants.items()}
    owner, _, own_name = name.rpartition(".")
    if name in interfaces:
        text = _section(_global_for(name, interfaces, terms), interfaces[name], catalogue)
        reached = catalogue.reached_from(catalogue.members(interfaces[name]).values()) - {name}
    elif cls := catalogue.records.get(name) or catalogue.enums.get(name):
        text, reached = "", catalogue.reached_from(types=[cls])
    elif owner in interfaces and (member := interfaces[owner].members.get(own_name)):
        text = _line(f"{_global_for(owner, interfaces, terms)}.{own_name}", member, catalogue)
        if reason := terms.why_refused(member):
            return f"{text}\nIt can't be used here. {reason}"
        reached = catalogue.reached_from([member])
    else:
        return None
    return "\n\n".join(filter(None, [text, *_classes(reached, terms, catalogue)]))


def _global_for(name: str, interfaces: Mapping[str, Interface], terms: Terms) -> str:
    """Turn a class's name into the name of its only global, such as `FileSystem` into `fs`."""
    held = [n for n, grant in terms.grants.items() if grant.interface is interfaces[name]]
    return held[0] if len(held) == 1 else name


def _classes(names: Collection[str], terms: Terms, catalogue: Catalogue) -> Iterator[str]:
    granted = {grant.interface for grant in terms.grants.values()}
    for name, interface in catalogue.handles.items():
        if name in names and interface not in granted:
            yield _section(name, interface, catalogue)
    yield "\n".join(_data_types(names, catalogue))


def _introduction(terms: Terms) -> str:
    names = ", ".join(terms.grants)
    sentences = [
        f"Write a Python {sys.version_info.major}.{sys.version_info.minor} script.",
        "Its value is its last expression, or what `def runTask(...)` returns. runTask is called "
        "for you, with the globals that it names as parameters.",
        f"These globals need no import or await: {names}." if names else "",
        _imports(terms),
        _network_and_programs(terms),
    ]
    sentences.append("print() works." if "stdout" in terms.grants else "Nothing can be printed.")
    if "stdout" in terms.grants and any(
        name.startswith(("matplotlib", "seaborn")) for name in terms.modules
    ):
        sentences.append("plt.show() shows a chart.")
    if "stdout" in terms.grants and terms.notebook:
        sentences.append("As in Jupyter, display(x), the last expression and figures are shown.")
    if "fs" in terms.grants:
        sentences.append("open() works, on paths relative to the data directory. /tmp is scratch.")
        sentences.append("The data directory is read-only." if terms.no_writes else "")
    else:
        sentences.append("open() and other uses of files fail.")
    for point in terms.mounts.points:
        if alias := terms.mounts.aliases.get(point):
            sentences.append(f"{point} is another name for {alias.rstrip('/')}.")
        else:
            sentences.append(f"{point} is a read-only folder.")
    return " ".join(filter(None, sentences))


def _imports(terms: Terms) -> str:
    standard = "the standard library"
    if terms.pool.isolation != "kernel":
        standard = "standard modules that don't act on the system"
    packages = f"{', '.join(terms.modules)} and " if terms.modules else ""
    return f"You can import only {packages}{standard}."


def _network(terms: Terms) -> str:
    """Say how to use each granted `Http`, and which hosts it allows."""
    sentences = []
    for name in terms.grants:
        if hosts := allowed_hosts(terms.grants, name):
            ways = [name]
            if name == "http":
                ways.append("urllib.request")
                clients = {"requests": "requests", "pandas": "pandas.read_csv(url)"}
                ways += [way for module, way in clients.items() if module in terms.modules]
            sentences.append(f"Make HTTP requests with {', '.join(ways)}. {hosts}")
    return " ".join(sentences)


def _network_and_programs(terms: Terms) -> str:
    http = _network(terms)
    network = f"{http} There is no other network" if http else "There is no network"
    if not terms.pool.started.trapped:
        return f"{network}{', and no' if http else ','} subprocess or thread."
    if not (terms.has_programs and terms.limits.processes):
        return f"{network}{', and no' if http else ' or'} subprocess."
    shell = " or !command" * terms.notebook
    return f"{network}. subprocess{shell} runs programs, such as {list_programs()}."


def list_programs() -> str:
    return ", ".join(["python", *system_programs.well_known()])


def _overlap(terms: Terms, catalogue: Catalogue) -> str:
    """Name the async members, which `gather` can overlap. That needs a worker with threads."""
    granted = {name: grant.interface for name, grant in terms.grants.items()}
    held = {name: each for name, each in catalogue.handles.items() if each not in granted.values()}
    names = []
    for name, interface in (granted | held).items():
        methods = {n: m for n, m in catalogue.members(interface).items() if not m.is_property}
        found = [f"{name}.{n}" for n, member in methods.items() if member.is_async]
        names += [name] if found and len(found) == len(methods) else found
    if not (names and terms.pool.started.trapped):
        return ""
    return (
        f"Calls of {', '.join(names)} can overlap if you import asyncio and write "
        "`await asyncio.gather(*[f(x) for x in items])`."
    )


def _section(name: str, interface: Interface, catalogue: Catalogue) -> str:
    if function := interface.members.get(messages.FUNCTION):
        return _line(name, function, catalogue)
    lines = [f"# {name}: {_one_line(interface.doc)}" if interface.doc else f"# {name}"]
    lines += [
        _line(f"{name}.{n}", member, catalogue)
        for n, member in catalogue.members(interface).items()
    ]
    return "\n".join(lines)


def _line(name: str, member: Member, catalogue: Catalogue) -> str:
    returns = member.signature.return_annotation
    spelled = "" if returns is Any or returns is type(None) else spell(returns, catalogue.name)
    if member.is_property:
        line = f"{name}: {spelled or 'Any'}"
    else:
        line = f"{name}({member.spell_parameters(catalogue.name)})" + (spelled and f" -> {spelled}")
    return f"{line}  # {_one_line(member.doc)}" if member.doc else line


def _data_types(names: Collection[str], catalogue: Catalogue) -> Iterator[str]:
    records = {name: cls for name, cls in catalogue.records.items() if name in names}
    if records:
        yield "# Records. Read their fields as attributes. To pass one as an argument, use a dict."
    for name, cls in records.items():
        required = required_fields(cls)
        fields = ", ".join(
            f"{field}: {spell(kind, catalogue.name)}{'' if field in required else ' = ...'}"
            for field, kind in fields_of(cls).items()
        )
        plain = "dict" if issubclass(cls, dict) else "tuple" if issubclass(cls, tuple) else ""
        yield f"{name}({fields})" + (plain and f"  # a plain {plain}, with no attributes")
    for name, kind in catalogue.enums.items():
        if name in names:
            yield f"{name} = {' | '.join(repr(member.value) for member in kind)}"


def _limits(terms: Terms) -> str:
    limits = terms.limits
    each = [f"{limits.seconds:g} s", f"{limits.memory_mb} MB of memory"]
    each += [f"{limits.output_chars} characters of output", f"{limits.calls} calls"]
    if not terms.no_writes:
        each += [f"{limits.write_mb:g} MB written", f"{limits.files} new files"]
    if terms.pool.started.trapped:
        each.append(f"{limits.threads} threads, {limits.processes} processes")
    return f"Limits: {', '.join(each)}, {limits.handles} open handles."


def _example(terms: Terms) -> str:
    without_pdfs = _PLAIN_EXAMPLE if "fs" in terms.withheld else _FILE_EXAMPLE
    code = without_pdfs if "pdfReader" in terms.withheld else _PDF_EXAMPLE
    return f"Example:\n```python\n{code}\n```"


def _one_line(text: str) -> str:
    return " ".join(text.split())
