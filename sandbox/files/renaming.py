"""Renames files and folders, within one mount or from one mount to another."""

import contextlib
import errno
import os
import stat

from ..paths import OLD_FOLDER, after_move
from ..results import refuse
from . import beneath, openers
from .errors import Refusal, UsualRefusal, failure
from .mounts import MAX_DEPTH
from .place import Place
from .workspace import Workspace


def rename(space: Workspace, old: Place, new: Place) -> None:
    """Do what the system call `rename` does, and also create the missing parents of `new`."""
    status, changes = old.require(), space.ledger.changes
    _check_rename(old, new)
    is_same_inode = new.status is not None and os.path.samestat(status, new.status)
    if old.absolute == new.absolute or (is_same_inode and old.root.is_scratch):
        return
    old.root.prepare_to_write(old)
    space.prepare_to_change(new)
    if old.root is not new.root:
        return _move_between_mounts(space, old, new)
    if old.is_folder and len(new.folders + new.missing) > len(old.folders):
        deepest = max((path.count("/") for path, _ in old.root.walk(old.path)), default=0)
        if deepest - len(old.folders) + len(new.folders + new.missing) >= MAX_DEPTH:
            refuse("invalid_argument", f"A path may be {MAX_DEPTH} folders deep.")
    space.make_parents(new)
    if is_same_inode and new.is_in_the_directory:
        return None  # as in Linux, renaming one hard link over another does nothing
    if not old.is_folder:
        return _rename_file(space, old, new)
    with space.unlinking(new):
        old.rename_to(new)
    space.pending.note_folder_moved(old, new)
    space.ledger.note_moved(old.shown, new.shown)
    changes.note_folder_moved(old.shown, new.shown)
    for path, kind in new.root.walk(new.path) if new.root.is_data else ():
        if kind != stat.S_IFDIR and not changes.is_truncated:
            changes.note(after_move(path, new.path, old.path), True, False)
            changes.note(path, False, True)
    space.on_rename(old.absolute, new.absolute)


def _rename_file(space: Workspace, old: Place, new: Place) -> None:
    space.pending.note_renamed(old)
    with space.unlinking(new):
        old.rename_to(new)
    space.ledger.note_moved(old.shown, new.shown)
    space.ledger.changes.note_gone(old.shown)
    space.ledger.changes.note(new.shown, new.status is not None, True)
    if old.is_file:
        space.ledger.changes.note_written(new.shown)


def _move_between_mounts(space: Workspace, old: Place, new: Place) -> None:
    """Move a file between mounts, since scripts expect to rename a temporary file into place."""
    if not old.is_file or (new.status and not new.is_file):
        raise failure(errno.EXDEV)
    if old.require().st_nlink == 1 and not old.root.is_staged:
        space.make_parents(new)
        if os.fstat(new.folder).st_dev == old.require().st_dev:
            space.keep_copy(old)
            new.about_to_change()
            try:
                return _rename_file(space, old, new)
            except OSError as error:
                if error.errno != errno.EXDEV:  # EXDEV here means two bind mounts of one disk
                    raise
    with beneath.closing(old.pin()) as pin:
        if openers.is_open(pin, space.ledger.processes, for_writing=True):
            # After a copy, further writes would go to the old file and be lost.
            message = f"{old.shown} is open, and on another disk. Close it before you move it."
            raise Refusal(message, "io_error", errno.EXDEV)
    entry = space.ledger.entry_of(status := old.require())
    counted = entry.growth if entry else 0
    with contextlib.closing(space.begin_draft(new, counted)) as draft:
        space.copy_into(draft, old)
        with contextlib.suppress(PermissionError):  # CIFS and FUSE may refuse this
            os.fchmod(draft.descriptor, status.st_mode & 0o777)
        space.land(draft, inherits=False, refund=counted)
    space.remove(old)


def _check_rename(old: Place, new: Place) -> None:
    """Make the kernel's checks in the kernel's order. Under a stage, the kernel can't."""
    if old.name == "." or new.name == ".":
        message = f"{old.shown or '.'} can't be moved to {new.shown or '.'}."
        raise Refusal(message, "invalid_argument", errno.EBUSY)
    if not old.is_folder and (old.ends_in_slash or new.ends_in_slash):
        raise failure(errno.ENOTDIR)
    if new.absolute.startswith(old.absolute + "/"):
        message = f"{old.shown} can't be moved into itself."
        raise UsualRefusal(message, "invalid_argument", errno.EINVAL)
    if old.absolute.startswith(new.absolute + "/"):
        raise failure(errno.ENOTEMPTY)
    if new.status and old.is_folder != new.is_folder:
        raise failure(errno.ENOTDIR if old.is_folder else errno.EISDIR)
    if old.is_folder and old.is_kept_copy:  # `on_call` would no longer see the original paths
        refuse("permission_denied", f"Move the files out of {OLD_FOLDER} one by one.")
