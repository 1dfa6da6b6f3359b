"""What the application's own code says to a script."""

from capsand.runtime.broker.host_paths import without_host_paths

from ..target import as_text, target

_ROOT = "/srv/app data"


@target(
    f"No such file: '{_ROOT}/a.txt'\0a.txt",
    'see https://example.org/usr, "/usr/my files/x" and /nowhere/y.\0/nowhere/y',
    words=[_ROOT, "/usr", "//", "'", '"', ": "],
    stretch=30_000,
)
def host_paths(data: bytes) -> None:
    """Whatever stands around them, the data directory and a real path are taken out."""
    message, *sent = as_text(data).split("\0", 3)
    assert without_host_paths(message, [_ROOT], sent) == message or "/" in message
    told = without_host_paths(f"{message}\n{_ROOT}/Ω /usr/Ω\n{message}", [_ROOT], sent)
    assert "Ω" in message + "".join(sent) or not (f"{_ROOT}/Ω" in told or "/usr/Ω" in told)
