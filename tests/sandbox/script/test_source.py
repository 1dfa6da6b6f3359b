import pytest

from capsand.sandbox.script.source import clean


@pytest.mark.parametrize(
    "source",
    ["~" * 100_000 + "`", "```" + " " * 500_000 + "x" * 500_000 + "`", "```\n(\n```\n" * 50_000],
    ids=["tildes", "spaces", "blocks"],
)
def test_a_script_of_fences_is_cleaned(source):
    """At this size, quadratic code would take many minutes."""
    assert clean(source) == source
