"""Writes a session as a series of sections, and reads such a series into a fresh worker."""

import builtins
import importlib.machinery
import importlib.util
import sys
import time
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ...protocol import messages
from .. import own_modules, source
from ..compiler import Context
from ..errors import locations
from ..host_client import host
from ..policy import dynamic, modules
from . import given, lost, module_state, origins, process_state
from .pickling import Saver
from .stream import Reader, Writer
from .unpickling import PYTHON, Loader, reason_for

_MAIN = "__main__"
_INPUTS, _STATE = "<inputs>", "<state>"  # these are saved as if they were modules
_MADE_BY_IMPORT = {"__builtins__", "__cached__", "__loader__", "__spec__", "__warningregistry__"}
# Deep enough for a chain of 2,000 objects, and shallow enough for the stack of the C pickler.
_RECURSION_WHILE_PICKLING = 10_000
# Freeing millions of objects can outlast the grace period after a timeout, which would cost the
# session its state. So pickling gives up early.
_SHARE_OF_TIME = 0.8


class Snapshots:
    def __init__(self, scope: dict[str, Any], inputs: dict[str, object]) -> None:
        """Record the state before the session's first step, to tell later what has changed."""
        self._scope, self._inputs = scope, inputs
        self._at_first = dict(scope)
        self._settings = process_state.Settings()

    def save(self, steps: int, transfer: messages.Transfer) -> list[str]:
        """Send the session to the host, and return the names that are left out."""
        deadline = time.monotonic() + _SHARE_OF_TIME * transfer.seconds
        writer, own = Writer(), _own_modules()
        entries = process_state.scratch_entries() if transfer.has_supervisor else []
        head = {"python": PYTHON, "restricted": dynamic.is_enforced, "steps": steps, "modules": own}
        head |= self._settings.changes(has_supervisor=transfer.has_supervisor)
        writer.write_json(head | {"has_scratch": bool(entries), "warnings": transfer.warnings})
        if entries:
            process_state.write_scratch(writer, entries, transfer)
        values = self._values(own)
        unsaved = {
            key: reason
            for key, reason in lost.reasons.items()
            if key[0] in (_MAIN, *own) and key not in values
        }
        for (module, name), reason in unsaved.items():
            writer.write_json({"module": module, "name": name, "sources": [], "lost": reason})
        roots = set(map(id, values.values()))
        saver = Saver(given.by_name(self._at_first), {_MAIN, *own}, roots, deadline)
        usual_limit = sys.getrecursionlimit()
        sys.setrecursionlimit(_RECURSION_WHILE_PICKLING)
        try:
            for (module, name), value in values.items():
                if why := _write_value(writer, saver, module, name, value):
                    unsaved[module, name] = why
        finally:
            sys.setrecursionlimit(usual_limit)
        writer.write_json(None)
        writer.flush()
        return _listed(unsaved)

    def resume(self, context: Context) -> int:
        """Take a session from the host, and return how many steps it has run."""
        reader = Reader()
        head = reader.read_json()
        for warning in head["warnings"]:
            host.warn(warning)
        if head["has_scratch"]:
            process_state.read_scratch(reader)
        process_state.apply(head)
        for name, (file, folders) in head["modules"].items():
            _make_own_module(name, file, folders)
        loader = Loader(given.by_name(self._at_first), context, head)
        while entry := reader.read_json():
            module, name, reason = entry["module"], entry["name"], entry.get("lost")
            loader.sources += (origins.Source(*each) for each in entry["sources"])
            try:
                if not reason:
                    value = loader.load(reader.next_section(), name, entry["objects"])
                    self._restore(module, name, value)
            except Exception as error:
                reason = locations.hidden(reason_for(error))
            if reason:
                lost.reasons[module, name] = reason
                if module == _MAIN and (name in self._at_first or name in vars(builtins)):
                    self._scope[name] = lost.Gone(name)
        if names := _listed(lost.reasons):
            host.warn(f"The session was resumed without these names: {', '.join(names)}.")
        return int(head["steps"])

    def _values(self, own: Mapping[str, object]) -> dict[tuple[str, str], object]:
        values = {
            (module, name): value
            for module in (*own, _MAIN)
            for name, value in list(vars(sys.modules[module]).items())
            if type(name) is str and name not in _MADE_BY_IMPORT and type(value) is not lost.Gone
            if module != _MAIN or self._at_first.get(name, self) is not value
        }
        values |= {(_INPUTS, name): value for name, value in self._inputs.items()}
        # The modules' state goes last, since loading a variable may change it.
        return values | {(_STATE, key): state for key, state in module_state.collect().items()}

    def _restore(self, module: str, name: str, value: object) -> None:
        if module == _STATE:
            module_state.restore(name, value)
        else:
            (self._inputs if module == _INPUTS else vars(sys.modules[module]))[name] = value


def _write_value(writer: Writer, saver: Saver, module: str, name: str, value: object) -> str | None:
    """Write the variable's entry and its pickles. Return the reason if it can't be saved."""
    entry: dict[str, Any] = {"module": module, "name": name}
    known = len(saver.sources)
    try:
        pieces, entry["objects"] = saver.dump(value)
    except Exception as error:
        entry["lost"] = locations.hidden(reason_for(error))
    writer.write_json(entry | {"sources": list(saver.sources)[known:]})
    if "lost" not in entry:
        writer.end_section(pieces)
    return entry.get("lost")


def _listed(reasons: Mapping[tuple[str, str], str]) -> list[str]:
    names = (key for key in reasons if key[0] not in (_INPUTS, _STATE))
    return sorted(name if module == _MAIN else f"{module}.{name}" for module, name in names)


def _own_modules() -> dict[str, tuple[str | None, list[str] | None]]:
    """Return the file and the folders of each module that the script wrote, parents first.

    Their variables are saved like the script's own. Importing them again would lose what has
    changed in them, repeat their effects, and run whatever their files hold by then.
    """
    found = {}
    for name, module in list(sys.modules.items()) if source.own_files else ():
        if getattr(module, "__dict__", {}).get("__file__") in source.own_files and name != _MAIN:
            while name in sys.modules:  # a parent may be a folder with no file
                names = vars(sys.modules[name])
                found[name] = names.get("__file__"), [*names.get("__path__", ())] or None
                name = name.rpartition(".")[0]
    return dict(sorted(found.items()))


def _make_own_module(name: str, file: str | None, folders: list[str] | None) -> None:
    if file:
        spec = own_modules.spec_from_file_location(name, file)
    else:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    module: ModuleType = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins)
    sys.modules[name] = module
    modules.count_as_own(name)
