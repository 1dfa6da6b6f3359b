"""How to write a value whose number format hides part of it. Workers import this too."""


def with_stored(shown: str, stored: str) -> str:
    """Write `1.2 (=1.234)`: the text that is shown, and then the value that is stored."""
    return f"{shown} (={stored})".lstrip()
