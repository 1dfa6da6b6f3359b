"""What `make fuzz` found. A slow input is at a size that would take quadratic code many minutes."""

import json
import unicodedata

import pytest
from helpers import PROJECT, python

from capsand.capabilities.pdf.search import Query
from capsand.runtime.batch.lines import FORMAT, Batch
from capsand.runtime.batch.plan import Plan
from capsand.runtime.batch.results import beside
from capsand.runtime.broker.host_paths import without_host_paths
from capsand.sandbox.script.source import clean


def test_every_target_holds_on_its_seeds():
    source = """from fuzz import target, targets
print(len([one.check(seed) for one in target.TARGETS.values() for seed in one.seeds]))"""
    result = python(source, cwd=PROJECT)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 0


def test_each_match_on_one_long_line_has_its_own_context():
    line = "".join(f"Straße e\u0301 key{n:04} " for n in range(3000))
    contexts = [context for _, context in Query("key", False).find(line)]
    assert len(contexts) == 3000
    for n, context in enumerate(contexts[10:], 10):
        assert context.index(f"key{n:04}") in (99, 100)


def test_a_long_run_of_accents_is_searched():
    assert len(list(Query("key", False).find("a" + "\u0301\u0316" * 250_000 + " key"))) == 1


@pytest.mark.parametrize("word", ["ệ", "각"])
def test_a_letter_in_parts_is_found_wherever_it_stands(word):
    for before in range(200):
        assert any(Query(word, True).find(" " * before + unicodedata.normalize("NFD", word)))


@pytest.mark.parametrize(
    "source",
    ["~" * 100_000 + "`", "```" + " " * 500_000 + "x" * 500_000 + "`", "```\n(\n```\n" * 50_000],
    ids=["tildes", "spaces", "blocks"],
)
def test_a_script_of_fences_is_cleaned(source):
    assert clean(source) == source


def test_a_long_run_of_slashes_is_no_path():
    assert without_host_paths("/" * 500_000, ["/srv/data"], []) == "/" * 500_000


def test_a_damaged_plan_is_passed_over(tmp_path):
    results, batch = str(tmp_path / "out"), Batch("1", {}, str(tmp_path))
    heading = {"format": FORMAT, "batch": batch.digest, "each": "*"}
    for text, paths in [
        (json.dumps(heading | {"paths": ["a"]}), ["a"]),
        (json.dumps(heading | {"paths": ["a", None]}), None),
        ("[" * 100_000, None),
    ]:
        with open(beside(results, "plan"), "w") as file:
            file.write(text)
        assert Plan(results, batch, "*").load() == paths
