"""Counts what the tests did.

python -m scripts.figures totals REPORT.xml   sums what the tests recorded, from pytest --junitxml
python -m scripts.figures coverage BUILD      line coverage of a build made with --coverage
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

from harness.support import ROOT
from harness.variants import call


def print_totals(report):
    totals = Counter()
    for recorded in ElementTree.parse(report).iter("property"):
        totals[recorded.get("name")] += int(recorded.get("value"))
    for name, total in sorted(totals.items()):
        print(f"{name}: {total:,}")


def print_coverage(build):
    reached = defaultdict(bool)
    for notes in build.glob("**/.libs/lib*_la-*.gcno"):
        report = json.loads(call("gcov", "--json-format", "--stdout", notes, cwd=build))
        for file in report["files"]:
            path = (build / file["file"]).resolve()
            for line in file["lines"] if path.is_relative_to(ROOT) else []:
                reached[path.relative_to(ROOT), line["line_number"]] |= line["count"] > 0

    groups = defaultdict(list)
    for (path, _), was_reached in reached.items():
        for group in (str(path), f"{path.parent}/", "total"):
            groups[group].append(was_reached)
    for group, lines in sorted(groups.items()):
        print(f"{group:32} {sum(lines):5} of {len(lines):5} {sum(lines) / len(lines):7.1%}")


if __name__ == "__main__":
    commands = {"totals": print_totals, "coverage": print_coverage}
    if len(sys.argv) != 3 or sys.argv[1] not in commands or not Path(sys.argv[2]).exists():
        sys.exit(__doc__)
    commands[sys.argv[1]](Path(sys.argv[2]).resolve())
