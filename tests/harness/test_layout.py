"""Tests share code through the harness alone."""

import ast

import pytest

from harness.support import TESTS

FOLDERS = {path.name for path in TESTS.iterdir() if path.is_dir()}
SHARED = {"harness", "scripts"}


def imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from (f"{module}.{alias.name}" for alias in node.names)


def bypasses_the_harness(name):
    parts = name.split(".")
    is_of_a_test = any(part.startswith("test_") or part == "conftest" for part in parts)
    return is_of_a_test or parts[0] in {"", "tests", *FOLDERS} - SHARED


def bypasses(source):
    return list(filter(bypasses_the_harness, imported_names(source)))


def test_nothing_imports_from_a_test_or_its_folder():
    found = {path: bypasses(path.read_text()) for path in TESTS.rglob("*.py")}
    assert TESTS / "conftest.py" in found
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "from test_cases import ALL",
        "import allocator.helpers",
        "from harness import test_skips",
        "def late():\n    from . import neighbour",
    ],
)
def test_bypass_is_noticed(source):
    assert bypasses(source)


def test_every_test_is_in_the_folder_of_a_subject():
    assert {path.parent.parent for path in TESTS.rglob("test_*.py")} == {TESTS}
