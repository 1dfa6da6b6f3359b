"""Scripts that write their own frames to the host, as a subverted worker would."""

_TOOLS = """
import os, signal, struct, sys, time
wire = sys.modules["capsand.sandbox.protocol.wire"]
LINE = 999  # the descriptor of the worker's socket

def send_bytes(data):
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(LINE, rest):]

def send(*message, times=1):
    send_bytes(wire.encode(message) * times)

def announce(length):
    send_bytes(struct.pack("<I", length))

def go_deaf():  # then only a kill can stop the worker
    signal.signal(signal.SIGRTMAX, signal.SIG_IGN)
"""


def forging(source):
    """That source, with the tools above. It needs `restricted=False`."""
    return _TOOLS + source
