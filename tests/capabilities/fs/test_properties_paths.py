"""Paths through a tree of links: as a plain model has it, and inside even while it changes."""

import contextlib
import itertools
import os
import tempfile
import threading
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import example
from hypothesis import strategies as st
from processes import descriptor_count
from properties import for_all

from capsand.capabilities.fs.directory import DataDirectory
from capsand.sandbox.files import beneath
from capsand.sandbox.files.errors import explained
from capsand.sandbox.files.mounts import MountTable
from capsand.sandbox.results import UnwrapError

FOLDERS, FILES, LINKS = ["d", "d/d"], ["f", "d/f", "d/d/f"], ["a", "b", "d/a", "d/d/b"]
NAMES = st.sampled_from(["d", "d", "f", "a", "a", "b", "..", ".", "new", "data"])
PATHS = st.lists(NAMES, min_size=1, max_size=4).map("/".join)
STARTS = st.sampled_from(["", "", "", "{top}/data/", "{top}/", "{top}/data2/"])
TARGETS = st.tuples(*[st.builds(str.__add__, STARTS, PATHS)] * len(LINKS))


@pytest.fixture(params=["openat2", "one folder at a time"], autouse=True)
def either_way(request, monkeypatch):
    if request.param != "openat2":
        monkeypatch.setattr(beneath, "find_openat2", lambda: None)
    elif not beneath.find_openat2():
        pytest.skip("this kernel has no openat2")


@contextlib.contextmanager
def tree(targets):
    """A data directory, in a folder that has the same names. Gives it, and where its links lead."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        for root, text in ((top, "outside"), (top / "data", "inside")):
            (root / FOLDERS[-1]).mkdir(parents=True)
            for file in FILES:
                (root / file).write_text(text)
        links = {link: t.format(top=top) for link, t in zip(LINKS, targets, strict=True)}
        for link, target in links.items():
            (top / "data" / link).symlink_to(target)
        yield top / "data", links


def modelled(path, follow, root, links):
    """Where a path leads, or the code of its refusal. Looks at no disk."""
    here, ahead, hops = [], path.split("/"), 0
    while ahead := [name for name in ahead if name not in ("", ".")]:
        name = ahead.pop(0)
        whole = "/".join([*here, name])
        if name == "..":
            if here and "/".join(here) not in FOLDERS:
                rest = os.path.normpath("/".join([*here, name, *ahead]))
                return "path_outside_root" if rest.split("/")[0] == ".." else "file_not_found"
            if not here:
                return "path_outside_root"
            here.pop()
        elif whole in links and (ahead or follow):
            if (hops := hops + 1) > 40:
                return "io_error"
            if (target := links[whole]).startswith("/"):
                target = "/".join(name for name in target.split("/") if name != ".")
                if not f"{target}/".startswith(f"{root}/"):
                    return "path_outside_root"
                here, target = [], target.removeprefix(str(root))
            ahead = target.split("/") + ahead
        elif whole in FILES and ahead:
            return "not_a_directory"
        else:
            here.append(name)
    return "/".join(here)


@for_all(TARGETS, st.lists(PATHS, min_size=8, max_size=8), examples=40)
@example(["b", "a", "{top}/data/d", "{top}/data2/f"], ["a", "d/a/f", "d/d/b", "f/..", "new/../.."])
def test_a_still_tree_is_resolved_as_the_model_has_it(targets, paths):
    with tree(targets) as (root, links):
        directory = DataDirectory(root)
        for path, follow in itertools.product([*paths, *LINKS], (True, False)):
            try:
                with (
                    explained(path),
                    MountTable(directory.root).resolve(path, follow=follow) as place,
                ):
                    found = place.path
                    assert (place.status is not None) == os.path.lexists(root / found)
            except UnwrapError as refusal:
                found = refusal.code
            assert found == modelled(path, follow, root, links), (path, follow)


@contextlib.contextmanager
def swapping(victim, outside, script):
    """Another thread swaps `victim` for a link to `outside`, and back, at the steps in `script`.

    A step is a look at the disk. The threads take turns, so that a failure can be repeated.
    """
    asked, done, steps = threading.Semaphore(0), threading.Semaphore(0), itertools.count()
    aside, is_over = victim.with_name("aside"), False

    def swap():
        while asked.acquire() and not is_over:
            try:
                if os.path.lexists(aside):
                    victim.unlink()
                    aside.rename(victim)
                else:
                    victim.rename(aside)
                    victim.symlink_to(outside)
            finally:
                done.release()

    def interrupted(function):
        def step(*arguments, **options):
            if next(steps) in script:
                asked.release()
                done.acquire()
            return function(*arguments, **options)

        return step

    (thread := threading.Thread(target=swap)).start()
    with contextlib.ExitStack() as patches:
        for owner, name in ((os, "stat"), (os, "open"), (os, "readlink"), (beneath, "open_folder")):
            patches.enter_context(mock.patch.object(owner, name, interrupted(getattr(owner, name))))
        try:
            yield steps
        finally:
            is_over = True
            asked.release()
            thread.join()


def read(directory, path):
    with contextlib.suppress(UnwrapError):
        return directory.use("read", path).decode()


@for_all(
    st.sampled_from(["d/d/f", "d/d/../f", "a/f", "d/a/d/f", "b"]),
    st.sampled_from([*FOLDERS, *FILES[1:], "a", "b"]),
    st.booleans(),
    st.integers(1, 4),
    examples=15,
)
@example("d/d/f", "d", False, 4)
@example("d/d/f", "d/d/f", True, 4)
def test_a_changing_tree_leads_nowhere_else(path, victim, is_absolute, stay):
    with tree(["d/d", "d/d/f", "../d", "."]) as (root, _):
        directory, outside = (
            DataDirectory(root),
            root.parent / {"a": "d", "b": "f"}.get(victim, victim),
        )
        target = outside if is_absolute else os.path.relpath(outside, (root / victim).parent)
        descriptors = descriptor_count()
        for step in itertools.count():
            with swapping(root / victim, target, {step, step + stay}) as steps:
                assert read(directory, path) in ("inside", None)
            if os.path.lexists(aside := (root / victim).with_name("aside")):
                (root / victim).unlink()
                aside.rename(root / victim)
            if next(steps) <= step:  # every step has been interrupted
                break
        assert read(directory, path) == "inside"
        assert descriptor_count() <= descriptors
