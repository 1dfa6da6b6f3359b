"""What this worker has been told of its files."""

import os

from ... import paths


class Mount:
    is_trapped = False
    is_active = False  # not while the fork server loads its libraries
    is_plain = has_programs = False
    has_data = True  # false where `fs` is withheld
    points: tuple[str, ...] = (*paths.DATA_ROOTS, *paths.SCRATCH_ROOTS)  # where there are mounts
    library: tuple[str, ...] = ()  # each with a slash at its end

    def is_library(self, path: str) -> bool:
        return (os.path.normpath(path) + "/").startswith(self.library)

    def is_the_scripts(self, path: str) -> bool:
        """Return whether a path may lie in a mount, and so is not one of Python's own."""
        if not path.startswith("/"):
            return True
        is_inside = any(paths.below(point, path) is not None for point in self.points)
        return is_inside and not self.is_library(path)


mount = Mount()
