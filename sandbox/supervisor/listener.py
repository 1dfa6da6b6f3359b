"""Receives and answers trapped calls through seccomp user notification: seccomp_unotify(2)."""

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
_ADDFD = struct.Struct("=QIIII")  # id, flags, our descriptor, its new number, its new flags
_CONTINUE = _ADDFD_SETFD = _SYNC_WAKE_UP = 1
_ADDFD_SEND = 2

ANSWERED = -(1 << 20)  # a handler's result when it has answered the call itself, or will later


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.inbox: int | None = None  # in a forked session, the pipe from the router
        with contextlib.suppress(OSError):  # before Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self) -> tuple[int, ...] | None:
        """Return the waiting call's id, thread, number and six registers.

        Call this when the descriptor is readable. Return None if the thread is no longer waiting.
        """
        if self.inbox is not None:
            routed = NOTICE.unpack(os.read(self.inbox, NOTICE.size))
            return routed if self.is_waiting(routed[0]) else None
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, notice := bytearray(NOTICE.size))
        except (FileNotFoundError, InterruptedError):
            return None
        return NOTICE.unpack(notice)

    def answer(self, call: int, result: int | None) -> None:
        """Answer a call. A negative result is an errno, and None lets the kernel run the call."""
        if result is None:
            response = _RESPONSE.pack(call, 0, 0, _CONTINUE)
        elif result >= 0:
            response = _RESPONSE.pack(call, result, 0, 0)
        else:
            response = _RESPONSE.pack(call, 0, result, 0)
        try:  # noqa: SIM105 (this runs for every call)
            fcntl.ioctl(self.descriptor, _SEND, response)
        except FileNotFoundError:  # the thread has been killed
            pass

    def answer_with(self, call: int, descriptor: int, flags: int) -> None:
        """Answer an open with a copy of `descriptor`, which is then closed."""
        try:
            self._add(call, _ADDFD_SEND, descriptor, 0, flags)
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
        """Give the caller a close-on-exec copy of `descriptor`, and return its number there."""
        return self._add(call, 0, descriptor, 0, os.O_CLOEXEC)

    def replace(self, call: int, number: int, descriptor: int, flags: int) -> None:
        """Replace the caller's descriptor `number` by a copy of `descriptor`."""
        self._add(call, _ADDFD_SETFD, descriptor, number, flags)

    def _add(self, call: int, how: int, descriptor: int, number: int, flags: int) -> int:
        request = bytearray(_ADDFD.pack(call, how, descriptor, number, flags & os.O_CLOEXEC))
        return int(fcntl.ioctl(self.descriptor, _ADD_DESCRIPTOR, request))
