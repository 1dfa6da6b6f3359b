"""Waits and time limits that are short on an idle machine, and still hold on a crowded one."""

import time

from capsand.sandbox.host.launcher import ForkServer
from capsand.sandbox.protocol import messages


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def time_limits(seconds=0.1):
    """Ever longer limits. Leave the loop once the work got as far as the test needs, in time.

    What the test waits for itself must grow with the limit, so that a fault shows at each of them.
    """
    while seconds < 30:
        yield seconds
        seconds *= 4
    raise AssertionError("no time limit was long enough")


def run_out(target, source, until=lambda outcome: outcome.stdout, **options):
    """The outcome of an endless script that got far enough before its limit: by default, to print.

    `target` is a runtime or a session. The script may be run more than once.
    """
    outcomes = (target.run(source, seconds=seconds, **options) for seconds in time_limits())
    return next(filter(until, outcomes))


def pauses_come_late(monkeypatch):
    """Have the fork server let a session's worker run on for a minute after each step."""
    order = ForkServer.order

    def order_later(server, action, number, seconds=0, *rest):
        order(server, action, number, 60 if action == messages.PAUSE_AFTER else seconds, *rest)

    monkeypatch.setattr(ForkServer, "order", order_later)
