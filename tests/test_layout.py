"""A folder tells how far its code is trusted, and imports point one way."""

import ast
import graphlib
import re
from pathlib import Path

PROJECT = Path(__file__).parent.parent
LAYERS = ["runtime", "capabilities", "sandbox"]
FILES = {path.relative_to(PROJECT) for layer in LAYERS for path in (PROJECT / layer).rglob("*.py")}
BUILT_ON_THE_REST = {"tools", "batch", "service", "integrations", "cli"}


def imported_by(path, *, at_load=False):
    tree = ast.parse((PROJECT / path).read_text())
    for node in tree.body if at_load else ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                found = [base / f"{alias.name}.py", base / alias.name / "__init__.py"]
                found += [base.with_suffix(".py"), base / "__init__.py"]
                yield next(each for each in found if each in FILES)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            assert "capsand" not in ast.unparse(node), path


IMPORTS = {(path, target) for path in FILES for target in imported_by(path)}


def is_confined(path):
    return bool({"script", "worker"} & set(path.parts[:-1]))


def assert_no_circle(edges):
    sorter = graphlib.TopologicalSorter()
    for source, target in edges:
        if source != target:
            sorter.add(source, target)
    sorter.prepare()


def test_imports_point_down():
    crossings = {(a.parts[0], b.parts[0]) for a, b in IMPORTS if a.parts[0] != b.parts[0]}
    assert crossings == {(a, b) for n, a in enumerate(LAYERS) for b in LAYERS[n + 1 :]}


def test_no_files_import_each_other_in_a_circle():
    assert_no_circle(IMPORTS)


def test_no_capabilities_or_parts_of_the_sandbox_import_in_a_circle():
    assert_no_circle((a.parts[:2], b.parts[:2]) for a, b in IMPORTS if a.parts[0] != "runtime")


def test_host_code_imports_nothing_from_a_confined_folder():
    assert any(is_confined(target) for _, target in IMPORTS)
    assert [(a, b) for a, b in IMPORTS if is_confined(b) and not is_confined(a)] == []


def test_only_the_server_can_confine():
    of_the_server = {path for path in FILES if path.parts[:2] == ("sandbox", "server")}
    assert [(a, b) for a, b in IMPORTS if b in of_the_server and a not in of_the_server] == []


def test_the_core_does_not_load_what_is_built_on_it():
    core = [path for path in FILES if path.parts[1] not in BUILT_ON_THE_REST]
    loaded = {target.parts[1] for path in core for target in imported_by(path, at_load=True)}
    assert not loaded & BUILT_ON_THE_REST


def test_each_package_opens_with_its_mental_model():
    for path in (path for path in FILES if path.name == "__init__.py"):
        assert "\n" in ast.get_docstring(ast.parse((PROJECT / path).read_text())), path


def test_the_list_of_what_to_review_is_whole_and_true():
    page = (PROJECT / "docs/architecture.md").read_text().partition("## What to review")[2]
    listed, total = set(), 0
    for pattern, size in re.findall(r"(?m)^\| `(\S+\.py)` \|.*\| ([\d,]+) \|$", page):
        files = list(PROJECT.glob(pattern))
        lines = sum(len(file.read_text().splitlines()) for file in files)
        assert 0.9 < int(size.replace(",", "")) / lines < 1.1, (pattern, lines)
        listed |= {file.relative_to(PROJECT) for file in files}
        total += int(size.replace(",", ""))
    assert f"| In all | | {total:,} |" in page
    outside = tuple(re.findall(r"(?m)^\| `(\S+/)` \|", page))
    assert [path for path in FILES - listed if not str(path).startswith(outside)] == []
