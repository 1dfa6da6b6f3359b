"""Validates `mounts=`, and turns it into the read-only folders and aliases of a mount table."""

import os
import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from ...capabilities.fs.directory import DataDirectory
from ...sandbox.paths import DATA_ROOT, DATA_ROOTS, SCRATCH_ROOTS, below

_MOST_MOUNTS = 32
_RESERVED = (*DATA_ROOTS, *SCRATCH_ROOTS, "/dev", "/etc", "/proc", "/sys")


class Mounts(NamedTuple):
    read_only: dict[str, DataDirectory]
    aliases: dict[str, str]  # other names for folders of the data directory
    points: tuple[str, ...]  # the keys that the application gave


def open_mounts(mounts: Mapping[str, str | os.PathLike[str]], data: DataDirectory) -> Mounts:
    if not isinstance(mounts, Mapping):
        raise TypeError('mounts must be a dict, such as {"/skills": "folder"}')
    if len(mounts) > _MOST_MOUNTS:
        raise ValueError(f"mounts may have {_MOST_MOUNTS} folders. Mount one that holds them.")
    points: list[str] = []
    read_only, aliases, top = {}, dict.fromkeys(DATA_ROOTS[1:], DATA_ROOT), data.host_paths[0]
    for name, host_path in mounts.items():
        points.append(point := _checked_point(name, [*_RESERVED, *points]))
        folder = DataDirectory(host_path, f"the mount {point}")
        if (inside := below(top.rstrip("/"), folder.host_paths[0])) is not None:
            aliases[point] = f"{DATA_ROOT}/{inside}"
            continue
        read_only[point] = folder
        # Seen through this mount, the data directory would escape `on_call` and the stage.
        if (way_down := below(folder.host_paths[0].rstrip("/"), top)) is not None:
            aliases[f"{point}/{way_down}"] = DATA_ROOT
    return Mounts(read_only, aliases, tuple(points))


def _checked_point(name: object, taken: list[str]) -> str:
    if not (isinstance(name, str) and name.startswith("/") and "\0" not in name):
        raise ValueError(
            f'a mount\'s name must be an absolute path such as "/skills", not {name!r}'
        )
    point = "/" + posixpath.normpath(name).lstrip("/")
    for other in taken:
        if point == "/" or below(other, point) is not None or below(point, other) is not None:
            raise ValueError(
                f"{name!r} can't name a mount, since it overlaps {other}. Use another."
            )
    return point
