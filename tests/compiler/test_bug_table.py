"""The table in docs/manual/guarantee.md says what happens."""

import itertools

import pytest

from harness.compiler import needs_compiler
from harness.support import EMULATOR, ROOT
from scripts import bug_table


def documented_outcomes(column):
    lines = (ROOT / "docs/manual/guarantee.md").read_text().splitlines()
    header = lines.index(bug_table.row(["Bug", *bug_table.COLUMNS]))
    rows = [
        line.strip("| ").split(" | ") for line in itertools.takewhile(bool, lines[header + 2 :])
    ]
    return {title: cells[bug_table.COLUMNS.index(column)] for title, *cells in rows}


@pytest.mark.parametrize(
    "column",
    [
        *bug_table.ALLOCATORS,
        *(pytest.param(name, marks=needs_compiler) for name in bug_table.PROTECTIONS),
    ],
)
def test_table_of_bugs_is_what_happens(column):
    if column == "Scudo" and (EMULATOR or not bug_table.SCUDO.exists()):
        pytest.skip("needs Scudo, from libclang-rt-dev")
    assert documented_outcomes(column) == {
        title: bug_table.outcome(bug, column) for bug, title in bug_table.BUGS.items()
    }
