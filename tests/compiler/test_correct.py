"""Correct programs notice no protection, alone or beside others."""

import itertools
import re

import pytest

from harness.compiler import HERE, LEVELS, build, needs_compiler, run_built
from harness.support import ROOT

pytestmark = needs_compiler

TABLE = (ROOT / "src/format/protections.def").read_text()
PROTECTIONS = re.findall(r"^PROTECTION\((\w+),", TABLE, re.M)


def combinations():
    """By default, all protections together at each level, and each alone at -O2."""
    for count in range(1, len(PROTECTIONS) + 1):
        for chosen, level in itertools.product(itertools.combinations(PROTECTIONS, count), LEVELS):
            usual = count == len(PROTECTIONS) or (count == 1 and level == "-O2")
            yield pytest.param(",".join(chosen), level, marks=() if usual else pytest.mark.full)


@pytest.mark.parametrize(("protect", "level"), list(combinations()))
@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("correct/*.c*")))
def test_runs_silently(name, protect, level):
    assert run_built(build(f"correct/{name}", protect, level)).check().stderr == ""
