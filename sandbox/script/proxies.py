"""The handles and frozen records that a script holds in place of the host's objects.

A proxy has no authority of its own. The broker checks every message that a proxy sends.
"""

import enum
import functools
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, ItemsView, KeysView, ValuesView
from types import FunctionType, MethodType
from typing import Any

from .. import paths
from ..protocol import messages, wire
from ..results import Err, Frozen, fields
from ..spelling import nearest
from . import overlap
from .errors import hints
from .errors.discards import warn_if_discarded
from .host_client import host
from .output import STDOUT
from .replacing import unpatched

_AS_LISTS = (range, deque, KeysView, ValuesView, ItemsView)
_handle_classes: dict[str, type] = {}
_grant_classes: set[str] = set()
_record_classes: dict[tuple[str, tuple[str, ...]], type] = {}
_handles: "weakref.WeakValueDictionary[int, Handle]" = weakref.WeakValueDictionary()
# For each proxy function: its handle (None for a method), its member, and whether that is async.
_targets: "weakref.WeakKeyDictionary[Any, tuple[Handle | None, str, bool]]"
_targets = weakref.WeakKeyDictionary()


class Handle:
    __slots__ = ("__weakref__", "_constants", "_number", "_pid")

    def __init__(self, number: int) -> None:
        self._number, self._pid = number, os.getpid()
        self._constants: dict[str, object] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(no_such_member(self, name))

    def __copy__(self, *_: object) -> "Handle":
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle by number, so that a forked child that has inherited the handle can receive it."""
        return _inherited, (self._number,)


class Record(Frozen):
    __slots__ = ()

    def __init__(self, *values: object, **named: object) -> None:
        names: tuple[str, ...] = self.__match_args__
        if len(values) + len(named) != len(names) or named.keys() - names[len(values) :]:
            raise TypeError(f"{type(self).__qualname__} takes {', '.join(names)}")
        for name, value in (*zip(names, values, strict=False), *named.items()):
            object.__setattr__(self, name, value)

    def __reduce__(self) -> Any:
        return _record, (type(self).__qualname__, self.__match_args__, tuple(fields(self).values()))

    def __getattr__(self, name: str) -> Any:
        if name == "__dict__":  # so that vars(record) gives something for json.dumps
            return fields(self)
        raise AttributeError(no_such_member(self, name))


def declare(vocabulary: messages.Vocabulary) -> dict[str, type]:
    """Build the classes in advance. Return the globals that hold record classes, such as `PDF`."""
    for name, members in vocabulary.handles.items():
        _handle_classes[name] = _handle_class(name, *members.items(), is_built_in=True)
    _handle_classes.update({new: _handle_classes[old] for new, old in vocabulary.aliases.items()})
    _grant_classes.update(vocabulary.grants.values())
    owners: dict[str, type] = {}
    for name, names in vocabulary.records.items():
        owner, _, own_name = name.rpartition(".")
        record = record_class(name, names)
        if owner:
            owners.setdefault(owner, _handle_classes.get(owner) or type(owner, (), {}))
            setattr(owners[owner], own_name, record)
    return owners


def revive(tag: str, *parts: Any) -> object:
    if tag == messages.RECORD:
        return _record(*parts)
    if tag == messages.FRAME:
        import pickle

        return pickle.loads(parts[0])
    number, name, members = parts
    if (handle := _handles.get(number)) is None:
        kind = _handle_classes[name] if members is None else _handle_class(name, *members.items())
        handle = _handles[number] = kind(number)
    if members and messages.FUNCTION in members:
        return _function(handle, name, members[messages.FUNCTION] == messages.ASYNC_METHOD)
    return handle


def _inherited(number: int) -> Handle:
    if (handle := _handles.get(number)) is None:
        advice = "Open it before the pool is made, or pass the file's name."
        raise RuntimeError(f"A handle can't move to a process that has not inherited it. {advice}")
    return handle


def _record(name: str, names: tuple[str, ...], values: tuple[object, ...]) -> object:
    return record_class(name, names)(*values)


def numbers_held() -> list[int]:
    return list(_handles)


def built_in_classes() -> dict[str, type]:
    """Return the classes that annotations may name, as in `def runTask(fs: FileSystem)`."""
    records = {name: cls for (name, _), cls in _record_classes.items() if "." not in name}
    return records | _handle_classes


def forget_all() -> None:
    _handles.clear()


def abandon(handle: Handle) -> None:
    """Have the host drop the handle's unfinished work, such as a half-written file."""
    handle._constants.clear()
    host.ask(messages.frame(messages.Abandon(handle._number)))


def as_dict(value: Any) -> dict[str, object] | None:
    """Return the fields of a record or a dataclass, or None for any other value."""
    if isinstance(value, Record):
        return fields(value)
    if hasattr(type(value), "__dataclass_fields__"):
        return {f.name: getattr(value, f.name) for f in sys.modules["dataclasses"].fields(value)}
    return None


def _as_argument(value: object, is_key: bool) -> object:
    if isinstance(value, Handle):
        return wire.Tagged(messages.HANDLE, value._number)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, enum.Enum):
        return value.value
    if type(value).__name__ == "UUID":
        return str(value)
    if isinstance(value, _AS_LISTS) and not is_key:
        return list(value)
    record = None if is_key else as_dict(value)
    return wire.refuse(value) if record is None else record


def _for_the_application(value: object, is_key: bool) -> object:
    """Convert an argument. A path loses its `/data`, which the application does not know."""
    if isinstance(value, os.PathLike) and (path := os.fsdecode(value)).startswith("/"):
        return path if (rest := paths.in_data(path)) is None else rest
    return _as_argument(value, is_key)


def deferred(callee: Any, only_if_async: bool) -> Any:
    """Make a capability's function or method return a coroutine. Leave other callees alone."""
    handle, member, is_async = _target_of(callee)
    if handle is None or (only_if_async and not is_async):
        return callee

    def start(*args: object, **kwargs: object) -> object:
        coroutine: Any = call_later(handle, member, args, kwargs)
        coroutine.__name__ = coroutine.__qualname__ = callee.__name__
        return coroutine

    return start


def name_of(topic: Any) -> str | None:
    """Return the host's name for a handle, a class of handles, a record or a member."""
    handle, member, _ = _target_of(topic)
    if handle is not None:
        owner = type(handle).__qualname__
        return owner if member == messages.FUNCTION else f"{owner}.{member}"
    kind = topic if isinstance(topic, type) else type(topic)
    return kind.__qualname__ if issubclass(kind, (Handle, Record)) else None


def _target_of(callee: Any) -> tuple[Handle | None, str, bool]:
    function = callee.__func__ if type(callee) is MethodType else callee
    if type(function) is not FunctionType or function not in _targets:
        return None, "", False
    handle, member, is_async = _targets[function]
    return handle or getattr(callee, "__self__", None), member, is_async


def _call(handle: Handle, member: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    if host.forward:
        answer = _call_from_child(handle, member, args, kwargs)
    elif threading.active_count() > 1:
        begin = _request(handle, messages.Begin(handle._number, member, args, kwargs))
        answer = overlap.call_beside_threads(begin, revive)
    else:
        answer = host.ask(
            _request(handle, messages.Call(handle._number, member, args, kwargs)), revive
        )
    if type(answer) is Err:
        warn_if_discarded(answer, sys._getframe(2))
    return _closed(handle, answer) if member == "close" else answer


async def call_later(
    handle: Handle, member: str, args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    if host.forward:
        return _call(handle, member, args, kwargs)
    begin = _request(handle, messages.Begin(handle._number, member, args, kwargs))
    answer = await overlap.call_beside_tasks(begin, revive)
    return _closed(handle, answer) if member == "close" else answer


def _call_from_child(
    handle: Handle, member: str, args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    """Call from a forked child. A relative path must start from the child's working directory."""
    first = next(iter((*args, *kwargs.values())), "")
    is_relative = isinstance(first, str | os.PathLike) and not os.path.isabs(first)
    folder = unpatched.getcwd() if is_relative and type(handle).__name__ in _grant_classes else None
    call = messages.Call(handle._number, member, args, kwargs)
    return host.ask(_request(handle, call), revive, folder)


def _request(handle: Handle, call: messages.Call) -> bytes:
    host.has_called = True
    is_built_in = _handle_classes.get(type(handle).__name__) is type(handle)
    return messages.frame(call, _as_argument if is_built_in else _for_the_application)


def _closed(handle: Handle, answer: object) -> object:
    """Remember what `close` returned for a second call, since the host forgets the handle."""
    answer = handle._constants.get("close") if answer is None else answer
    handle._constants = {"close": answer}
    return answer


def _method(name: str, is_async: bool) -> Callable[..., object]:
    def method(self: Handle, /, *args: object, **kwargs: object) -> object:
        return _call(self, name, args, kwargs)

    method.__name__ = method.__qualname__ = name
    _targets[method] = None, name, is_async
    return method


def _function(handle: Handle, name: str, is_async: bool) -> Callable[..., object]:
    def function(*args: object, **kwargs: object) -> object:
        return _call(handle, messages.FUNCTION, args, kwargs)

    function.__name__ = function.__qualname__ = name
    _targets[function] = handle, messages.FUNCTION, is_async
    return function


def _property(name: str, *, is_constant: bool) -> property:
    def read(self: Handle) -> object:
        if name in self._constants:
            return self._constants[name]
        try:
            value = _call(self, name, (), {})
        except AttributeError as error:
            # Python would take this error to mean that the property is missing.
            raise RuntimeError(f"AttributeError: {error}") from None
        if is_constant:
            self._constants[name] = value
        return value

    return property(read)


def println(self: Handle, /, *values: object) -> None:
    STDOUT.write(" ".join(map(str, values)) + "\n")


def write(self: Handle, /, text: str) -> None:
    STDOUT.write(text)


def _leave(self: Handle, error_type: type | None, *_: object) -> None:
    if error_type:
        abandon(self)
    elif isinstance(closed := _call(self, "close", (), {}), Err):
        closed.unwrap()  # `with` has no way to return it


def _release(self: Handle) -> None:
    if self._pid == os.getpid():  # a child's copy of a handle is not its to release
        host.tell(messages.Release(self._number))


@functools.cache
def _handle_class(name: str, *members: tuple[str, str], is_built_in: bool = False) -> type:
    body: dict[str, object] = {"__slots__": (), "__module__": "builtins"}
    for member, kind in members:
        if kind in (messages.METHOD, messages.ASYNC_METHOD):
            body[member] = _method(member, is_async=kind == messages.ASYNC_METHOD)
        elif kind in (messages.PRINT, messages.WRITE):
            body[member] = println if kind == messages.PRINT else write
        else:
            body[member] = _property(member, is_constant=kind == messages.CONSTANT)
    if "close" in body:
        body |= {"__enter__": lambda self: self, "__exit__": _leave}
    elif not is_built_in:  # with no `close`, only this can make room under the limit on handles
        body["__del__"] = _release
    return type(name, (Handle,), body)


def record_class(name: str, names: tuple[str, ...]) -> type:
    if (name, names) not in _record_classes:
        body = {"__slots__": names, "__match_args__": names, "__qualname__": name}
        _record_classes[name, names] = type(name.rpartition(".")[2], (Record,), body)
    return _record_classes[name, names]


def no_such_member(owner: object, name: str) -> str:
    message = f"{type(owner).__qualname__} has no member '{name}'."
    if name.startswith("_"):
        return message
    members = [member for member in dir(type(owner)) if member[0].islower()]
    if name in hints.OF_A_RESULT:
        return f"{message} {hints.not_a_result(name)}"
    if near := nearest(name, members):
        return f"{message} Did you mean '{near}'?"
    return f"{message} It has: {', '.join(members)}."
