"""`make fuzz` still works. What it found is tested with its subject."""

from helpers import PROJECT, python


def test_every_target_holds_on_its_seeds():
    source = """from fuzz import target, targets
print(len([one.check(seed) for one in target.TARGETS.values() for seed in one.seeds]))"""
    result = python(source, cwd=PROJECT)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 0
