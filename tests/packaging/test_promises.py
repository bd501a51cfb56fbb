"""What a release offered still works, and what its users stored still opens."""

import itertools
import json
import re
import subprocess
import sys

import pytest

from harness.support import COMMAND, LIBRARY, ROOT, TESTS, run
from harness.variants import native
from scripts.offer import keys, offer

pytestmark = native

RELEASES = pytest.mark.parametrize(
    "release",
    [path.parent for path in sorted(TESTS.glob("packaging/releases/*/offer.txt"))],
    ids=lambda path: path.name,
)


def promised(release, kind=""):
    lines = (release / "offer.txt").read_text().splitlines()
    return {line for line in lines if line.startswith(kind)}


@pytest.fixture(scope="module")
def offered():
    return offer(LIBRARY, ROOT / "include/markus.h", COMMAND)


@RELEASES
def test_everything_is_still_offered(release, offered):
    assert len(promised(release)) > 300
    assert sorted(promised(release) - offered) == []


@RELEASES
def test_every_choice_is_still_taken(release):
    for setting in (line.split()[1] for line in promised(release, "choice ")):
        flag = "--" + setting.replace("_", "-")
        for result in run(["true"], setting), run([COMMAND, "run", flag, "true"], library=None):
            assert not re.search("unknown|is not|must be", result.check().stderr), setting


@RELEASES
@pytest.mark.parametrize(
    ("name", "file"), [("stats_file", "stats.json"), ("audit_log", "audits.log")]
)
def test_stored_records_are_of_the_form_written_today(release, offered, name, file):
    """Nothing of ours reads these, so it is their readers that must go on working."""
    records = [json.loads(line) for line in (release / file).read_text().splitlines()]
    assert records and all(set(keys(name, record)) <= offered for record in records)


@RELEASES
def test_stored_dangling_record_opens_whole(release):
    path = release / "dangling.raw"
    sizes = [int(size) for size in re.findall(r"^block \w+ (\d+)", path.read_text(), re.M)]
    [process] = json.loads(run([COMMAND, "report", "--json", path], library=None).stdout)[
        "processes"
    ]
    assert sum(group["blocks"] for group in process["groups"]) == len(sizes) > 0
    assert sum(group["bytes"] for group in process["groups"]) == sum(sizes)


@RELEASES
def test_stored_dangling_record_keeps_each_frame_and_holder(release, tmp_path):
    """Without its modules, the report gives the addresses as they were stored."""
    text = re.sub(r"^module .*\n", "", (release / "dangling.raw").read_text(), flags=re.M)
    (tmp_path / "raw").write_text(text)
    command = [COMMAND, "report", tmp_path / "raw"]
    [process] = json.loads(run([*command, "--json"], library=None).check().stdout)["processes"]
    for_people = run(command, library=None).check().stdout

    def frames(stack):
        return ",".join(frame["address"][2:] for frame in stack) or "-"

    def as_stored(group):
        holder = group["holder"]
        at = int(holder["address"], 16)
        start = at - holder["offset"] if "offset" in holder else 0
        return (
            f"block {group['address'][2:]} {group['bytes']} {frames(group['allocated'])} "
            f"{frames(group['freed'])} {holder['kind']} {at:x} {holder.get('thread', 0)} "
            f"{start:x} {holder.get('size', 0)} {frames(holder.get('allocated', []))}"
        )

    stored = re.findall(r"^block .*", text, re.M)
    assert sorted(map(as_stored, process["groups"])) == sorted(stored)
    for fields in map(str.split, stored):
        for stack in {fields[3], fields[4], fields[10]} - {"-"}:
            assert "".join(f"    ?? (0x{frame})\n" for frame in stack.split(",")) in for_people


@RELEASES
def test_stored_records_of_bugs_open_whole(release):
    """errors.json is what that release made of them. Names depend on the files that are here."""

    def essence(value):
        if isinstance(value, dict):
            named = {"function", "file", "line"}
            return {key: essence(each) for key, each in value.items() if key not in named}
        if isinstance(value, list):  # Names can bring a frame several levels.
            return [each for each, _ in itertools.groupby(map(essence, value))]
        return value

    result = run([COMMAND, "report", "--json", release / "errors.raw"], library=None).check()
    before = [json.loads(line) for line in (release / "errors.json").read_text().splitlines()]
    after = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.stderr == "" and len(before) == 3
    for old, new in zip(before, after, strict=True):
        assert essence(old) == essence({key: new[key] for key in old})


@RELEASES
def test_stored_results_open_whole(release, tmp_path):
    stored = release / "results.json"
    command = [sys.executable, "-m", "pytest", "eval", "-p", "no:cacheprovider", "--report-only"]
    command += ["--merge", stored, "--output", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    def assert_within(old, new):
        if isinstance(old, dict):
            for key, value in old.items():
                assert_within(value, new[key])
        elif isinstance(old, list):
            assert len(old) == len(new)
            for pair in zip(old, new, strict=True):
                assert_within(*pair)
        else:
            assert old == new

    before = json.loads(stored.read_text())
    after = json.loads((tmp_path / "results.json").read_text())
    assert_within(before["measurements"], after["measurements"])
    assert before["measurements"][0]["name"] in (tmp_path / "report.html").read_text()
