"""The files as one run or session has them: the data directory, its drafts, and `/tmp`.

A path here is relative to the data directory, or starts with `/tmp`. The functions of `opening`
and `naming` act on a workspace as the system calls of their names would.
"""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from typing import Any

from ...sandbox import paths
from ...sandbox.results import Err, UnwrapError
from ..core.budget import current_budget
from ..core.interface import Effect
from ..core.refusals import refuse
from .directory import DataDirectory, Watcher, explained
from .draft import Draft
from .life import Event, NewContents, State
from .open_file import Identity, OpenFile, identity
from .place import Place
from .scratch import Scratch

NOT_GRANTED = "fs is not granted, so there are no files to use"
Admit = Callable[[str, dict[str, Any], Effect, tuple[str, ...]], None]  # raises if denied


class Workspace(Watcher):
    ask: Admit  # the broker's, for the step under way

    def __init__(self, data: DataDirectory | None) -> None:
        """`data` is None where `fs` is withheld."""
        self.data = data
        self.folder = ""  # the working directory
        self.open_files: set[OpenFile] = set()
        self.pinned: set[Identity] = set()  # the worker may hold these after it has closed them
        self.is_failing = False
        self._drafts: dict[str, NewContents] = {}
        self._scratch: Scratch | None = None

    @property
    def scratch(self) -> Scratch | None:
        """Its `/tmp`, once that has been used."""
        return self._scratch

    def route(self, path: str, folder: str | None = None) -> str | None:
        """A path as the script wrote it, as one of the workspace. None if it is neither place's."""
        if not path.startswith("/"):
            folder = self.folder if folder is None else folder
            return f"{folder}/{path}" if folder else path
        if (rest := paths.below(paths.SCRATCH_ROOT, path)) is not None:
            return f"{paths.SCRATCH_ROOT}/{rest}"
        return paths.in_data(path)

    def admit(self, member: str, effect: Effect, on: dict[str, str], **more: object) -> None:
        """As a call of that member of `fs`. `on` has its paths. Nobody is asked about `/tmp`."""
        if shown := tuple(path for path in on.values() if not path.startswith("/")):
            if self.data is None:
                current_budget().warn(f"{NOT_GRANTED}.")  # in case the exception is swallowed
                refuse("permission_denied", NOT_GRANTED)
            self.ask(f"fs.{member}", on | more, effect, shown)

    def directory_of(self, path: str) -> DataDirectory:
        if path.startswith("/") and not self._scratch:
            with explained(path):
                self._scratch = Scratch()
        directory = self._scratch if path.startswith("/") else self.data
        assert directory
        return directory

    @contextlib.contextmanager
    def locate(self, path: str, *, follow: bool = True, writing: bool = False) -> Iterator[Place]:
        """As a system call does: each folder on the way must exist, where `fs` would make it."""
        is_itself = ends_in_dot(path)
        directory = self.directory_of(path)
        with directory.locate(path, follow=follow or is_itself, writing=writing) as place:
            if place.missing:
                first = place.path.rsplit("/", len(place.missing))[0]
                raise OSError(errno.ENOTDIR if self.draft_at(first) else errno.ENOENT, "")
            if is_itself:
                self.require_folder(place)
            yield place

    def require_folder(self, place: Place) -> None:
        if not place.is_folder:
            raise OSError(errno.ENOTDIR if self.has_something_at(place) else errno.ENOENT, "")

    def has_something_at(self, place: Place) -> bool:
        return bool(place.status or self.draft_at(place.path))

    def draft_at(self, path: str) -> NewContents | None:
        if (contents := self._drafts.get(path)) and contents.has_ended:
            del self._drafts[path]
        return self._drafts.get(path)

    def drafts(self) -> list[NewContents]:
        self._drafts = {path: each for path, each in self._drafts.items() if not each.has_ended}
        return list(self._drafts.values())

    def names_to_come(self, folder: str) -> list[str]:
        """Of the drafts in a folder that have no older file to replace."""
        new = (os.path.split(each.draft.path) for each in self.drafts() if not each.original)
        return [name for parent, name in new if parent == folder]

    def add_draft(self, contents: NewContents, followers: Callable[[OpenFile], bool]) -> None:
        """It takes the place of any earlier draft of that file."""
        self._take_over(contents.draft, contents, followers)
        self._drafts[contents.draft.path] = contents

    def files_at(self, path: str) -> list[OpenFile]:
        return [file for file in self.open_files if file.has_name and file.path == path]

    def being_changed(self) -> list[OpenFile]:
        """The files of the data directory that are open for writing in place."""
        named = (each for each in self.open_files if each.has_name and each.may_write)
        in_place = (each for each in named if not each.contents or each.contents.has_ended)
        return [each for each in in_place if not each.path.startswith("/")]

    def discard(self) -> None:
        """A stage is being emptied, so nothing that is open may write to it any more."""
        for file in self.open_files:
            if file.may_write and not file.path.startswith("/"):
                file.is_discarded, file.has_name = True, False
        self.tell_drafts(Event.REMOVAL)

    # What `Watcher` is told, by whichever door the change came.

    def holds(self, file: os.stat_result) -> bool:
        return identity(file) in self.pinned.union(each.identity for each in self.open_files)

    def replaced(self, draft: Draft) -> None:
        self._take_over(draft, None, lambda file: file.may_write)

    def removed(self, path: str) -> None:
        for file in self.files_at(path):
            file.has_name = bool(file.contents and not file.contents.has_ended)

    def moved(self, old: str, new: str) -> None:
        def after(path: str) -> str:
            return new + path[len(old) :] if (path + "/").startswith(old + "/") else path

        if replaced := self.draft_at(new):
            replaced.meet(Event.REMOVAL)
        self.removed(new)
        self.folder = after(self.folder)
        for contents in self.drafts():
            if contents.draft.path != old:  # `fs.move` sees only the old file of that name
                contents.draft.path = after(contents.draft.path)
        self._drafts = {each.draft.path: each for each in self._drafts.values()}
        for file in self.open_files:
            is_draft = file.contents and not file.contents.has_ended
            file.path = file.contents.draft.path if file.contents and is_draft else after(file.path)

    # The ends of a step and of the run.

    def tell_drafts(self, event: Event) -> Err | None:
        """Gives the Err of the first that was to take its name, and could not."""
        failure = None
        for contents in self.drafts():
            try:
                if event is not Event.BAD_STEP or contents.is_fresh:
                    contents.meet(event)
            except UnwrapError as refusal:
                current_budget().warn(f"{contents.draft.path} was not written: {refusal.error}")
                failure = Err(refusal.error, refusal.code) if failure is None else failure
        return failure

    def end_step(self, *, succeeded: bool) -> Err | None:
        failure = self.tell_drafts(Event.RECOVER if succeeded else Event.BAD_STEP)
        for contents in self.drafts():
            contents.is_fresh = False
            is_whole = contents.state is State.WRITING
            fate = "shows once it is closed" if is_whole else "is lost unless it is closed"
            current_budget().warn(f"{contents.draft.path} is still open. What was written {fate}.")
        return failure

    def end(self, *, succeeded: bool) -> Err | None:
        try:
            return self.tell_drafts(Event.SUCCESS if succeeded else Event.FAILURE)
        finally:
            while self.open_files:
                file = self.open_files.pop()
                try:
                    file.close()
                except OSError as error:
                    current_budget().warn(f"{file.path} was not all written: {error.strerror}.")
            if self._scratch:
                self._scratch.remove()
                self._scratch = None

    def _take_over(
        self, draft: Draft, contents: NewContents | None, followers: Callable[[OpenFile], bool]
    ) -> None:
        for file in self.files_at(draft.path):
            if followers(file) and not (file.contents and file.contents.draft is draft):
                file.move_to(draft.reopen, contents)
        if (earlier := self.draft_at(draft.path)) and earlier.draft is not draft:
            earlier.meet(Event.REMOVAL)


def ends_in_dot(path: str) -> bool:
    """Such a path leads to a folder, and has no name that could be removed or changed."""
    return path.rstrip("/").rpartition("/")[2] in (".", "..")
