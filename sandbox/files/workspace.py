"""The files of one run or session. Every change to a file or a name goes through a `Workspace`.

The kernel makes each change in place. Before it does, the workspace checks that the place is
writable, has the ledger count what is created, and keeps the old contents of what is destroyed.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator

from ..byte_order import number_of_mark
from ..paths import DATA_ROOT, OLD_FOLDER, WILL_READ
from ..results import refuse
from . import beneath, openers
from .beneath import EXCLUSIVE, LASTING_FLAGS
from .draft import Draft, check_written, copy_contents, copy_times, version
from .errors import Refusal, failure, not_permitted
from .ledger import Entry, Ledger
from .mounts import MountTable
from .pending import Pending
from .permissions import copy_permissions
from .place import Place, identity, is_file

_ATTEMPTS = 20  # another process may make, replace or remove a file while it is being opened
_MOST_WARNINGS = 50
_SET_ID = stat.S_ISUID | stat.S_ISGID


class Workspace:
    def __init__(self, mounts: MountTable, check_time: Callable[[], None] = lambda: None) -> None:
        self.mounts = mounts
        self.check_time = check_time  # is called often during long work, and raises to end it
        self.ledger = Ledger()
        self.pending = Pending(mounts.data, check_time, keeps_old=False)
        self.warnings: list[str] = []
        self.warning_on_failure = ""  # a possible cause, to be reported only if the step fails
        self.folder = DATA_ROOT  # the working directory for calls of `fs`
        self.on_rename: Callable[[str, str], None] = lambda old, new: None  # gets absolute paths
        self.on_folder_removed: Callable[[str], None] = lambda path: None

    def close(self) -> None:
        self.pending.finish(has_failed=False)
        self.ledger.close()

    def warn(self, warning: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)

    # Opening.

    def open(self, place: Place, flags: int, mode: int = 0o666) -> int:
        """Do what the system call `open` does, for a regular file."""
        for _ in range(_ATTEMPTS):
            if place.status is None and flags & os.O_CREAT:
                try:
                    return self._create(place, flags, mode)
                except FileExistsError:
                    pass
            elif place.status is None:
                raise failure(errno.ENOENT)
            elif flags & EXCLUSIVE == EXCLUSIVE:
                raise failure(errno.EEXIST)
            elif place.is_link:
                raise failure(errno.ELOOP)
            elif not flags & (os.O_ACCMODE | os.O_TRUNC):
                return place.open_file(flags & LASTING_FLAGS)
            else:
                try:
                    if (descriptor := self._open_to_write(place, flags)) is not None:
                        return descriptor
                except FileNotFoundError:
                    pass
            place.refresh()
        raise OSError(errno.EBUSY, "it kept changing while it was being opened")

    def keep_copy(self, place: Place) -> None:
        """Keep the contents of a file that is about to be changed in place."""
        if (status := place.require()).st_size and not self.ledger.is_new(status):
            self.pending.keep_copy(place)

    def _create(self, place: Place, flags: int, mode: int) -> int:
        self.prepare_to_add(place)
        self.make_parents(place)
        descriptor = place.open_file(flags & LASTING_FLAGS | EXCLUSIVE, mode & 0o1777)
        try:
            self.ledger.note_made(status := place.require())
            self.ledger.changes.note_written(shown := place.shown, is_new=True)
            self.ledger.watch(descriptor, status, shown)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _open_to_write(self, place: Place, flags: int) -> int | None:
        """Open an existing file. Return None if it was replaced by a copy: the caller retries."""
        place.require_file()
        self.prepare_to_change(place)
        if not flags & os.O_ACCMODE:  # O_RDONLY | O_TRUNC
            os.close(self.open(place, flags | os.O_WRONLY))
            return place.open_file()
        if self._has_other_links(place):
            self._break_hard_links(place)
            return None
        if flags & os.O_TRUNC:
            place.about_to_change()  # or a stage would count "w+" as a read
        will_read = flags & WILL_READ == WILL_READ and place.require().st_size > 0
        descriptor = place.open_file(flags & LASTING_FLAGS)
        try:
            if self._has_other_links(place):  # the file was swapped after the lookup
                raise failure(errno.ENOENT)
            status = place.require()
            if will_read and flags & os.O_APPEND:
                os.lseek(descriptor, _read_byte_order_mark(place), os.SEEK_SET)
            if status.st_mode & _SET_ID:  # a write through a mapping would leave these bits set
                os.fchmod(descriptor, status.st_mode & 0o1777)
            entry = self.ledger.watch(descriptor, status, shown := place.shown)
            # A script that opens a file with "r+" often overwrites it before it truncates it.
            if flags & os.O_TRUNC or (will_read and not flags & os.O_APPEND):
                self.keep_copy(place)
            if flags & os.O_TRUNC:
                os.ftruncate(descriptor, 0)
                self.ledger.note_freed(status)
                self.ledger.measure(entry)
                if self.ledger.ask_disk:  # the shared limit counts from the largest open file
                    self.ledger.sweep()
                self.ledger.changes.note_written(shown)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _has_other_links(self, place: Place) -> bool:
        """Return whether a change would reach other hard links, which may lie outside the mount."""
        status, root = place.require(), place.root
        if status.st_nlink == 1 or not root.is_data or root.is_staged or not place.is_file:
            return False  # a stage changes only its own copies
        # If the run was already writing the file when the link was made, a copy would cut that
        # writer off.
        entry = self.ledger.watched.get(identity(status))
        scripts = self.ledger.processes - {os.getpid()}
        return not (entry and openers.is_open_in(entry.pin, scripts, for_writing=True))

    def _break_hard_links(self, place: Place) -> None:
        """Replace a file by a copy of itself, so that its other hard links stay unchanged."""
        with beneath.closing(place.pin()) as pin:
            cause = None
            if openers.is_locked_by(pin, self.ledger.processes):
                cause = "is locked"  # the copy would have no lock
            elif openers.is_open_elsewhere(pin, self.ledger.processes, for_writing=False):
                cause = "another process has it open"  # whose later writes would be lost
        if cause:
            cause = f"{place.shown} has other hard links, and {cause}"
            refuse("permission_denied", f"{cause}, so it can only be read. Work on a copy.")
        with contextlib.closing(self.begin_draft(place)) as draft:
            original = self.copy_into(draft, place)
            self.land(draft, only_if=original, is_a_change=False)

    # Drafts.

    def check_replaceable(self, place: Place, *, is_a_move: bool = False) -> None:
        """Refuse unless a file may be put at `place`. A moved file does not count as a new one."""
        if place.status and not place.is_link:
            place.require_file()
        if place.ends_in_slash:
            refuse("not_a_file", f"Not a file: {place.shown}/ names a directory. Add a file name.")
        (self.prepare_to_change if place.status or is_a_move else self.prepare_to_add)(place)
        if place.is_file and not place.allows(os.W_OK):
            is_read_only = os.fstatvfs(place.folder).f_flag & os.ST_RDONLY
            raise failure(errno.EROFS if is_read_only else errno.EACCES)

    def begin_draft(self, place: Place, free_bytes: int | None = None) -> Draft:
        """Start a draft. Its first `free_bytes`, by default the old size, don't count as growth."""
        self.check_replaceable(place)
        draft = Draft(place, self.pending.note_draft)
        try:
            entry = self.ledger.watch(draft.descriptor, os.fstat(draft.descriptor), None)
        except BaseException:
            draft.close()
            raise
        old_size = place.status.st_size if place.status else 0
        entry.base = entry.credit = old_size if free_bytes is None else free_bytes
        return draft

    def measured(self, draft: Draft) -> Entry:
        """Return the ledger's entry for a draft, brought up to date."""
        entry = self.ledger.watched[identity(os.fstat(draft.descriptor))]
        self.ledger.measure(entry)
        return entry

    def make_room(self, draft: Draft, size: int) -> None:
        """Refuse unless the draft may grow to `size`."""
        entry = self.measured(draft)
        self.ledger.require(size=max(size - max(entry.size, entry.base), 0))

    def land(
        self,
        draft: Draft,
        *,
        only_if: os.stat_result | bool | None = True,
        is_a_change: bool = True,
        inherits: bool = True,
        refund: int = 0,
    ) -> bool:
        """Put a draft in place of its file, and return whether that was done.

        If `only_if` is a status, the path must still hold that file, unchanged. If it is None, the
        path must still be free. With `inherits`, the draft gets the permissions of the file that it
        replaces. `is_a_change` is False for a copy with the same contents, which is not reported.
        `refund` is the counted growth of a file that the caller will remove next.
        """
        # The folder may have been moved, or the name taken, since the draft began.
        with self.mounts.locate(draft.absolute) as place:
            self.check_replaceable(place)
            old, ledger = place.status, self.ledger
            if inherits and is_file(old):
                is_exact = copy_permissions(draft.descriptor, *place.real_location(), old)
                if not is_exact:
                    lost = "not all of its permissions could be kept"
                    self.warn(f"{place.shown} was replaced, but {lost}.")
            check_written(draft.descriptor)
            if old and place.is_in_the_directory and not ledger.is_new(old):
                os.fsync(draft.descriptor)  # so that a power cut can't lose both versions
            with contextlib.nullcontext() if only_if is True else self.pending.exclusively():
                if not isinstance(only_if, bool):
                    place.refresh()
                    if version(old := place.status) != version(only_if):
                        return False
                # The new file takes over the old file's size from before the step, and its count.
                # That size may be less than the draft's credit, if the old file has been moved.
                entry, previous = self.measured(draft), old and ledger.entry_of(old)
                old_base = previous.base if previous else old.st_size if old else 0
                base = entry.base - entry.credit + old_base
                counted = entry.growth + (previous.growth if previous else 0) + refund
                if (uncounted := entry.size - base - counted) > 0:
                    ledger.require(size=uncounted)
                self.make_parents(place)
                place.about_to_change()
                with self.unlinking(place, keeps=is_a_change):
                    draft.take_name(place, may_replace=only_if is not None)
            ledger.rebase(entry, base)
            entry.credit, entry.is_new = 0, is_a_change
            entry.is_counted = not old or bool(previous and previous.is_counted)
            ledger.files += not old
            if previous:
                ledger.rebase(previous, 0)
                previous.is_counted = False
            entry.path = place.shown
            if is_a_change:
                ledger.changes.note_written(place.shown, is_new=not old)
        return True

    def copy_into(self, draft: Draft, place: Place) -> os.stat_result:
        with beneath.closing(place.open_file()) as source:
            status = place.require()
            self.make_room(draft, status.st_size)
            copy_contents(source, draft.descriptor, status.st_size, self.check_time)
        copy_times(status, draft.descriptor)
        return status

    # Names.

    def prepare_to_change(self, place: Place) -> None:
        if place.is_kept_copy:
            advice = "Its files can be read, moved out or removed. Write elsewhere."
            refuse("permission_denied", f"{OLD_FOLDER} holds what failed runs destroyed. {advice}")
        place.root.prepare_to_write(place)

    def prepare_to_add(self, place: Place) -> None:
        self.prepare_to_change(place)
        self.ledger.require(files=len(place.missing) + 1)

    def make_parents(self, place: Place) -> None:
        if count := len(place.missing):
            self.ledger.require(files=count)
            place.make_folders()
            self.ledger.files += count

    def make(self, place: Place, maker: Callable[[str, int], None]) -> None:
        """Create a folder, link, FIFO or socket by calling `maker(name, folder_descriptor)`."""
        if place.status:
            raise failure(errno.EEXIST)
        self.prepare_to_add(place)
        self.make_parents(place)
        place.about_to_change()
        maker(place.name, place.folder)
        place.refresh()
        if place.is_file:  # a hard link: the ledger already has an entry for its inode
            self.ledger.files += 1
        elif place.status:
            self.ledger.note_made(place.status)
        if not place.is_folder:
            self.ledger.changes.note(place.shown, False, True)

    def make_folder(self, place: Place, mode: int = 0o777) -> None:
        self.make(place, lambda name, folder: os.mkdir(name, mode & 0o1777, dir_fd=folder))

    def make_symlink(self, place: Place, target: str) -> None:
        if place.root.is_data and (target[:1] == "/" or ".." in target.split("/")):
            rule = "A link in the data directory must have a relative target without '..'"
            raise not_permitted(f"{rule}. Copy the file, or link in /tmp.")
        self.make(place, lambda name, folder: os.symlink(target, name, dir_fd=folder))

    def remove(self, place: Place) -> None:
        place.require()
        if place.name == ".":
            message = f"{place.shown or 'The data directory'} itself can't be removed."
            raise Refusal(message, "invalid_argument", errno.EBUSY)
        place.root.prepare_to_write(place)
        with self.unlinking(place):
            place.remove()
        if not place.is_folder:
            self.ledger.changes.note_gone(place.shown)

    @contextlib.contextmanager
    def unlinking(self, place: Place, *, keeps: bool = True) -> Iterator[None]:
        """Account for the file at `place`, if any, which the block unlinks or renames over."""
        if (status := place.status) is None:
            yield
            return
        self.ledger.before_unlink(place)
        keeps = keeps and not self.ledger.is_new(status)
        entry = self.ledger.watched.get(identity(status))
        if keeps and entry and openers.is_open(entry.pin, self.ledger.processes, for_writing=True):
            self.keep_copy(place)  # a hard link would keep changing as the open file is written
        with self.pending.keeping(place) if keeps else contextlib.nullcontext():
            yield
        if place.root.is_scratch and place.is_file and status.st_nlink > 1:
            self.ledger.files -= 1
        else:
            self.ledger.after_unlink(status)
        if stat.S_ISDIR(status.st_mode):
            self.on_folder_removed(place.absolute)

    # Modes and times.

    def change_attributes(
        self, place: Place, change: Callable[[int | str], None], *, sets_times: bool
    ) -> None:
        """Call `change` with a path or a descriptor that leads to this inode and no other."""
        if not place.is_kept_copy:  # `rmtree` makes files writable before it removes them
            self.prepare_to_change(place)
        if self._has_other_links(place):
            self._break_hard_links(place)
            place.refresh()
        place.prepare_for_attributes(sets_times=sets_times)
        with beneath.closing(place.pin()) as pin:
            status = os.fstat(pin)
            has_other_links = status.st_nlink > 1 and not (place.is_folder or place.root.is_scratch)
            if has_other_links or not os.path.samestat(status, place.require()):
                raise OSError(errno.EBUSY, "it changed while it was being opened")
            change(f"/proc/self/fd/{pin}" if beneath.HAS_PROC else pin)
        if place.is_file:
            self.ledger.changes.note(place.shown, True, True)


def _read_byte_order_mark(place: Place) -> int:
    """Return the number of the file's byte order mark, so appended text can match its encoding.

    The supervisor reads the mark because the script may be allowed only to write the file.
    """
    folder, name = place.real_location()
    try:
        reader = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except PermissionError:
        return 0
    try:
        return number_of_mark(os.pread(reader, 4, 0))
    finally:
        os.close(reader)
