"""`describe()`: what a model must know to write a script, from the grants' own signatures."""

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
A Result is Ok(value) or Err(error, code), with those attributes. Use `match`, .isOk, .unwrap() \
(raises on an Err) or .unwrapOr(default). Check each one."""
_HELP_FIRST = """\
help(x) explains a global, class or member; help() all, and the limits."""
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
    helps = " help(x) explains x." * ("stdout" in terms.grants)
    parts = [_introduction(terms) + helps, _RESULTS, _overlap(terms, catalogue)]
    parts += [_section(name, g.interface, catalogue) for name, g in terms.grants.items()]
    parts += _classes({*catalogue.handles, *catalogue.records, *catalogue.enums}, terms, catalogue)
    parts += [_limits(terms), _example(terms)]
    return "\n\n".join(filter(None, parts))


def describe_briefly(terms: Terms, most: int) -> str:
    """The essentials in `most` characters, and the way to the rest."""
    catalogue = Catalogue(terms.grants, terms.why_refused)
    helps = _HELP_FIRST * ("stdout" in terms.grants)
    head = "\n".join(
        filter(None, [_introduction(terms), helps, _RESULTS, _overlap(terms, catalogue)])
    )
    tail = f"A run has {terms.limits.seconds:g} s. {_example(terms)}"
    if (room := most - len(head) - len(tail) - 2) < 0:  # for the names of very many packages
        return f"{helps}\n{_RESULTS}\n{_introduction(terms)}"[: most - 1] + "…"
    members = outline(terms, room + len(tail))
    parts = [head, members, tail] if len(members) <= room else [head, members]
    return "\n".join(filter(None, parts))


def help_on(terms: Terms, name: str) -> str | None:
    """What a script's `help` prints for a grant, a class or a member, or for "" of everything."""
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
    """A worker names an object by its class, but a script calls a grant's members on the global."""
    held = [n for n, grant in terms.grants.items() if grant.interface is interfaces[name]]
    return held[0] if len(held) == 1 else name


def _classes(names: Collection[str], terms: Terms, catalogue: Catalogue) -> Iterator[str]:
    granted = {grant.interface for grant in terms.grants.values()}
    for name, interface in catalogue.handles.items():
        if name in names and interface not in granted:
            yield _section(name, interface, catalogue)
    yield "\n".join(_data_types(names, catalogue))


def _introduction(terms: Terms) -> str:
    names, which = ", ".join(terms.grants), " that compute" * (terms.pool.isolation != "kernel")
    sentences = [
        f"Write a Python {sys.version_info.major}.{sys.version_info.minor} script.",
        "Its result is its last expression, or what `def runTask(...)` returns; that is called "
        "for you, with globals of its parameters' names.",
        f"These globals need no import and no await: {names}." if names else "",
        f"You can import the standard modules{which}, "
        + (f"and {', '.join(terms.modules)}." if terms.modules else "and no other package."),
        _processes(terms),
    ]
    sentences.append("print() works." if "stdout" in terms.grants else "Nothing can be printed.")
    if "stdout" in terms.grants and any(
        name.startswith(("matplotlib", "seaborn")) for name in terms.modules
    ):
        sentences.append("plt.show() shows a chart.")
    if "stdout" in terms.grants and terms.notebook:
        sentences.append("As in Jupyter, display(x), the last expression and figures are shown.")
    if "fs" in terms.grants:
        sentences.append("Files work as usual, on relative paths; /tmp is scratch.")
        sentences.append("The data directory is read-only." if terms.no_writes else "")
    else:
        sentences.append("open() and other uses of files fail.")
    for point in terms.mounts.points:
        if alias := terms.mounts.aliases.get(point):
            sentences.append(f"{point} is another name for {alias.rstrip('/')}.")
        else:
            sentences.append(f"{point} is a read-only folder.")
    return " ".join(filter(None, sentences))


def _network(terms: Terms) -> str:
    """Name the hosts of each `Http`, under whatever name it is granted."""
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


def _processes(terms: Terms) -> str:
    ways = _network(terms)
    lack = f"{ways} There is no other network" if ways else "There is no network"
    if not terms.pool.started.trapped:
        return f"{lack}{', and no' if ways else ','} subprocess or thread."
    if not (terms.has_programs and terms.limits.processes):
        return f"{lack}{', and no' if ways else ' or'} subprocess."
    shell = " or !command" * terms.notebook
    return f"{lack}. subprocess{shell} runs programs, such as {list_programs()}."


def list_programs() -> str:
    return ", ".join(["python", *system_programs.well_known()])


def _overlap(terms: Terms, catalogue: Catalogue) -> str:
    """Which calls are worth a `gather`. Without threads, a script has no asyncio."""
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
        f"Calls of {', '.join(names)} can overlap: `import asyncio`, and "
        "`await asyncio.gather(*[f(x) for x in items])`."
    )


def _section(name: str, interface: Interface, catalogue: Catalogue) -> str:
    if function := interface.members.get(messages.FUNCTION):
        return _line(name, function, catalogue)
    lines = [f"# {name}: {_flat(interface.doc)}" if interface.doc else f"# {name}"]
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
    return f"{line}  # {_flat(member.doc)}" if member.doc else line


def _data_types(names: Collection[str], catalogue: Catalogue) -> Iterator[str]:
    records = {name: cls for name, cls in catalogue.records.items() if name in names}
    if records:
        yield "# Records: the fields are attributes. To pass one, give a dict with those keys."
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


def _flat(text: str) -> str:
    return " ".join(text.split())
