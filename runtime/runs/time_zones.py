"""Resolves `timezone=` to the folder in which a worker's C library will find that zone."""

import importlib.util
import os
import re

from ...sandbox.protocol.messages import TimeZone

_NAME = re.compile(r"[\w+-]{1,30}(/[\w+-]{1,30}){0,3}", re.ASCII)


def find_time_zone(name: str) -> TimeZone:
    """Raise for an unknown zone, which the C library would silently treat as UTC."""
    import zoneinfo  # slow to load

    if not isinstance(name, str):
        raise TypeError(f'timezone must be a name such as "Europe/Oslo", not {name!r}')
    tzdata = importlib.util.find_spec("tzdata")
    packaged = (tzdata and tzdata.submodule_search_locations) or ()
    for folder in [*zoneinfo.TZPATH, *(os.path.join(each, "zoneinfo") for each in packaged)]:
        if _NAME.fullmatch(name) and os.path.isfile(path := os.path.join(folder, name)):
            with open(path, "rb") as file:
                if file.read(4) == b"TZif":
                    return TimeZone(name, folder)
    raise ValueError(
        f'there is no time zone {name!r}. Give a name such as "Europe/Oslo", and install the '
        "package tzdata if this machine has no time zones."
    )
