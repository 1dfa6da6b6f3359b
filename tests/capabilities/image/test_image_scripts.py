"""`image` in a run: its writes are whole, counted, staged and denied like any other."""

import pytest
from helpers import needs_documents, tree, value_of, warnings_of

from capsand.capabilities import Err
from capsand.runtime import Limits, SandboxRuntime

Image = pytest.importorskip("PIL.Image")
pytestmark = needs_documents

SHRINK = "image.resize('a.png', 10, 10, target)"


@pytest.fixture(autouse=True)
def pictures(data):
    Image.effect_noise((200, 100), 50).save(data / "a.png")
    first, second = (Image.new("L", (8, 8), shade) for shade in (0, 255))
    first.save(data / "moving.gif", save_all=True, append_images=[second])


def test_a_script_gets_sizes_and_the_outcome_has_the_changes(data, isolation):
    source = """
match image.resize("/data/a.png", 50, 50, "small/a.jpg"):
    case Ok(Image.Size(width, height)):
        print(width, height, image.dimensions("small/a.jpg").unwrap().width)
image.crop("a.png", x=0, y=0, width=3, height=2, target="a.png").unwrap()
"""
    with SandboxRuntime(data, isolation=isolation) as runtime:
        outcome = runtime.run(source)
    assert outcome.stdout == "50 25 50\n"
    changes = {change.path: change.kind for change in outcome.changes}
    assert changes.items() >= {"small/a.jpg": "created", "a.png": "modified"}.items()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, None),
        ({"read_only": True}, "permission_denied"),
        ({"on_call": lambda call: Err("No.", "mine") if "b.png" in call.paths else None}, "mine"),
        ({"limits": Limits(files=0)}, "resource_limit"),
        ({"limits": Limits(write_mb=0.00001)}, "resource_limit"),
    ],
)
def test_a_write_that_is_refused_leaves_nothing(data, options, code):
    before = tree(data)
    with SandboxRuntime(data, **options) as runtime:
        error = runtime.run(SHRINK, inputs={"target": "b.png"}).error
        assert value_of(runtime, "image.dimensions('a.png').unwrap().width") == 200
    assert getattr(error, "code", None) == code
    assert (tree(data) == before) == bool(code)


def test_a_write_past_the_limit_changes_nothing(data):
    before = tree(data)
    with SandboxRuntime(data, limits=Limits(write_mb=0.001)) as runtime:
        assert value_of(runtime, "image.convert('a.png', 'b.png').code") == "resource_limit"
    assert tree(data) == before


def test_no_path_leads_outside(runtime, data):
    Image.new("L", (5, 5)).save(data.parent / "outside.png")
    (data / "link.png").symlink_to(data.parent / "outside.png")
    before = tree(data.parent)
    for path in ("../outside.png", "link.png"):
        assert value_of(runtime, SHRINK + ".code", target=path) == "path_outside_root"
        assert value_of(runtime, "image.metadata(path).code", path=path) == "path_outside_root"
    assert tree(data.parent) == before


def test_a_staged_session_sees_its_own_pictures_until_it_commits(runtime, data):
    before = tree(data)
    with runtime.session(staged=True) as session:
        value_of(session, SHRINK + ".unwrap()", target="a.png")
        assert value_of(session, "image.dimensions('a.png').unwrap().width") == 10
        assert tree(data) == before
        session.commit().unwrap()
    assert value_of(runtime, "image.dimensions('a.png').unwrap().width") == 10


def test_frames_that_are_left_out_are_told_of(runtime):
    outcome = runtime.run("image.convert('moving.gif', 'b.jpg').unwrap()")
    (warning,) = warnings_of(outcome)
    assert outcome.ok and warning.startswith("moving.gif: It has 2 frames")
    assert not warnings_of(runtime.run("image.convert('moving.gif', 'b.webp').unwrap()"))


def test_frames_are_never_lost_from_the_source_itself(runtime, data):
    (data / "moving.gif").rename(data / "moving.jpg")
    before = tree(data)
    assert "2 frames" in value_of(runtime, "image.convert('moving.jpg', './moving.jpg').error")
    assert tree(data) == before


def test_stretched_values_are_told_of(runtime, data):
    Image.linear_gradient("L").convert("F").point(lambda shade: shade - 55).save(data / "a.tif")
    (warning,) = warnings_of(runtime.run("image.convert('a.tif', 'b.png').unwrap()"))
    assert "-55 is black, 200 is white" in warning
