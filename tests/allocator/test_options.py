"""MARKUS_OPTIONS: its values, and that each option does what it says."""

import re
import signal
from pathlib import Path

import pytest

from harness.catalog import case, require_markers, require_tracker
from harness.support import EMULATOR, LINK_MARKUS, ROOT, compile_program, run

TABLE = (ROOT / "src" / "format" / "options.def").read_text()
CHOICES = re.findall(r'^CHOICE\((\w+), "(\w+)", "([\w|]+)"', TABLE, re.MULTILINE)
NUMBERS = re.findall(r'^NUMBER\((\w+), "(\d+)", (\d+), (\d+)', TABLE, re.MULTILINE)
SWITCHES = re.findall(r'^CHOICE\((\w+), "1", "0\|1"', TABLE, re.MULTILINE)


def read(options, *names, flags=()):
    program = compile_program("harness/programs/print_options.c", *flags, *LINK_MARKUS)
    result = run([program, *names], env={"MARKUS_OPTIONS": options}).check()
    return result.stdout.splitlines(), result.stderr


def the_warning(stderr):
    assert re.fullmatch(r"markus: .*\n", stderr), "expected exactly one line"
    return stderr


def test_defaults():
    defaults = {name: default for name, default, *_ in CHOICES + NUMBERS}
    assert read("", *defaults) == ([*defaults.values()], "")
    assert (defaults["ratio"], defaults["on_free"], defaults["audit"]) == ("4", "zero", "auto")


@pytest.mark.parametrize(
    "options",
    [
        "ratio=8,on_free=keep",
        " ratio = 8 , on_free = keep ",
        "RATIO=8,On_Free=KEEP",
        ",ratio=8,,\ton_free=keep,\n",
        "ratio=2,on_free=keep,ratio=8",
    ],
)
def test_spaces_and_letter_case_are_accepted(options):
    assert read(options, "ratio", "on_free") == (["8", "keep"], "")


def test_sizes_take_a_unit():
    same = [read(f"floor={size}", "floor") for size in ["2097152", "2048k", "2M", "2m"]]
    assert same == [same[0]] * 4
    assert same[0] != read("", "floor")


def test_paths_keep_their_letter_case(tmp_path):
    path = f"{tmp_path}/My Audits.log"
    assert read(f"audit_log = {path} ", "audit_log") == ([path], "")


@pytest.mark.parametrize(("name", "default", "choices"), CHOICES)
def test_bad_choice_is_named_with_the_valid_ones(name, default, choices):
    values, stderr = read(f"{name}=perhaps,ratio=8", name, "ratio")
    assert values == [default, "8"]
    for word in [name, "perhaps", *choices.split("|")]:
        assert word in the_warning(stderr)


@pytest.mark.parametrize(("name", "default", "least", "most"), NUMBERS)
def test_number_out_of_range_is_named_with_the_range(name, default, least, most):
    if name == "markers":
        require_markers()
    assert read(f"{name}={most},guards=1", name) == ([most], "")
    values, stderr = read(f"{name}={int(most) + 1}", name)
    assert values == [default]
    for word in [name, least, most]:
        assert word in the_warning(stderr)


@pytest.mark.parametrize(
    "setting",
    [
        *("ratio=", "ratio=-1", "ratio=0", "ratio=1.5", "ratio=8x", "ratio=18446744073709551624"),
        *("floor=M", "floor=1Q", "floor=17179869185G", "unmap_min=1"),
        pytest.param("ratio=" + "9" * 10_000, id="long number"),
        pytest.param("audit_log=" + "x" * 10_000, id="long path"),
    ],
)
def test_bad_value_leaves_the_default(setting):
    name = setting.partition("=")[0]
    values, stderr = read(setting, name)
    assert values == read("", name)[0]
    assert name in the_warning(stderr)


def test_environment_overrides_the_programs_defaults():
    flags = ['-DDEFAULTS="ratio=9,on_free=keep"']
    assert read("", "ratio", "on_free", flags=flags) == (["9", "keep"], "")
    assert read("ratio=3", "ratio", "on_free", flags=flags) == (["3", "keep"], "")


def test_ratio_sets_how_often_audits_run(workload):
    rare, often = (
        workload("churn_beside_live_blocks", f"ratio={ratio},early=0,young=0,audit=inline").stats
        for ratio in (4, 16)
    )
    # 256 MiB are freed beside 32 MiB, which fills a quarantine of a third of that 24 times.
    assert 12 <= rare["audits"] <= 48
    assert often["audits"] > 3 * rare["audits"]


def test_floor_holds_audits_back(workload):
    assert workload("churn", "floor=1G").stats["audits"] == 0
    assert 2 <= workload("churn", "floor=16M").stats["audits"] <= 5


@pytest.mark.parametrize("kernel", ["scalar", "auto"])
@pytest.mark.parametrize("name", ["interior", "one_past_end", "tagged_high_bits", "large_block"])
def test_kernel(kernel, name):
    chosen = case(f"dangling/places/{name}").run(f"kernel={kernel}").check().stats["kernel"]
    if kernel == "scalar":
        assert chosen == "scalar"
    elif not EMULATOR and re.search(r"\b(avx2|asimd)\b", Path("/proc/cpuinfo").read_text()):
        assert chosen in ("avx2", "avx512", "neon")


@pytest.mark.parametrize("tracker", ["none", "userfaultfd"])
def test_statistics_name_the_tracker(workload, tracker):
    require_tracker()
    assert workload("churn", f"tracker={tracker},young=1").stats["tracker"] == tracker


# These act only in some programs, so their own tests check the guarantee.
@pytest.mark.parametrize("switch", sorted({*SWITCHES} - {"skip_clean", "move_pages", "huge_pages"}))
@pytest.mark.parametrize("name", ["dangling/places/global", "reclaim/memory/freed_lists"])
def test_guarantee_holds_without_an_optimisation(switch, name):
    case(name).run(f"{switch}=0", env={"CASE_CHURN_DIVISOR": 8}).check()


def on_and_off(workload, name, switch, options="early=0"):
    return (workload(name, f"{options},{switch}={state}") for state in (1, 0))


def on_and_off_holding(name, switch, options="early=0"):
    """The same, while pointers to freed blocks must hold them."""
    argv = [compile_program("harness/programs/workloads.c"), "holding", name]
    return (run(argv, f"{options},{switch}={state}").check() for state in (1, 0))


def test_discount_saves_audits(workload):
    on, off = on_and_off(workload, "pin_freed_blocks", "discount")
    assert on.stats["audits"] < off.stats["audits"]


def test_sweep_lets_a_span_change_size(workload):
    on, off = on_and_off(workload, "change_size", "sweep")
    assert int(on.stdout) > int(off.stdout) == 0


def test_purge_gives_pages_back(workload):
    on, off = on_and_off(workload, "shrink", "purge")
    assert on.stats["bytes_purged"] > off.stats["bytes_purged"] == 0
    assert int(on.stdout) < 100 < int(off.stdout)


def test_statistics_at_exit_include_a_purge_that_is_under_way(workload):
    result = workload("exit_while_shrinking")
    assert result.stats["bytes_purged"] >= int(result.stdout) // 2 >= 8 << 20


def test_early_audits_come_sooner(workload):
    on, off = on_and_off(workload, "churn_beside_live_blocks", "early", "ratio=1")
    assert on.stats["audits"] > off.stats["audits"]


def test_clean_pages_are_skipped():
    require_tracker()
    options = "audit=concurrent,young=0"
    on, off = on_and_off_holding("churn_beside_pointer_free_blocks", "skip_clean", options)
    assert on.stats["bytes_skipped"] > off.stats["bytes_skipped"] == 0


@pytest.mark.skipif(bool(EMULATOR), reason="the faults would be the emulator's")
def test_moving_pages_saves_faults():
    on, off = on_and_off_holding("cycle_large_blocks", "move_pages", "huge_pages=0,unmap_min=256K")
    assert 2 * int(on.stdout) < int(off.stdout)


def test_huge_pages_are_asked_for():
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if EMULATOR or not setting.exists() or "[madvise]" not in setting.read_text():
        pytest.skip("this kernel does not give huge pages on request alone")
    on, off = on_and_off_holding("print_mappings_of_large_heap", "huge_pages")
    huge = re.compile(r"^AnonHugePages: +[1-9]", re.MULTILINE)
    assert [bool(huge.search(result.stdout)) for result in (on, off)] == [True, False]


def test_held_max_warns_once_and_releases_nothing(workload):
    result = workload("pin_freed_blocks", "held_max=4M")
    assert "held_max" in the_warning(result.stderr)
    assert result.stats["bytes_held"] > 15 << 20


def test_held_max_can_abort():
    argv = [compile_program("harness/programs/workloads.c"), "pin_freed_blocks"]
    result = run(argv, "held_max=4M,on_held_max=abort")
    assert result.status == -signal.SIGABRT
    assert "held_max" in the_warning(result.stderr.partition("qemu: ")[0])


def test_held_max_is_silent_below_the_limit(workload):
    assert workload("pin_freed_blocks", "held_max=64M,on_held_max=abort").stderr == ""


@pytest.mark.parametrize("names", ["{}", "other:{}", "{}:other"])
def test_excluded_program_runs_on_glibc(names):
    result = case("dangling/places/global").run(f"exclude={names.format('places')}")
    assert "a freed block was reused" in result.stderr


@pytest.mark.parametrize("name", ["alignment", "cxx_new", "edge_sizes", "malloc_extras"])
def test_excluded_program_keeps_the_whole_interface(name):
    stats = case(f"compat/{name}").run(f"exclude={name}").check().stats
    assert not stats["active"] and stats["bytes_freed"] == 0


@pytest.mark.parametrize("names", ["place", "placesx", "laces", "other:"])
def test_exclude_matches_whole_names(names):
    case("dangling/places/global").run(f"exclude={names}", env={"CASE_CHURN_DIVISOR": 8}).check()
