"""The kernel's end of trapped calls, which is seccomp user notification."""

import contextlib
import errno
import fcntl
import os
import struct

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC050_2100, 0xC018_2101, 0x4018_2103, 0x4008_2104
_IS_VALID = 0x4008_2102
_CALL = struct.Struct("=Q")
NOTICE = struct.Struct("=QI4xi12x6Q")  # id, thread, call number, arguments
_RESPONSE = struct.Struct("=QqiI")  # id, value, error, flags
_ADDITION = struct.Struct("=QIIII")  # id, flags, our descriptor, its number there, its flags there
_CONTINUE = _AT_THAT_NUMBER = _WAKE_ON_THIS_CORE = 1
_AND_ANSWER = 2

ANSWERED = -(1 << 20)  # a result that says that the call has been answered, or will be


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.inbox: int | None = None  # if a router reads the calls, the pipe by which they come
        with contextlib.suppress(OSError):  # before Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_THIS_CORE)

    def receive(self) -> tuple[int, ...] | None:
        """Return the waiting call's id, thread, number and six registers.

        Call this when the descriptor is readable. It returns None if the thread has stopped
        waiting.
        """
        if self.inbox is not None:
            passed_on = NOTICE.unpack(os.read(self.inbox, NOTICE.size))
            return passed_on if self.is_waiting(passed_on[0]) else None
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, notice := bytearray(NOTICE.size))
        except (FileNotFoundError, InterruptedError):
            return None
        return NOTICE.unpack(notice)

    def answer(self, call: int, result: int | None) -> None:
        """A result below 0 is minus an errno. With None, the kernel goes on to make the call."""
        if result is None:
            response = _RESPONSE.pack(call, 0, 0, _CONTINUE)
        else:
            response = _RESPONSE.pack(call, *((result, 0) if result >= 0 else (0, result)), 0)
        try:  # noqa: SIM105 (this runs for every call)
            fcntl.ioctl(self.descriptor, _SEND, response)
        except FileNotFoundError:  # the thread has been killed
            pass

    def answer_with(self, call: int, descriptor: int, flags: int) -> None:
        """Answer an open with a copy of `descriptor`, which is then closed."""
        try:
            self._add(call, _AND_ANSWER, descriptor, 0, flags)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            self.answer(call, self._add(call, 0, descriptor, 0, flags))  # before Linux 5.14
        finally:
            os.close(descriptor)

    def is_waiting(self, call: int) -> bool:
        try:
            fcntl.ioctl(self.descriptor, _IS_VALID, _CALL.pack(call))
        except FileNotFoundError:
            return False
        return True

    def give(self, call: int, descriptor: int) -> int:
        """Give the caller a copy of `descriptor` that `execve` closes, and return its number."""
        return self._add(call, 0, descriptor, 0, os.O_CLOEXEC)

    def replace(self, call: int, number: int, descriptor: int, flags: int) -> None:
        """Put a copy of `descriptor` in the place of the caller's descriptor `number`."""
        self._add(call, _AT_THAT_NUMBER, descriptor, number, flags)

    def _add(self, call: int, how: int, descriptor: int, number: int, flags: int) -> int:
        request = bytearray(_ADDITION.pack(call, how, descriptor, number, flags & os.O_CLOEXEC))
        return int(fcntl.ioctl(self.descriptor, _ADD_DESCRIPTOR, request))
