"""What the host sends to a parser's fork server and workers. Both sides import this."""

from typing import Any, NamedTuple


class Loading(NamedTuple):
    """The settings of the fork server's program."""

    source: str | bytes  # "module:Class", or the pickle of an application's parser
    modules: tuple[str, ...]
    import_from: tuple[str, ...]
    settings: tuple[Any, ...]  # for the class's `preload`
    blames_the_file: bool


class Opening(NamedTuple):
    """A worker's first message. It comes with the descriptor of the file, if there is one."""

    seconds: float  # the time limit of each question
    arguments: tuple[Any, ...]  # for the parser's constructor, after the file


class Question(NamedTuple):
    """A call of one of the parser's methods. The worker answers with an Ok or an Err."""

    method: str  # "" only constructs the parser
    arguments: tuple[Any, ...] = ()


# The code of an Err for a library's exception. The host gives it the parser's code and wording.
RAISED = "raised"
