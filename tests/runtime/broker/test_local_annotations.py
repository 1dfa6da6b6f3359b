"""Annotations that are text, and name classes which no module holds."""

from __future__ import annotations

import dataclasses
import uuid
from typing import Any

import pytest
from typing_extensions import TypeAliasType

from capsand.capabilities import capability
from capsand.runtime import SandboxRuntime

Counts = TypeAliasType("Counts", list[int])


class Line:
    """Hidden by a local class of the same name."""


@pytest.fixture
def run(tmp_path):
    def run(source, **grants):
        with SandboxRuntime(tmp_path, capabilities=grants) as runtime:
            outcome = runtime.run(source)
        return outcome.error.message if outcome.error else outcome.value

    return run


def new_purse(coins: int) -> Any:
    @capability
    class Purse:
        def count(self) -> int:
            return coins

        def plus(self, other: Purse) -> int:
            return coins + other.count()

    return Purse()


def test_a_running_functions_class_comes_before_a_global(run):
    @dataclasses.dataclass
    class Line:
        n: int

    def total(lines: list[Line]) -> int:
        return sum(line.n for line in lines)

    assert run("total([{'n': 1}, {'n': 2}])", total=total) == 3
    assert "must be int, not str" in run("total([{'n': '1'}])", total=total)


def test_the_classes_that_one_factory_makes_stand_in_for_each_other(run):
    assert run("new(1).plus(new(2))", new=new_purse) == 3


def test_a_class_from_elsewhere_with_the_same_name_does_not(run):
    mine = new_purse(1)
    assert run("mine.plus(mine)", mine=mine) == 2

    @capability
    class Purse:
        def count(self) -> int:
            return 100

    assert "must be Purse" in run("mine.plus(other)", mine=mine, other=Purse())


def test_an_alias_and_a_uuid_are_checked(run):
    def total(counts: Counts, start: uuid.UUID) -> int:
        return sum(counts, start.int)

    assert run("total([1, 2], '0' * 31 + '4')", total=total) == 7
    assert "must be int, not str" in run("total(['1'], '0' * 32)", total=total)
