"""The protections that were asked for are in force, and where they cannot be, the user is told."""

import signal

import pytest

from harness.bug_matrix import Case, failures
from harness.compiler import build, driver, needs_compiler, run_built
from harness.support import COMMAND, compile_program, run

pytestmark = needs_compiler

EVERYTHING = "pools,tags,bounds"
BINDINGS = pytest.mark.parametrize("binding", [[], ["deep"]], ids=["usual", "deep"])
BUGS = [
    Case("overflow", "char *p = opaque(malloc(16)); p[15 + bug] = 1; keep(p);", "heap overflow"),
    Case("stale", "char *p = opaque(malloc(16)); if (bug) free(opaque(p)); keep(*p);", "use after"),
]


def host(excess):
    extension = build("extension.c", EVERYTHING, "-O2", "-shared", "-fPIC")
    return [compile_program("compiler/host.c"), extension, excess]


def test_fixed_position_program_that_takes_mallocs_address():
    preamble = "void *volatile hook; __attribute__((constructor)) void set(void) { hook = malloc; }"
    assert failures(BUGS, EVERYTHING, "-O2", "-fno-pie", "-no-pie", preamble=preamble) == []


def test_program_that_wraps_malloc():
    preamble = """void *__libc_malloc(size_t);
        void *malloc(size_t size) { return __libc_malloc(size); }"""
    assert failures(BUGS, EVERYTHING, "-O2", preamble=preamble) == []


def test_program_with_a_heap_of_its_own_is_told(tmp_path):
    source = """static _Alignas(16) char heap[1 << 20]; static unsigned long used;
        void *malloc(unsigned long size) { return heap + (used += 4096) - 4096; }
        void free(void *block) {}
        int main(void) {}"""
    driver("-x", "c", "-", stdin=source, cwd=tmp_path).check()
    assert "runs without it: markus is not" in run_built(tmp_path / "a.out").check().stderr


@BINDINGS
@pytest.mark.parametrize("preloaded", [True, False])
def test_library_that_is_opened_later_runs_idle_after_one_warning(preloaded, binding):
    keywords = {} if preloaded else {"library": None}
    [line] = run([*host(0), *binding], **keywords).check().stderr.splitlines()
    cause = "loaded after the program had started" if preloaded else "not this program's malloc"
    assert f"--protect={EVERYTHING} runs without it" in line and cause in line
    fatal = run([*host(0), *binding], "on_idle_protection=abort", **keywords)
    assert (fatal.status, fatal.first_line) == (-signal.SIGABRT, f"{line}\n")


@BINDINGS
@pytest.mark.parametrize("chosen", ["all", "Bounds, tags,pools"])
def test_run_starts_protections_for_a_plain_host(chosen, binding):
    command = [COMMAND, "run", f"--protect={chosen}", "--on-idle-protection=abort"]
    assert run([*command, *host(0), *binding], library=None).check().stderr == ""
    result = run([*command, *host(1), *binding], "report_names=0", library=None)
    assert result.stderr.startswith("markus: heap overflow")


def test_option_takes_a_list_with_commas():
    result = run(host(1), "protect=pools,bounds,report_names=0")
    first, second = result.stderr.splitlines()[:2]
    assert "--protect=tags runs without it" in first and "heap overflow" in second


def test_unknown_protection_is_refused():
    result = run([COMMAND, "run", "--protect=pools,tag", "true"], library=None)
    assert result.status == 125 and "any of pools,tags,bounds, or all" in result.stderr
