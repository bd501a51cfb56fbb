"""After taking over Firefox's allocator, markus proves that nothing still reaches it."""

import json

import pytest

from harness.command import markus, started
from harness.support import EMULATOR, compile_program, run

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="the command inspects native programs")


def like_firefox(*flags):
    return compile_program("compat/programs/like_firefox.c", "-rdynamic", *flags)


@pytest.mark.parametrize("options", ["", "hardened=1"])
def test_inlined_entry_points_are_taken_over(options):
    result = run([like_firefox()], options).check()
    assert (result.stdout, result.stderr) == (f"ready\nout of memory for {2**63 - 1}\n", "")
    with started([like_firefox()], env={"STAY": 1}) as process:
        assert markus("check", process.pid).check().stdout.split()[-1] == "protected"


@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("UNKNOWN_ENTRY", "moz_xmallocarray is unknown to markus, and may reach"),
        ("SHORT_ENTRY", "_Znam still reaches"),
        ("INLINED_COPY", "some of its code still allocates from"),
    ],
)
def test_a_way_round_is_admitted(way, words):
    cause = f"{words} Firefox's own allocator"
    with started([like_firefox(f"-D{way}")], env={"STAY": 1}) as process:
        said = process.output("stderr")
        assert said == f"markus: like_firefox is only partly protected: {cause}\n"
        text, data = markus("check", process.pid), markus("check", "--json", process.pid)
    assert text.status == data.status == 1
    assert "partly protected" in text.stdout and "Firefox's own allocator" in text.stdout
    answer = json.loads(data.stdout)
    assert not answer["protected"] and answer["processes"][0]["state"] == "partly_protected"
