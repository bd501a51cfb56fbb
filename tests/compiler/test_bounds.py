"""--protect=bounds with red zones. test_mte.py has the other form."""

import functools
import platform
import re
import resource
import signal

import pytest

from harness.bounds_cases import PLACES, parts
from harness.bug_matrix import DIRECT, LIBRARY, Case, failures
from harness.building import needs, tool
from harness.compiler import LEVELS, build, file_check, needs_compiler, run_built
from harness.support import LIBRARY as PRELOAD
from harness.support import TESTS, compile_program, run

pytestmark = [
    needs_compiler,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere it uses MTE"),
]

GUARD = 64
EVERYTHING = "pools,tags,bounds"
PROTECTIONS = ["bounds", pytest.param(EVERYTHING, marks=pytest.mark.full)]

LOCALS = pytest.mark.parametrize("stacks", [[], ["--class-stacks"]], ids=["frames", "class_stacks"])

MAIN_PLACES = ["malloc", "local", "global"]
TOUCH = {touch.name: touch for touch in DIRECT}

# Prepares as much of an operand as lies in the object.
PREAMBLE = """
NOINLINE static void put(char *object, size_t size, char *to, const void *from, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ((size_t)(to + i - object) < size)
            ((volatile char *)to)[i] = ((const char *)from)[i];
}"""


def case(place, size, touch, offset, twin_offset, fill=223):
    """The object is full of the red zones' value, which must trouble no twin."""
    kind, declaration = PLACES[place]
    body = f"""{declaration.format(size=size)} memset(object, {fill}, {size});
        char *p = opaque(object + (bug ? {offset} : {twin_offset}));
        {touch.prepare.replace("memcpy(", f"put(object, {size}, ")} {touch.code}"""
    # Far into a red zone, a report may blame the neighbour.
    way = "over" if 0 < offset < size + 32 else "under" if -16 <= offset < 0 else "(over|under)"
    expected = f"{kind} {way}flow of 0x[0-9a-f]+ \\(\\d+ bytes\\): "
    return Case(f"{touch.name} at {offset} of {place} {size}", body, expected)


def past_either_end(place, size, touch):
    """It just leaves the object. Below it, an aligned load must end outside to be noticed."""
    step = touch.bytes if touch in DIRECT else 4 if touch.aligned else 1
    last = size - touch.bytes
    return [case(place, size, touch, last + step, last), case(place, size, touch, -step, 0)]


@pytest.mark.parametrize("protect", PROTECTIONS)
@pytest.mark.parametrize("level", LEVELS)
def test_each_kind_of_access(protect, level):
    cases = [
        each for place in MAIN_PLACES for t in DIRECT for each in past_either_end(place, 48, t)
    ]
    assert failures(cases, protect, level, preamble=PREAMBLE) == []


@pytest.mark.parametrize("protect", PROTECTIONS)
@pytest.mark.parametrize("level", [pytest.param("-O0", marks=pytest.mark.full), "-O2"])
def test_each_library_call(protect, level):
    cases = [
        each for place in MAIN_PLACES for t in LIBRARY for each in past_either_end(place, 48, t)
    ]
    assert failures(cases, protect, level, preamble=PREAMBLE) == []


@pytest.mark.parametrize("protect", PROTECTIONS)
@LOCALS
def test_each_distance_within_the_guard(protect, stacks):
    touches = [TOUCH["load char"], TOUCH["store char"]]
    cases = [
        each
        for place in MAIN_PLACES
        for touch in touches
        for distance in range(GUARD)
        for each in [
            case(place, 48, touch, 48 + distance, 47 - distance % 48),
            case(place, 48, touch, -1 - distance, distance % 48),
        ]
    ]
    assert failures(cases, protect, "-O2", *stacks) == []


@pytest.mark.parametrize(
    ("options", "stacks"),
    [("", []), ("", ["--class-stacks"]), ("hardened=1", []), ("on_free=keep", [])],
)
def test_each_place_and_size(options, stacks):
    """Only alignment on a class stack, or a canary, lies between an object and its guard."""
    store = TOUCH["store char"]
    sizes = [16, 208, 1024, 32768, 1 << 21]
    cases = [case(p, size, store, -1, 0) for p in PLACES for size in sizes]
    for place, (kind, _) in PLACES.items():
        for size in [*sizes, 2, 100, 1000, 5000, 100001]:
            slack = {"stack": 15 * bool(stacks), "heap": 8 * ("hard" in options)}.get(kind, 0)
            cases.append(case(place, size, store, size + slack, size - 1))
    assert failures(cases, "bounds", "-O2", *stacks, options=options) == []


@pytest.mark.parametrize("level", LEVELS)
def test_accesses_that_straddle_or_leap(level):
    store, load = TOUCH["store long"], TOUCH["load vector"]
    cases = [
        case(place, 48, touch, offset, twin)
        for place in MAIN_PLACES
        for touch, offset, twin in [
            (store, 41, 39),
            (store, -1, 1),
            (TOUCH["load long"], 41, 39),
            (load, 33, 31),
            (load, -1, 1),
        ]
    ]
    for place in MAIN_PLACES:
        kind, declaration = PLACES[place]
        neighbours = "".join(
            f"{{ {declaration.format(size=48)} objects[{i}] = object;" for i in range(4)
        )
        for name, code in [
            ("copy", "memcpy(opaque(malloc(200)), p, bug ? 140 : 48);"),
            ("fields", "if (bug) { p[0] = 1; p[80] = 2; p[120] = 3; } else { p[0] = p[47] = 1; }"),
            ("known", "keep(p[0]); if (bug) keep(*(volatile char *)(p + 50)); else keep(p[47]);"),
        ]:
            body = f"char *objects[4]; {neighbours} char *p = objects[1]; {code} keep(p); }}}}}}}}"
            cases.append(Case(f"{name} in {place}", body, f"{kind} overflow"))
    assert failures(cases, "bounds", level) == []


@pytest.mark.parametrize("level", LEVELS)
def test_variables_by_name(level):
    """The compiler knows the object, and must not take an index for safe."""
    index = "(size_t)opaque((void *)(size_t)(bug ? 12 : 11))"
    declarations = {
        "int array[12] = {0};": "stack",
        "static int array[12];": "global",
        "static const int array[12] = {1};": "global",
        'static const char *const array[12] = {"a", "b"};': "global",
        'const char *array = "hello world";': "global",
    }
    cases = [
        Case(text, f"{text} keep(array); keep(array[{index}{mask}]);", f"{kind} overflow")
        for text, kind in declarations.items()
        for mask in ["", " & 15"]
    ]
    cases.append(Case("by value", "by_value((struct big){0}, bug ? 48 : 47);", "stack overflow"))
    preamble = """struct big { char bytes[48]; };
        NOINLINE void by_value(struct big big, int at) { keep(big.bytes[at]); }"""
    assert failures(cases, "bounds", level, preamble=preamble) == []


@pytest.mark.parametrize("protect", PROTECTIONS)
@LOCALS
def test_guards_wherever_and_whenever(protect, stacks):
    preamble = """#include <pthread.h>
        #include <signal.h>
        #include <ucontext.h>
        static int excess;
        NOINLINE static void *overrun(void *unused) {
            char local[48]; opaque(local)[47 + excess] = 1; keep(local); return 0; }
        static void *fill(void *local) { return memset(local, 1, 48 + excess); }
        static void *share(void *unused) {
            char local[48]; pthread_t id;
            pthread_create(&id, 0, fill, local); pthread_join(id, 0); return 0; }
        static char *shared;
        static void fill_shared(void) { fill(shared); }"""
    thread = "pthread_t id; pthread_create(&id, 0, overrun, 0); pthread_join(id, 0);"
    on_stacks = {
        "thread": thread,
        "thread on used stacks": f"excess = 0; {{ {thread} }} excess = bug; {thread}",
        "first thread's, from another": "share(0);",
        "another thread's": thread.replace("overrun", "share"),
        "interrupted frame": """char local[48]; shared = local;
            signal(SIGUSR1, (void *)fill_shared); raise(SIGUSR1);""",
        "handler": "signal(SIGUSR1, (void *)overrun); raise(SIGUSR1);",
        "context": """ucontext_t back, other; getcontext(&other); other.uc_link = &back;
            other.uc_stack = (stack_t){malloc(1 << 18), 0, 1 << 18};
            makecontext(&other, (void *)overrun, 0); swapcontext(&back, &other);""",
    }
    on_stacks["context on a global"] = "static char own[1 << 18];" + on_stacks["context"].replace(
        "malloc(1 << 18)", "own"
    )
    cases = [Case(n, f"excess = bug; {code}", "stack overflow") for n, code in on_stacks.items()]
    churn = """for (int i = 0; i < 500000; i++) free(opaque(malloc(24)));
        char *p = opaque(malloc(24)); p[bug ? 64 : 23] = 1; keep(p);"""
    cases.append(Case("reused slot", churn, "heap overflow"))
    assert failures(cases, protect, "-O2", *stacks, preamble=preamble) == []


def test_reports():
    cases = [
        Case(
            code,
            f"char *p = opaque(malloc({size})); {code}; keep(p);",
            rf"heap overflow of 0x\w+ \({size} bytes\): {access}$",
        )
        for size, code, access in [
            (64, "p[63 + bug] = 1", "write of 1 at offset 64"),
            (10, "keep(*(int *)(p + 4 + 4 * bug))", "read of 4 at offset 8"),
            (1048576, "p[bug * 1050000] = 1", "access at offset 1050000"),
            (16, "keep(mbstowcs((void *)p, text, 4 + bug))", "write of 20 at offset 0"),
        ]
    ]
    assert failures(cases, "bounds", "-O2") == []


def test_endless_recursion():
    preamble = """NOINLINE void descend(int depth) {
        char local[64 << 20]; keep(local); if (depth) descend(depth - 1); keep(local); }"""
    body = "setrlimit(RLIMIT_STACK, &(struct rlimit){8 << 20, 8 << 20}); descend(bug ? -1 : 3);"
    cases = [Case("endless", body, "endless recursion")]
    assert failures(cases, "bounds", "-O2", "--class-stacks", preamble=preamble) == []


def test_what_is_left_out_goes_unreported():
    """This also shows that the matrix can fail."""
    cases = [case(place, 48, TOUCH["load char"], 48, 47) for place in MAIN_PLACES]
    assert failures(cases, "bounds", "-O2", "--no-stack") == [f"{cases[1].name}: status 0 "]
    for attribute, missed in [
        ("disable_sanitizer_instrumentation", len(cases)),
        ('no_sanitize("address")', len(cases)),
        ('no_sanitize("undefined")', 0),
    ]:
        marks = [f"static void case_{i}(int) __attribute__(({attribute}));" for i in range(3)]
        assert len(failures(cases, "bounds", "-O2", preamble="".join(marks))) == missed


@pytest.mark.parametrize("protect", PROTECTIONS)
@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -g", "-O2 -flto -fexceptions"])
@pytest.mark.parametrize(("source", "part"), parts("frames.c", "contexts.c", "unwinding.cpp"))
def test_class_stacks(source, part, flags, protect):
    program = build(f"bounds/{source}", protect, "--class-stacks", *flags.split())
    assert run_built(program, part).check().stderr == ""


@pytest.mark.parametrize("flags", ["-O0 -g", "-O2 -flto -fexceptions"])
@pytest.mark.parametrize(("source", "part"), parts("frames.c", "unwinding.cpp"))
def test_guarded_frames(source, part, flags):
    program = build(f"bounds/{source}", "bounds", *flags.split())
    # The deepest recursion all but fills 8 MiB without any red zones.
    roomy = functools.partial(resource.setrlimit, resource.RLIMIT_STACK, (16 << 20, 16 << 20))
    assert run_built(program, part, preexec_fn=roomy).check().stderr == ""


@pytest.mark.parametrize("flags", ["-O2 -flto", "-O2 -fno-asynchronous-unwind-tables"])
def test_frames_are_found(flags):
    store = TOUCH["store char"]
    cases = [case(place, 48, store, 48, 47) for place in ("local", "array")]
    assert failures(cases, "bounds", *flags.split()) == []


@needs("gdb")
@LOCALS
def test_debugger_shows_guarded_locals(stacks, tmp_path):
    (tmp_path / "shown.c").write_text("""#include "bounds/case.h"
        int main(int count, char **words) {
            char fixed[8] = "fixed", variable[count + 8];
            strcpy(variable, opaque(fixed)); __builtin_trap(); }""")
    program = build(tmp_path / "shown.c", "bounds", "-O0", "-g", *stacks)
    shown = tool("gdb", "-batch", "-ex", "run", "-ex", "p fixed", "-ex", "p variable", program)
    assert shown.count('= "fixed\\000') == 2


def test_resolver_with_class_stacks():
    program = build("correct/resolvers.c", EVERYTHING, "-O2", "--class-stacks")
    assert run_built(program).check().stderr == ""


def test_class_stacks_in_an_excluded_program():
    program = build("bounds/frames.c", "bounds", "--class-stacks", "-O2", "-g")
    run_built(program, "deep_recursion", options="exclude=frames").check()


@pytest.mark.parametrize("protect", PROTECTIONS)
@pytest.mark.parametrize("options", ["", "hardened=1", "on_free=keep"])
@pytest.mark.parametrize(
    "part", ["use_every_size", "red_zones_outlast_pages", "end_pointers_hold_blocks"]
)
def test_heap(part, options, protect):
    if part == "red_zones_outlast_pages" and options == "hardened=1":
        options += ",canary=0"
    result = run_built(build("bounds/heap.c", protect, "-O2"), part, options=options)
    assert result.check().stderr == ""


def test_trims_beside_threads():
    run_built(build("bounds/heap.c", "bounds", "-O2"), "trims_beside_threads").check()


@pytest.mark.parametrize("way", ["overflow", "underflow"])
def test_audits_report_damage_by_unchecked_code(way):
    result = run_built(build("bounds/heap.c", "bounds", "-O2"), f"unchecked_{way}")
    assert result.status == -signal.SIGABRT
    assert re.match(rf"markus: heap {way} of 0x\w+ \(48 bytes\): an audit found", result.stderr)


@pytest.mark.parametrize("flags", ["-O0", "-O2 -flto=thin"])
def test_globals_of_a_library(flags):
    library = build("bounds/library.c", "bounds", "-shared", "-fPIC", *flags.split())
    program = build("bounds/modules.c", "bounds", "-O2")
    assert run_built(program, "close_and_reuse", library).check().stderr == ""
    assert run_built(program, "overflow", library).stderr.startswith("markus: global overflow")


def test_library_opened_by_a_plain_program():
    library = build("bounds/library.c", "bounds", "-shared", "-fPIC", "-O0")
    program = compile_program(TESTS / "compiler/bounds/modules.c")
    result = run([program, "close_and_reuse", library], library=PRELOAD).check()
    assert result.stderr.count("--protect=bounds runs without it") == 1


def test_instrumentation():
    file_check("ir/bounds.ll", "bounds", "-markus-class-stacks")
