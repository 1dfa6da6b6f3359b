"""How a value is written when its format leaves part of it out. Both sides import this."""


def with_stored(shown: str, stored: str) -> str:
    """Write `1.2 (=1.234)`: the text that is shown, and then the value that is stored."""
    return f"{shown} (={stored})".lstrip()
