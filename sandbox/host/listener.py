"""The host's end of a worker's trapped calls. All that is read here is the worker's word."""

import contextlib
import errno
import fcntl
import os
import struct
from typing import NamedTuple

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC050_2100, 0xC018_2101, 0x4018_2103, 0x4008_2104
_NOTICE = struct.Struct("=QI4xi12x6Q")  # id, thread, call number, arguments
_RESPONSE = struct.Struct("=QqiI")  # id, value, error, flags
_ADDITION = struct.Struct("=QIIII")  # id, flags, the host's descriptor, its number there, flags
_CONTINUE = _AT_THAT_NUMBER = _WAKE_ON_THIS_CORE = 1
_LONGEST_PATH = 4096


class Trap(NamedTuple):
    """A system call that a thread of the worker is waiting in."""

    id: int
    thread: int
    number: int
    arguments: tuple[int, ...]  # as the registers held them, so no other thread can change them


class Listener:
    def __init__(self, descriptors: list[int]) -> None:
        self.descriptor, self._memory, self._status = descriptors
        self._is_tuned = False

    def receive(self) -> Trap | None:
        """Call it when the descriptor is readable. None if the thread has stopped waiting."""
        if not self._is_tuned:
            self._is_tuned = True
            with contextlib.suppress(OSError):  # before Linux 6.6
                fcntl.ioctl(self.descriptor, _SET_FLAGS, _WAKE_ON_THIS_CORE)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, notice := bytearray(_NOTICE.size))
        except (FileNotFoundError, InterruptedError):
            return None
        fields = _NOTICE.unpack(notice)
        return Trap(fields[0], fields[1], fields[2], fields[3:])

    def answer(self, trap: Trap, result: int | None) -> None:
        """A result below 0 is minus an errno. With None, the kernel goes on to make the call."""
        value, flags = (0, _CONTINUE) if result is None else (result, 0)
        with contextlib.suppress(FileNotFoundError):  # the thread has been killed or interrupted
            self._ask(_SEND, _RESPONSE.pack(trap.id, max(value, 0), min(value, 0), flags))

    def give(self, trap: Trap, descriptor: int, number: int | None = None) -> int:
        """Copy a descriptor into the worker, in the place of `number` or else at a free one."""
        flags = 0 if number is None else _AT_THAT_NUMBER
        request = _ADDITION.pack(trap.id, flags, descriptor, number or 0, os.O_CLOEXEC)
        return self._ask(_ADD_DESCRIPTOR, request)

    def read(self, address: int, size: int) -> bytes:
        if len(data := self._read_some(address, size)) < size:
            raise OSError(errno.EFAULT, "")
        return data

    def read_path(self, address: int) -> str:
        for size in (256, _LONGEST_PATH):
            data = self._read_some(address, size)
            if (end := data.find(0)) >= 0:
                return os.fsdecode(data[:end])
        raise OSError(errno.ENAMETOOLONG if len(data) == _LONGEST_PATH else errno.EFAULT, "")

    def write(self, address: int, data: bytes) -> None:
        with contextlib.suppress(OSError, OverflowError):
            if os.pwrite(self._memory, data, address) == len(data):
                return
        raise OSError(errno.EFAULT, "")

    def status(self, name: bytes) -> int:
        """A number from the worker's /proc/PID/status, such as b"Threads"."""
        after = os.pread(self._status, 1 << 16, 0).partition(b"\n" + name + b":")[2]
        return int(after.split(None, 1)[0])

    def _read_some(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""

    def _ask(self, request: int, argument: bytes) -> int:
        while True:
            with contextlib.suppress(InterruptedError):
                return int(fcntl.ioctl(self.descriptor, request, bytearray(argument)))
