"""The evaluation from end to end, and the files that it writes."""

import base64
import json
import os
import re
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness import support
from markus_eval import interrupts, report, results
from markus_eval.paths import InputError
from markus_eval.report import figures, paper
from markus_eval.results import Measurement, Results, Run
from markus_eval.suites import SUITES

pytestmark = pytest.mark.skipif(bool(support.EMULATOR), reason="the harness measures natively")

ODD_NAME = "_<script>$\\x$ & | 名"
PAPERS_FIGURES = ["5", "6", "7", "8a", "8b", "9", "10", "11a", "11b", "12", "13", "14", "15", "16"]


def evaluate(*arguments, cwd=support.ROOT):
    script = support.ROOT / "eval/run.py"
    argv = [sys.executable, script, "-p", "no:cacheprovider", *map(str, arguments)]
    return subprocess.run(
        argv,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def program(folder, name, command):
    (folder / f"{name}.toml").write_text(f"command = '{command}'")
    return f"--program={folder / name}.toml"


def names_in(folder):
    return [each.name for each in results.load(folder / "results.json").measurements]


def test_suites_that_run_separately_make_one_report(tmp_path):
    common = ["--quick", "--allocator=markus"]
    first = evaluate(*common, "-m", "stress", "-k", "stress/churn", "--output", tmp_path / "a")
    assert first.returncode == 0, first.stdout + first.stderr
    assert re.search(r"Allocator stress: wall time.*\n.*glibc +markus\n +churn .*\d", first.stdout)

    crash = program(tmp_path, "crash", "case $LD_PRELOAD in *libmarkus*) kill -SEGV $$;; esac")
    second = evaluate(*common, crash, "--merge", tmp_path / "a", "--output", tmp_path / "b")
    assert second.returncode == 1, second.stdout + second.stderr
    assert names_in(tmp_path / "b") == ["churn", "crash"]
    for name in ("report.html", "tables.md"):
        assert "CRASHED" in (tmp_path / "b" / name).read_text()
    assert "markus: crashed" in (tmp_path / "b" / "headline.svg").read_text()

    third = evaluate("--report-only", "--markdown", "--output", tmp_path / "b")
    assert third.returncode == 0, third.stdout + third.stderr
    assert re.search(r"\| churn( †)? \|", third.stdout)


def test_help_needs_nothing_built_and_puts_our_flags_first(tmp_path):
    argv = [support.ROOT / "tools/dev", "eval", "--help"]
    result = support.run(argv, library=None, env={"MARKUS_BUILD": tmp_path / "build"}).check()
    flags = re.findall(r"^  (-[\w-]+)", result.stdout, re.M)
    assert flags[:2] == ["--quick", "--program"] and "-m" in flags and len(flags) < 25
    assert result.stderr == "" and not (tmp_path / "build").exists()


def test_a_misspelt_suite_gets_the_nearest():
    done = evaluate("-m", "stress or worklods")
    assert done.returncode and "no suite worklods; did you mean workloads?" in done.stderr


def test_a_first_try_from_the_callers_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "json.py").write_text("raise SystemExit('the caller is on the path')")
    for name, command in [("idle", "true"), ("clock", "echo $$"), ("differ", "exit 1")]:
        program(tmp_path, name, command)
    common = ["--rounds=2", "--allocator=markus", "--output", "out"]

    first = evaluate(*common, "--program", "idle.toml", cwd=tmp_path)
    assert first.returncode == 0, first.stdout + first.stderr
    opening = r"idle: markus takes ([\d.]+ times )?the time of glibc.* No audit ran"
    busy = "The machine was busy.*\n"
    assert re.search(rf"= results =+\n({busy})?{opening}", first.stdout)
    assert re.match(f"(- {busy})?- {opening}", (tmp_path / "out/tables.md").read_text())
    page = (tmp_path / "out/report.html").read_text()
    assert re.search(rf"</h1>\s*(<p[^>]*>{busy})?\s*<p[^>]*>{opening}", page)
    assert "idle †" in first.stdout and "† No audit ran" in page
    assert str(support.ROOT) not in (tmp_path / "out/results.json").read_text()

    second = evaluate(*common, "--program=clock.toml", "--program=differ.toml", cwd=tmp_path)
    assert second.returncode == 1
    for text in [second.stdout, (tmp_path / "out/report.html").read_text()]:
        assert text.count("program/differ under glibc and markus, rounds 1, 2: failed") == 1
        assert text.count("exit status 1") == text.count("put exit_status = 1 in differ.toml") == 1
        assert text.count("print different things") == text.count("give ignore_lines") == 1


def test_an_interruption_keeps_finished_results(tmp_path):
    # The command's parent is the timer, and the timer's is pytest.
    interrupt = 'kill -INT $(cut -d" " -f4 /proc/$PPID/stat); sleep 1000'
    programs = [program(tmp_path, "first", "true"), program(tmp_path, "second", interrupt)]
    done = evaluate("--quick", "--allocator=markus", *programs, "--output", tmp_path)
    assert done.returncode == pytest.ExitCode.INTERRUPTED, done.stdout + done.stderr
    assert names_in(tmp_path) == ["first"]
    assert "first" in (tmp_path / "report.html").read_text()


INTERRUPTED_AS_SAMPLING_STARTS = """
import os, threading
from markus_eval.results import Run
from markus_eval.sampling import recording

def start(thread, really_start=threading.Thread.start):
    really_start(thread)
    raise KeyboardInterrupt

threading.Thread.start = start
try:
    with recording(Run(), os.getpid(), 0.01):
        pass
except KeyboardInterrupt:
    print("interrupted")
"""


def test_sampling_never_keeps_an_interrupted_run_alive(tmp_path):
    argv = [sys.executable, "-c", INTERRUPTED_AS_SAMPLING_STARTS]
    env = {**os.environ, "PYTHONPATH": str(support.ROOT / "eval"), "TMPDIR": str(tmp_path)}
    assert subprocess.check_output(argv, env=env, timeout=60) == b"interrupted\n"


def test_an_interruption_waits_until_a_start_is_complete():
    usual, completed = signal.signal(signal.SIGINT, signal.default_int_handler), False
    with pytest.raises(KeyboardInterrupt), interrupts.deferred():
        signal.raise_signal(signal.SIGINT)
        completed = True
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert completed


def invented_results(name):
    """Every suite with every metric and series, so that each kind of figure is drawn."""
    metrics = {metric.key: 2.0 for suite in SUITES for metric in suite.metrics}
    series = ("time_s", "memory_mib", "cpu_percent", "pause_ms", "page_ms", "pss_mib")
    run = Run(metrics=metrics, series={each: [1, 2] for each in series})
    invented = Results(compared={name: "libmarkus.so"})
    for suite in SUITES:
        allocators = ["glibc", "ratio=4" if suite.name == "ratio" else name, "unaudited"]
        runs = {each: [run] for each in allocators[: 3 if suite.name == "workloads" else 2]}
        libraries = dict.fromkeys(allocators[1:], "libmarkus.so")
        invented.add(Measurement(suite.name, name, allocators=libraries, runs=runs))
    return invented


def test_the_page_is_whole_and_names_stay_text():
    invented = invented_results(ODD_NAME)
    page = report.html(invented)
    assert re.findall(r'<figure id="figure-(\w+)">', page) == PAPERS_FIGURES
    assert "<script" not in page
    assert "_&lt;script&gt;$\\x$ &amp; | 名" in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^#"][^"]*)', page)} == {"data:"}
    first = ElementTree.fromstring(base64.b64decode(re.search(r'base64,([^"]*)', page)[1]))
    assert [text.strip() for text in first.itertext()].count(ODD_NAME) == 2  # a tick and a legend
    assert r"| \_\<script\>\$\\x\$ \& \| 名 |" in report.markdown(invented)


def measured(suite, name, series=None, **allocators):
    """One round, in which glibc has 1 of each metric that the other allocators have."""
    ones = {key: 1 for metrics in allocators.values() for key in metrics if key != "audits"}
    everyone = {"glibc": ones, **allocators}
    runs = {who: [Run(metrics=each, series=series or {})] for who, each in everyone.items()}
    return Measurement(suite, name, runs=runs)


def results_of(*measurements):
    return Results(measurements=list(measurements), compared={"markus": "libmarkus.so"})


def beside_the_paper(*measurements):
    return {each.figure.number: each for each in paper.comparisons(results_of(*measurements))}


def words_in(svg):
    return [text.strip() for text in ElementTree.fromstring(svg).itertext()]


def test_a_figure_that_was_not_run_says_what_it_needs():
    nothing = results_of()
    for number in PAPERS_FIGURES:
        assert re.search(
            rf"\n\| {number} \|.*\| Not run: it needs -m \w+", report.markdown(nothing)
        )
    page = report.html(nothing)
    assert page.count("Not run") == len(PAPERS_FIGURES) and "<img" not in page
    quick = beside_the_paper(measured("workloads", "lua", markus={"wall_s": 2}))
    assert "--quick" in quick["14"].we_ran and not quick["14"].measurements


def test_a_stand_in_is_named_and_gives_way_to_the_papers_programs():
    def slowed(suite, name, factor):
        return measured(suite, name, markus={"wall_s": factor})

    ours = [slowed("workloads", "lua", 2), slowed("kernels", "mst", 3), slowed("parallel", "xz", 4)]
    theirs = [slowed("spec", "403.gcc", 5), slowed("olden", "bh", 6), slowed("spec", "657.xz_s", 7)]
    for measurements, is_stand_in, factors in [(ours, True, "234"), (ours + theirs, False, "567")]:
        shown = [beside_the_paper(*measurements)[number] for number in ("5", "9", "10")]
        assert [each.we_found for each in shown] == [f"{factor}.00" for factor in factors]
        assert {each.we_ran.startswith("Stand-in: ") for each in shown} == {is_stand_in}
    assert "the paper's average, 1.10" in words_in(shown[0].svg())


def test_cpu_use_is_cpu_time_over_wall_time():
    lua = measured("workloads", "lua", markus={"wall_s": 2, "cpu_s": 3})
    assert beside_the_paper(lua)["8a"].we_found == "1.50"


def test_a_count_of_zero_is_written_out():
    zeros = {"unreferenced_percent": 0, "unreferenced_kib": 0}
    census = Measurement(
        "census", "lua", runs={"glibc": [Run()], "unmapping": [Run(metrics=zeros)]}
    )
    assert words_in(beside_the_paper(census)["16"].svg()).count("0") == 2


def test_a_run_of_one_sample_is_not_drawn_over_time():
    def sampled(name, times):
        series = {"time_s": times, "memory_mib": times}
        return measured("stress", name, series, markus={"wall_s": 1})

    [suite] = [each for each in SUITES if each.name == "stress"]
    both = results_of(sampled("brief", [1]), sampled("long", [1, 2]))
    drawing = figures.suite_figures(both, suite)[-1]
    assert drawing.caption.endswith("for want of samples: brief.")
    assert {"brief", "long"} & set(words_in(drawing.svg)) == {"long"}


@pytest.mark.parametrize(
    ("ratio", "notes"), [(2, set()), (20, {"(logarithmic scale)"}), (0.5, {"hollow: within noise"})]
)
def test_a_chart_tells_of_its_scale_and_its_noise(ratio, notes):
    lua = measured("workloads", "lua", markus={"wall_s": ratio})
    words = words_in(figures.headline_chart(results_of(lua)))
    assert {"(logarithmic scale)", "hollow: within noise"} & set(words) == notes
    assert "no figure" in words  # for memory
    assert any(text.startswith("Only one round ran") for text in words)


def report_of(suite, name, key, values, load_percent=0):
    """Markus's figure in each round, where glibc's is 1."""

    def run(value):
        return Run(metrics={key: value, "peak_mib": 1, results.LOAD: load_percent})

    runs = {"glibc": [run(1) for _ in values], "markus": list(map(run, values))}
    measurement = Measurement(suite, name, runs=runs)
    return report.text(Results(measurements=[measurement], compared={"markus": "libmarkus.so"}))


@pytest.mark.parametrize(
    ("speeds", "load_percent", "opening", "is_noise"),
    [
        ([1.6], 0, "Only one round ran", True),
        ([1.6] * 5, 60, "The machine was busy", True),
        ([1.6, 1.6, 0.9, 1.6, 1.6], 0, "", True),
        ([1.1] * 3, 0, "", True),
        ([1.1] * 5, 0, "", False),
        ([1.6] * 3, 0, "", False),
        ([0.5], 0, "Only one round ran", False),
    ],
)
def test_noise_is_not_reported_as_a_speed_up(speeds, load_percent, opening, is_noise):
    rates = report_of("servers", "postgres", "requests_per_s", speeds, load_percent)
    times = report_of("workloads", "lua", "wall_s", [1 / each for each in speeds], load_percent)
    assert rates.startswith(opening or "Summary") and times.startswith(opening or "lua:")
    assert bool(re.search(r"PostgreSQL: throughput +within noise\n", rates)) == is_noise
    assert bool(re.search(r"Workloads: wall time +within noise\n", times)) == is_noise
    assert ("times the time of glibc" in times) != is_noise


def test_the_worst_size_of_array_is_in_the_summary():
    invented = Results(compared={"markus": "libmarkus.so"})
    for name, ratio in [("8-KiB", 1.5), ("64-KiB", 9), ("1024-KiB", 2)]:
        times = {"glibc": 1, "markus": ratio}
        runs = {who: [Run(metrics={"arithmetic_s": time})] for who, time in times.items()}
        invented.add(Measurement("numpy", name, runs=runs))
    text = report.text(invented)
    assert re.search(r"the worst size: time +9.00", text) and re.search(r"8-KiB .* 1.50", text)


def test_results_survive_their_file_and_refuse_what_does_not_fit(tmp_path):
    path, invented = tmp_path / "results.json", invented_results("markus")
    invented.save(path)
    assert results.load(path) == invented
    with pytest.raises(InputError, match=r"cores is .* in one, '999' in the other"):
        invented.merge(Results(machine={"cores": "999"}))
    with pytest.raises(InputError, match="ratio=8"):
        invented.merge(Results(compared={"markus": "libmarkus.so ratio=8"}))
    for text, cause in [(json.dumps({"format": 2}), "has format 2"), ("[]", "not a file of res")]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            results.load(path)
