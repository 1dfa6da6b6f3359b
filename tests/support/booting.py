"""Has a fork server or a supervisor run a test's code first, since no patch reaches into them."""

from capsand.sandbox.host import launcher, supervisors

_IMPORT = "from capsand.sandbox."
_command_for = launcher.command_for


def _running_first(code):
    def command_for(module):
        *start, boot = _command_for(module)
        return [*start, boot.replace(_IMPORT, f"\n{code}\n{_IMPORT}")]

    return command_for


def fork_servers_run(code, patch=setattr):
    patch(launcher, "command_for", _running_first(code))


def supervisors_run(code, patch=setattr):
    """Give each run a new supervisor, so that none with this code serves a later test."""
    patch(supervisors, "command_for", _running_first(code))
    patch(supervisors, "take", supervisors.Supervisor)
    patch(supervisors, "give_back", lambda supervisor: supervisor.close())


# Imitates a file system that lacks O_TMPFILE.
NO_UNNAMED_FILES = """
import errno, os
def open_named(path, flags, *mode, open=os.open, **folder):
    if hasattr(os, "O_TMPFILE") and flags & os.O_TMPFILE == os.O_TMPFILE:
        raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))
    return open(path, flags, *mode, **folder)
os.open = open_named
"""
