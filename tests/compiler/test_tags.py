"""--protect=tags: every use after free is reported, and the heap is otherwise as it was."""

import itertools
import random
import re
import resource
import signal

import pytest

from harness.bug_matrix import DIRECT, TOUCHES, Case, failures
from harness.catalog import cases
from harness.compiler import HERE, LEVELS, build, file_check, needs_compiler, run_built
from harness.model_runs import CONSTANT_AUDITS, tallies
from harness.support import BUILD, FREQUENT_AUDITS, TESTS, compile_program, run
from harness.variants import Wrap, build_variant

pytestmark = needs_compiler

FLAGS = ("-O2", "-w", "-fno-builtin", "-DTAGGED", f"-I{TESTS / 'harness/include'}")
WITH_OTHERS = ["pools,tags", "tags,bounds", "pools,tags,bounds"]
BLOCK = r"0x[0-9a-f]+ \(\d+ bytes\)"
LARGE_BYTES = 40000


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def run_case(source, name, *arguments, protect="tags", **keywords):
    return run_built(build(source, protect, *FLAGS), name, *arguments, **keywords)


def test_checks_and_their_elision():
    file_check("ir/tags.ll", "tags")


def touch_after_free(touch, allocation, size, offset):
    """A library call that runs into a large block faults, and the size is then unknown."""
    body = f"""
        size_t size = {size}; char *block = opaque({allocation}), *p = opaque(block + {offset});
        {touch.prepare} keep(p); if (bug) free(opaque(block)); {touch.code}
    """
    how = rf"{'write' if touch.write else 'read'} of \d+ at offset {offset}$"
    expected = f"use after free of {BLOCK}: {how if size < LARGE_BYTES else ''}"
    return Case(f"{touch.name} in {allocation} of {size}", body, expected)


@pytest.mark.parametrize(
    ("protect", "flags", "size"),
    [
        ("tags", "-O0", 100),
        ("tags", "-O2", 100),
        ("pools,tags,bounds", "-O2 -D_FORTIFY_SOURCE=3", 100),
        ("tags", "-O2", LARGE_BYTES),
        full("tags", "-O0", LARGE_BYTES),
        *(full("tags", flags, 3000) for flags in ("-O1", "-O3 -march=native", "-Os", "-O2 -flto")),
        *(full(protect, "-O2", 100) for protect in WITH_OTHERS[:2]),
    ],
)
def test_every_access_and_library_call(protect, flags, size):
    matrix = [touch_after_free(touch, "malloc(size)", size, 32) for touch in TOUCHES]
    assert failures(matrix, protect, *flags.split()) == []


ALLOCATIONS = [
    "malloc(size)",
    "calloc(1, size)",
    "realloc(NULL, size)",
    "realloc(opaque(malloc(1)), size)",
    "realloc(opaque(malloc(100000)), size)",
    "reallocarray(NULL, 1, size)",
    "aligned_alloc(64, size)",
    "memalign(256, size)",
    "({ void *made; posix_memalign(&made, 32, size); made; })",
    "strndup(memset(malloc(size), 'a', size), size - 1)",
    "markus_malloc_noscan(size)",
]


def sizes_of_every_class():
    table = (TESTS.parent / "src/heap/size_class.h").read_text()
    listed = re.search(r"#define SIZE_CLASSES(.*?[^\\])\n", table, re.S)[1]
    return [int(size) - 1 for size in re.findall(r"\d+", listed)]


@pytest.mark.parametrize("level", LEVELS)
def test_every_size_class_and_allocation_call(level):
    load, store = DIRECT[:2]
    sizes = [1, *sizes_of_every_class()[:-1], LARGE_BYTES, 1 << 20, 100 << 20]
    matrix = [touch_after_free(store, "malloc(size)", size, size - 1) for size in sizes]
    for allocation, size in itertools.product(ALLOCATIONS, [24, 5000, 200000]):
        matrix.append(touch_after_free(load, allocation, size, size // 2))
    moved = "char *p = opaque(malloc(20)), *q = realloc(p, 9000); keep(*(bug ? opaque(p) : q));"
    paged = "char *p = opaque(valloc(10)); if (bug) free(opaque(p)); keep(*p);"
    matrix += [Case(body, body, "use after free") for body in (moved, paged)]
    assert failures(matrix, "tags", level, preamble="#include <markus.h>") == []


FLOW_HELPERS = """
    static char *blocks[3];
    static volatile int countdown;
    static int freed;
    static volatile char seen;
    static uint64_t choices;
    static int choose(int limit) { choices = choices * 6364136223846793005 + 1; return (choices >> 33) % limit; }
    NOINLINE static void tick(void) { if (--countdown == 0) { free(opaque(blocks[0])); freed = 1; } }
    /* Ends the case if the access before it should have been reported. */
    #define AFTER(p) if (freed && (uintptr_t)(p) - (uintptr_t)blocks[0] < 64) _exit(1)
    NOINLINE static void use(char *p) { seen = p[1]; AFTER(p); }
"""  # noqa: E501


def random_flow(rng, depth):
    """Statements that move pointers about, use them, and now and then let a block be freed."""
    one, other = rng.sample("abc", 2)
    kinds = [
        lambda: f"seen = {one}[choose(8)]; AFTER({one});",
        lambda: f"{one}[2] = 1; AFTER({one});",
        lambda: f"{one} = {other};",
        lambda: f"{{ char *t = {one}; {one} = {other}; {other} = t; }}",
        lambda: f"{one} = blocks[choose(3)];",
        lambda: f"use({one});",
        lambda: "if (!choose(3)) tick();",
    ]
    nested = [
        lambda: f"for (int i = choose(6); i > 0; i--) {{ {random_flow(rng, depth - 1)} }}",
        lambda: (
            f"if (choose(2)) {{ {random_flow(rng, depth - 1)} }}"
            f" else {{ {random_flow(rng, depth - 1)} }}"
        ),
    ]
    return " ".join(rng.choice(kinds + nested * depth)() for _ in range(rng.randint(2, 4)))


@pytest.mark.parametrize("seed", [1, *map(full, range(2, 8))])
def test_no_elided_check_was_needed(seed):
    """In random control flow, the first access after the free is the one that is reported."""
    rng = random.Random(seed)
    matrix = []
    for number in range(60):
        body = f"""
            for (int i = 0; i < 3; i++) blocks[i] = opaque(malloc(64));
            char *a = blocks[0], *b = blocks[1], *c = blocks[2];
            choices = {number}; countdown = bug ? {rng.randint(1, 20)} : 0;
            for (int turn = 0; turn < 300; turn++) {{ {random_flow(rng, 2)} if (!choose(5)) tick(); }}
            use(blocks[0]);
        """  # noqa: E501
        matrix.append(Case(body, body, "use after free"))
    assert failures(matrix, "tags", "-O2", preamble=FLOW_HELPERS) == []


@pytest.mark.parametrize("protect", ["tags", "pools,tags,bounds"])
@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("write_after_one_new_owner", f"use after free of {BLOCK}: write of 1 at offset 0"),
        ("free_after_one_new_owner", f"double free of {BLOCK}"),
        ("realloc_after_one_new_owner", f"realloc of freed block {BLOCK}"),
        ("write_after_the_pages_have_gone", "use after free"),
        ("write_to_a_large_block_after_many_others", "use after free"),
    ],
)
def test_hidden_pointer(name, report, protect):
    result = run_case("tags/hidden.c", name, protect=protect)
    assert result.status == -signal.SIGABRT and re.match(f"markus: {report}", result.stderr), result


@pytest.mark.parametrize("trials", [250, full(4000)])
def test_detection_rate_after_many_reuses(trials, record_property):
    result = run_case(
        "tags/hidden.c", "detection_rate", trials, options=f"{FREQUENT_AUDITS},report_names=0"
    )
    reported = int(result.check().stdout)
    record_property("tags: stale writes reported", reported)
    record_property("tags: stale writes", trials)
    six_deviations = 6 * (trials * 15) ** 0.5 / 16
    assert abs(reported - trials * 15 / 16) < six_deviations


@pytest.mark.parametrize(
    "name", ["no_block_gets_the_tag_of_its_last_owner", "large_addresses_come_round_again"]
)
def test_choice_of_addresses(name):
    run_case("tags/hidden.c", name).check()


@pytest.mark.parametrize("protect", ["tags", full("pools,tags,bounds")])
@pytest.mark.parametrize("name", re.findall(r"CASE\((\w+)", (HERE / "tags/forks.c").read_text()))
def test_fork(name, protect):
    assert run_case("tags/forks.c", name, protect=protect).check().stderr == ""


@pytest.mark.parametrize("options", ["", "syscalls=basic"])
def test_fork_starts_over_if_a_stopped_thread_has_its_lock(options):
    """A thread is too seldom stopped under glibc's own locks, so this fork takes one more."""
    locking = Wrap(
        "runtime/heap_copy.h",
        "void heap_copy_before_fork(bool may_stop)",
        """
        extern struct _IO_FILE *stdout;
        void flockfile(struct _IO_FILE *), funlockfile(struct _IO_FILE *);
        real(may_stop), flockfile(stdout), funlockfile(stdout);
        """,
    )
    argv = [build("tags/forks.c", "tags", *FLAGS), "another_thread_holds_stdout"]
    run(argv, options, library=build_variant(locking)).check()


# This one reads a freed block, which is reported.
QUARANTINE = [each for each in cases("dangling") if each.name != "inside_freed_block"]
NEEDS_THE_SCAN = ("global", "small_block", "large_block", "interior", "forked_child")


def run_rebuilt(case, options="", **keywords):
    options = ",".join(filter(None, [options, case.options]))
    return run_case(case.source, case.name, options=options, **keywords)


@pytest.mark.parametrize(
    "case", [each if each.name in NEEDS_THE_SCAN else full(each) for each in QUARANTINE], ids=str
)
def test_a_visible_pointer_holds_its_block(case):
    run_rebuilt(case, FREQUENT_AUDITS, env={"CASE_CHURN_DIVISOR": 8}).check()


@pytest.mark.parametrize("kernel", ["scalar", "avx2"])
def test_every_kernel_sees_through_tags(kernel):
    (case,) = [each for each in QUARANTINE if each.name == "small_block"]
    run_rebuilt(case, f"{FREQUENT_AUDITS},kernel={kernel}", env={"CASE_CHURN_DIVISOR": 8}).check()


def test_the_cases_see_through_tags():
    """Without the scan, a block is reused under another tag."""
    (case,) = [each for each in QUARANTINE if each.name == "small_block"]
    unaudited = {"LD_PRELOAD": BUILD / ".libs" / "libmarkus-unaudited.so"}
    assert "a freed block was reused" in run_rebuilt(case, env=unaudited).stderr


@pytest.mark.parametrize(
    "case", [each if "kernel" in each.name else full(each) for each in cases("reclaim")], ids=str
)
def test_memory_comes_back(case):
    run_rebuilt(case).check()


@pytest.mark.parametrize(
    ("protect", "options"),
    [
        ("tags", "audit=inline"),
        ("pools,tags,bounds", "audit=parallel,markers=2"),
        *(full("tags", each) for each in ("audit=concurrent", "on_free=keep", "hardened=1")),
        *(full(protect, "") for protect in WITH_OTHERS[:2]),
    ],
)
def test_model(protect, options):
    options = f"{CONSTANT_AUDITS},{options}"
    result = run_case(TESTS / "model/model.c", "operations=8000", protect=protect, options=options)
    assert tallies(result)["dangling"] > 0 and result.total("audits") > 0
    assert "markus: " not in result.stderr


@pytest.mark.parametrize("limit_mib", [1, 8, 80])
def test_mlockall_counts_the_heap_once(limit_mib):
    """The first limit is too low for any program, and under the last the aliases grow."""
    assert run_built(build("tags/locked.c", "tags", "-O2"), limit_mib).check().stderr == ""


def limit_address_space():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


@pytest.mark.parametrize("cause", ["RLIMIT_AS", "the kernel refuses"])
def test_without_aliases_the_quarantine_is_left(cause):
    (case,) = [each for each in QUARANTINE if each.name == "forked_child"]
    argv = [build(case.source, "tags", *FLAGS, "-UTAGGED"), case.name]
    keywords = {"options": FREQUENT_AUDITS, "env": {"CASE_CHURN_DIVISOR": 8}}
    if cause == "RLIMIT_AS":
        result = run_built(*argv, preexec_fn=limit_address_space, **keywords)
    else:
        result = run_built(compile_program(HERE / "tags/refused.c"), *argv, **keywords)
    (line,) = result.check().stderr.splitlines()
    assert line.startswith(f"markus: code built with --protect=tags runs without it: {cause}")
