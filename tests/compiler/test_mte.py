"""--protect=bounds on AArch64, and the option mte, under qemu-user."""

import re
import signal

import pytest

from harness.aarch64 import HOST
from harness.bounds_cases import PLACES, parts
from harness.bug_matrix import Case, failures
from harness.building import needs
from harness.compiler import LEVELS, build, needs_compiler
from harness.support import run

pytestmark = [needs_compiler, needs(f"{HOST}-gcc", f"{HOST}-g++", "qemu-aarch64")]


def qemu(cpu="max"):
    return ["qemu-aarch64", "-cpu", cpu, "-L", f"/usr/{HOST}"]


@pytest.fixture(scope="module")
def library(cross_build):
    return cross_build / ".libs/libmarkus.so"


@pytest.fixture(scope="module")
def target(library):
    return [f"--target={HOST}", f"--library={library}"]


def emulate(program, *arguments, options="", cpu="max", preload=None):
    preloading = ["-E", f"LD_PRELOAD={preload}"] if preload else []
    return run([*qemu(cpu), *preloading, program, *arguments], options, library=None, timeout=600)


def case(place, size, offset, code, write):
    kind, declaration = PLACES[place]
    body = f"""{declaration.format(size=size)} memset(object, 223, {size});
        char *p = opaque(object + (bug ? {offset} : 0)); {code}; keep(p);"""
    access = "write" if write else "read"
    expected = f"{kind} (over|under)flow of 0x\\w+ \\(\\d+ bytes\\): {access} at offset"
    return Case(f"{code} at {offset} of {place} {size}", body, expected)


# A block of 47 bytes, with its padding, fills a slot of 48.
SIZES = {"malloc": 47, "local": 48, "array": 48}


@pytest.mark.parametrize("level", [pytest.param("-O0", marks=pytest.mark.full), "-O2"])
def test_each_distance_within_the_guard(target, level):
    cases = [
        case(place, size, 48 * slots, *(("*p = 1", True) if slots % 2 else ("keep(*p)", False)))
        for place, size in SIZES.items()
        for slots in range(-15, 16)
        if slots
    ]
    assert failures(cases, "bounds", level, "--class-stacks", *target, emulator=qemu()) == []


def test_libraries_and_large_blocks(target):
    """No wrapper is involved: the processor checks the C library too.

    qemu-user 7.2 checks no tag for the SVE instructions that glibc would use.
    """
    calls = [("memcpy(p, text, n)", True), ("keep(memchr(p, 'z', n))", False)]
    cases = [
        Case(each.name, each.body, re.sub("read|write", r"\\w+", each.expected))
        for place, size in SIZES.items()
        for offset in (-16, 40)
        for each in (case(place, size, offset, *call) for call in calls)
    ]
    cases += [case("malloc", 100000, offset, "*p = 1", True) for offset in (100016, -4096)]
    cases += [case("malloc", 30000, offset, "*p = 1", True) for offset in (-1, 15 * 30736)]
    flags = ["-O2", "--class-stacks", *target]
    assert failures(cases, "bounds", *flags, emulator=qemu("max,sve=off")) == []


@pytest.mark.parametrize("level", LEVELS)
def test_locals_have_red_zones_by_default(target, level):
    cases = [
        Case(each.name, each.body, each.expected.replace(" at offset", r" of \d+ at offset"))
        for place in ("local", "array")
        for each in [
            case(place, 48, 48, "*p = 1", True),
            case(place, 48, -1, "keep(*p)", False),
            case(place, 48, 40, "memcpy(p, text, n)", True),
        ]
    ]
    cases.append(case("malloc", 47, 48, "*p = 1", True))
    assert failures(cases, "bounds", level, *target, emulator=qemu()) == []


def test_reports_and_the_end_of_the_guard(target):
    neighbours = "char *all[40]; for (int i = 0; i < 40; i++) all[i] = opaque(malloc(200));"
    expected = r"heap overflow of 0x\w+ \(200 bytes\): write at offset 208$"
    cases = [
        Case(
            f"{slots} slots", f"{neighbours} all[8][bug * {slots} * 208] = 1; keep(all);", expected
        )
        for slots in (1, 16)
    ]
    assert failures(cases, "bounds", "-O2", *target, emulator=qemu()) == ["16 slots: status 0 "]


@pytest.mark.parametrize("place", ["malloc", "local", "array", "global"])
def test_red_zones_beside_tags(target, place, tmp_path):
    """They need no MTE, and stay when tags cannot start, as under qemu-user."""
    kind, declaration = PLACES[place]
    source = tmp_path / "beside_tags.c"
    source.write_text(f"""#include "bounds/case.h"
        int main(void) {{ {declaration.format(size=48)} opaque(object)[48] = 1; }}""")
    result = emulate(build(source, "tags,bounds", "-O2", *target), cpu="cortex-a72")
    assert re.search(f"markus: {kind} overflow of .*: write of 1 at offset 48", result.stderr)


@pytest.mark.parametrize("level", [pytest.param(LEVELS[0], marks=pytest.mark.full), LEVELS[1]])
@pytest.mark.parametrize(("source", "part"), parts("frames.c", "contexts.c", "unwinding.cpp"))
def test_class_stacks(target, source, part, level):
    program = build(f"bounds/{source}", "bounds", level, "--class-stacks", *target)
    assert emulate(program, part).check().stderr == ""


@pytest.mark.parametrize("options", ["", "hardened=1", "on_free=keep"])
@pytest.mark.parametrize(
    "part", ["use_every_size", "tags_outlast_pages", "end_pointers_hold_blocks"]
)
def test_heap_and_audits(target, part, options):
    program = build("bounds/heap.c", "bounds", "-O2", *target)
    assert emulate(program, part, options=options).check().stderr == ""


@pytest.mark.parametrize("name", ["threads.c", "libc_and_kernel.c", "exceptions.cpp"])
def test_correct_programs(target, name):
    result = emulate(build(f"correct/{name}", "bounds", "-O2", *target), options="floor=64K")
    assert result.check().stderr == ""


def test_older_processor(target):
    result = emulate(build("bounds/frames.c", "bounds", "-O2", *target), "calls", cpu="cortex-a72")
    warning = (
        "code built with --protect=bounds runs without it: this processor or kernel has no MTE"
    )
    assert result.check().stderr == f"markus: {warning}\n"


def test_option_for_programs_that_were_not_rebuilt(library, tmp_path):
    source, program = tmp_path / "plain.c", tmp_path / "plain"
    source.write_text(
        "#include <stdlib.h>\nint main(void) { volatile char *p = malloc(40); p[48] = 1; }\n"
    )
    run([f"{HOST}-gcc", source, "-o", program], library=None).check()
    emulate(program, preload=library).check()
    result = emulate(program, options="mte=1", preload=library)
    assert result.status == -signal.SIGABRT
    assert re.match(
        r"markus: heap overflow of 0x\w+ \(40 bytes\): write at offset 48", result.stderr
    )
    result = emulate(program, options="mte=1", preload=library, cpu="cortex-a72").check()
    assert result.stderr == "markus: mte=1 ignored: this processor or kernel has no MTE\n"
