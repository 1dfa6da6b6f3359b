"""However a script fills its memory, the run says so and a session goes on."""

import sys

import pytest

from capsand.runtime import Limits, SandboxRuntime

HOGS = [
    "x = {}\nwhile True: x[len(x)] = str(len(x))",
    "x = None\nwhile True: x = (x, 1.5 * len([x]))",
]


@pytest.mark.parametrize("isolation", ["kernel", "process"])
@pytest.mark.parametrize("hog", HOGS)
def test_a_session_keeps_its_state_through_many_memory_errors(hog, isolation, data):
    for memory_mb in range(8, 14):
        runtime = SandboxRuntime(data, isolation=isolation, limits=Limits(memory_mb=memory_mb))
        with runtime.session() as session:
            session.run("kept = 7")
            for name in "abc":
                outcome = session.run(hog.replace("x", name))
                assert (outcome.error.kind, outcome.state_lost) == ("memory", False)
            assert session.run("kept").value == 7
            # From 3.13, freeing a long chain needs stack, which a full address space can't give.
            if hog is HOGS[0] or isolation == "kernel" or sys.version_info < (3, 13):
                assert session.run("del a\nkept").value == 7
