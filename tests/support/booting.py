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
    """The supervisors that are idle are set aside."""
    patch(supervisors, "command_for", _running_first(code))
    patch(supervisors, "_idle", [])


NO_UNNAMED_FILES = "from capsand.sandbox.files import draft; draft._UNNAMED = 0"
