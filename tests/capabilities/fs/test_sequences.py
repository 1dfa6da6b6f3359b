"""Random sequences of file operations give a script what they give CPython."""

import pytest
from file_sequences import fault


@pytest.mark.parametrize("first", range(0, 60, 20))
@pytest.mark.sweep
def test_the_results_the_errors_and_the_directory_are_those_of_cpython(first, isolation):
    for seed in range(first, first + 20):
        assert not (found := fault(seed, isolation)), found


@pytest.mark.sweep
def test_an_atomic_run_gives_the_same(isolation):
    for seed in range(60, 90):
        assert not (found := fault(seed, isolation, atomic=True)), found
