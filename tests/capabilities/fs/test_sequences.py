"""Random sequences of file operations give a script what they give CPython."""

import pytest
from file_sequences import WAYS, fault


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.sweep
def test_the_results_the_errors_and_the_directory_are_those_of_cpython(way, isolation):
    first = 100 * list(WAYS).index(way)
    for seed in range(first, first + (8 if way.startswith("killing") else 50)):
        assert not (found := fault(seed, isolation, way)), found
