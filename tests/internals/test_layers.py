"""Includes point one way: between the rooms of architecture.md, and between modules."""

import graphlib
import re
from pathlib import PurePath

import pytest

from harness.support import ROOT

SIDE_BY_SIDE = {"src/heap", "src/world"}
MAY_USE = {"src/policy": {"src/format", "src/base"}, "tools": {"src/format"}}


def rooms():
    page = (ROOT / "docs/internals/architecture.md").read_text()
    return [*re.findall(r"^\| `((?:src/\w+|gc))/` \|", page, re.M), "tools"]


def room_of(module):
    parts = PurePath(module).parts
    return "/".join(parts[:2]) if parts[0] == "src" else parts[0]


def module_of(path):
    """A module is a source file and its header, with their parts for each processor."""
    return re.sub(r"(_x86_64|_aarch64)?\.\w+$", "", str(path.resolve().relative_to(ROOT)))


def includes():
    """What each module uses."""
    uses = {}
    for pattern in ("src/**/*.[ch]", "gc/*.[ch]", "tools/**/*.[ch]", "tools/**/*.cpp"):
        for path in ROOT.glob(pattern):
            folders = [path.parent, ROOT / "src", ROOT / "gc", ROOT / "tools/command"]
            used = uses.setdefault(module_of(path), set())
            for name in re.findall(r'^#include "(.*)"', path.read_text(), re.M):
                found = [folder / name for folder in folders if (folder / name).exists()]
                if found and module_of(found[0]) != module_of(path):
                    used.add(module_of(found[0]))
    return uses


def faults(uses):
    order = rooms()
    for module, used in uses.items():
        for other in sorted(used):
            here, there = room_of(module), room_of(other)
            allowed = MAY_USE.get(here, order[: order.index(here)])
            if here != there and (there not in allowed or {here, there} == SIDE_BY_SIDE):
                yield f"{module} uses {other}"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"circle: {' <- '.join(error.args[1])}"


def test_includes_point_one_way():
    assert list(faults(includes())) == []


@pytest.mark.parametrize(
    ("module", "other", "fault"),
    [
        ("src/os/pages", "src/scan/kernel", "src/os/pages uses"),
        ("src/world/stop", "src/heap/size_class", "src/world/stop uses"),
        ("src/policy/plan", "src/os/pages", "src/policy/plan uses"),
        ("src/base/sys", "src/base/lock", "circle"),
    ],
)
def test_wrong_include_is_found(module, other, fault):
    uses = includes()
    uses[module].add(other)
    assert any(found.startswith(fault) for found in faults(uses))
