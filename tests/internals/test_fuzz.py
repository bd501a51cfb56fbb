"""libFuzzer on the two parsers, under the address and undefined-behaviour sanitizers."""

import re
from pathlib import Path

import pytest

from harness.support import ROOT, run
from harness.variants import Edit, build_with_parts, native

pytestmark = native

FORMATS = ["option_table", "protections", "settings", "spelling", "config_file"]
PARTS = {
    "options": ["src/base/options.c", *(f"src/format/{name}.c" for name in FORMATS)],
    "maps": ["src/format/maps_parser.c"],
}
OVERFLOWS = {
    "options": Edit(PARTS["options"][1], "length) < OPTION_TEXT", "length) <= OPTION_TEXT"),
    "maps": Edit(PARTS["maps"][0], "sizeof parser->line - 1 -", "sizeof parser->line -"),
}


def seeds(target):
    if target == "maps":
        smaps = Path("/proc/self/smaps").read_text()
        return [
            *Path("/proc/self/maps").read_text().splitlines(True),
            smaps[:2000],
            "A" * 4400 + "\n",
        ]
    table = (ROOT / "src" / "format" / "options.def").read_text()
    settings = re.findall(r'^[A-Z]+\((\w+), (?:"(\w+)")?', table, re.MULTILINE)
    longest = ["stats_file=" + "x" * length for length in (1023, 1024)]
    typed = [
        " Floor = 2 MiB,stats",
        "floor 1.5G:no-purge;exclude='a:b'",
        "[a*, 'b c'] # d\r\nratio: 8",
    ]
    return [*(f"{name}={value}" for name, value in settings), *typed, *longest]


def fuzz(folder, target, runs, *edits):
    sanitize = "fuzzer,address,undefined"
    fuzzer = build_with_parts(
        folder, f"internals/fuzz/{target}.c", PARTS[target], *edits, sanitize=sanitize
    )
    corpus = folder / "corpus"
    corpus.mkdir()
    for number, text in enumerate(seeds(target)):
        (corpus / str(number)).write_text(text)
    argv = [fuzzer, corpus, "-seed=1", f"-runs={runs}", "-max_len=4500", "-timeout=20"]
    return run(
        argv,
        library=None,
        cwd=folder,
        timeout=120 + runs / 1000,
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )


@pytest.mark.parametrize("runs", [30_000, pytest.param(1_000_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("target", PARTS)
def test_parser(target, runs, tmp_path, record_property):
    assert f"Done {runs} runs" in fuzz(tmp_path, target, runs).check().stderr
    record_property(f"fuzz runs, {target}", runs)


@pytest.mark.parametrize("target", PARTS)
def test_overflow_by_one_is_found(target, tmp_path):
    assert "Test unit written" in fuzz(tmp_path, target, 30_000, OVERFLOWS[target]).stderr
