"""A script's `help`. It asks the host about a capability, and prints any other docstring."""

import contextlib

from ..protocol import messages
from . import proxies
from .host_client import host

_NOTHING = object()


def print_help(topic: object = _NOTHING) -> None:
    """help(fs), help(PDF) and help(fs.openPDF) describe those. help() describes all there is."""
    name = "" if topic is _NOTHING else topic if isinstance(topic, str) else proxies.name_of(topic)
    text = name is not None and host.ask(messages.frame(messages.Help(name[:200])))
    print(text or (f"There is no help on {name!r}. Try help()." if name else _described(topic)))


def _described(topic: object) -> str:
    import inspect

    heading = str(getattr(topic, "__name__", type(topic).__name__))
    with contextlib.suppress(TypeError, ValueError):
        heading += str(inspect.signature(topic))  # type: ignore[arg-type]
    return f"{heading}\n{inspect.getdoc(topic) or ''}".rstrip()
