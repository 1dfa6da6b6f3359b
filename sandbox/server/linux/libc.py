"""Makes the system calls that `os` lacks, through ctypes."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def syscall(name: str, number: int, *arguments: int | bytes | None) -> int:
    return _checked(name, _libc.syscall(ctypes.c_long(number), *_words(arguments)))


def call(name: str, *arguments: int | bytes | None) -> int:
    return _checked(name, getattr(_libc, name)(*_words(arguments)))


def address_of(data: bytes) -> int:
    """Return the address of the bytes, which is valid while the caller keeps `data`."""
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def _words(arguments: tuple[int | bytes | None, ...]) -> list[object]:
    # ctypes would pass a plain int as 32 bits, leaving the upper half of its register undefined.
    return [ctypes.c_long(item) if isinstance(item, int) else item for item in arguments]


def _checked(name: str, result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


# Look these up once, in the fork server.
_ = _libc.prctl, _libc.capset
