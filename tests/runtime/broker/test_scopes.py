import gc

from capsand.capabilities.core import scopes


def test_a_marked_class_may_be_collected_at_any_point_of_a_lookup():
    usual = gc.get_threshold()
    try:
        for allocations in range(1, 100):
            gc.disable()
            gc.collect(0)
            scopes.marked["Passing"] = type("Passing", (), {})
            gc.set_threshold(gc.get_count()[0] + allocations)
            gc.enable()
            assert scopes.resolve("int", scopes.resolve) is int
    finally:
        gc.set_threshold(*usual)
        gc.enable()
