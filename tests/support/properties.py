"""Hypothesis, set to try the same examples on every run and every machine."""

from hypothesis import HealthCheck, given, settings


def for_all(*strategies, examples=100):
    seeded = settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),  # they judge by the clock
    )
    return lambda test: seeded(given(*strategies)(test))
