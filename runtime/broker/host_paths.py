"""The application's own code may name paths of the host, in an Err or an exception."""

import os
import re
from collections.abc import Sequence

# To the closing quote if it is quoted, since a folder's name may have spaces.
_ABSOLUTE_PATH = (
    r"(?<![\w./~-])(?P<quoted>(?<=['\"]))?/+(?P<top>[^\s/'\":]+)"
    r"(?:/(?(quoted)[^'\"\n]*|[^\s'\",:)]*))?"
)


def without_host_paths(message: str, roots: Sequence[str], sent: Sequence[str]) -> str:
    """Paths under `roots` become relative, and others go. What the script `sent` is its own."""
    if "/" not in message:
        return message
    own = "\0".join(text[:5000] for text in sent)

    def replace(match: re.Match[str]) -> str:
        if match["root"]:
            return "" if match["slash"] else "."
        is_url = match[0][1] == "/" != match[0][2]  # what follows two slashes is a host name
        is_real = (
            not is_url and match[0].rstrip(".") not in own and os.path.lexists(f"/{match['top']}")
        )
        return "<path>" if is_real else match[0]

    root = "|".join(re.escape(root) for root in roots if root != "/") or "(?!)"
    inside = rf"(?<![\w.-])(?P<root>{root})(?:(?P<slash>/)|(?![\w-]))"
    # Looking behind first spares a look ahead from each slash of a long run.
    return re.sub(f"{inside}|(?<!/)(?!/+(?:{root})(?![\\w-])){_ABSOLUTE_PATH}", replace, message)
