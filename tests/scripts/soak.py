"""Runs Firefox, loaded servers and the model at once, and checks that memory, page tables,
mappings, addresses and descriptors level off.

    PYTHONPATH=tests:eval python -m scripts.soak --minutes 20
"""

import argparse
import contextlib
import json
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from harness.model_runs import model_command, tallies
from harness.support import FREQUENT_AUDITS, LIBRARY, Process, compile_program
from markus_eval.apps.firefox import PAGES, Firefox
from markus_eval.apps.servers import Nginx
from markus_eval.apps.service import Launch, served_by_markus

# How far the last third may lie above the middle one: a share, and a constant on top.
SLACK = {
    "memory_mib": (0.10, 8),
    "page_tables_kib": (0.10, 256),
    "mappings": (0.10, 20),
    "virtual_mib": (0.10, 64),
    "descriptors": (0.05, 4),
}
STATISTICS = ("audits", "abandoned_audits", "bytes_freed", "bytes_released")
SUMMARY = re.compile(r"^markus: .* \(pid \d+\): (.*)$", re.MULTILINE)


@dataclass
class Outcome:
    samples: list = field(default_factory=list)
    work: dict = field(default_factory=dict)
    stats: dict = field(default_factory=dict)

    def sample(self, processes):
        totals = dict.fromkeys(SLACK, 0)
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                totals["memory_mib"] += process.memory_full_info().pss / 2**20
                totals["mappings"] += Path(f"/proc/{process.pid}/maps").read_bytes().count(b"\n")
                totals["descriptors"] += process.num_fds()
                totals["virtual_mib"] += process.memory_info().vms / 2**20
                status = Path(f"/proc/{process.pid}/status").read_text()
                totals["page_tables_kib"] += sum(map(int, re.findall(r"VmPTE:\s*(\d+)", status)))
        self.samples.append(totals)

    def thirds(self, name):
        """The median of each third of the run."""
        values, count = [sample[name] for sample in self.samples], len(self.samples)
        parts = [values[i * count // 3 : (i + 1) * count // 3] for i in range(3)]
        return [round(statistics.median(part), 1) for part in parts]

    def still_growing(self):
        return [
            name
            for name, (share, constant) in SLACK.items()
            if self.thirds(name)[2] > self.thirds(name)[1] * (1 + share) + constant
        ]

    def summary(self):
        levels = {name: self.thirds(name) for name in SLACK}
        return {**self.work, **self.stats, **levels, "still_growing": self.still_growing()}


def cpu_seconds(processes):
    """The CPU seconds of these processes, and of the children that we have waited for."""
    total = sum(psutil.Process().cpu_times()[2:4])
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def keep_busy(service, one_round, seconds, share):
    """Repeats the round, and rests after each so as to use about `share` of a core."""
    outcome, deadline, rounds = Outcome(), time.monotonic() + seconds, 0
    while time.monotonic() < deadline or rounds < 3:
        began, cpu_before = time.monotonic(), cpu_seconds(service.processes())
        one_round()
        rounds += 1
        outcome.sample(service.processes())
        used = cpu_seconds(service.processes()) - cpu_before
        time.sleep(max(0, min(began + used / share, deadline) - time.monotonic()))
    outcome.work["rounds"] = rounds
    assert served_by_markus(service.pid), "audits keep failing, or markus is not in use"
    assert service.stop() == 0, service.log()

    log = service.log()
    complaints = re.findall("markus: .*|Sandbox: .*violation.*|.*exited on signal.*", log)
    assert [line for line in complaints if not SUMMARY.match(line)] == []
    reports = [dict(re.findall(r"(\w+)=(\w+)", line)) for line in SUMMARY.findall(log)]
    outcome.stats = {name: sum(int(report[name]) for report in reports) for name in STATISTICS}
    return outcome


def launch(options):
    settings = {"MARKUS_OPTIONS": f"stats=1,{options}", "MOZ_SANDBOX_CRASH_ON_ERROR": "1"}
    return Launch(preload=[LIBRARY], env=settings)


def soak_firefox(seconds, share, arguments):
    with Firefox(launch(arguments.options), program=arguments.firefox) as firefox:
        return keep_busy(firefox, lambda: list(map(firefox.run_page, PAGES)), seconds, share)


def soak_server(seconds, share, arguments):
    with Nginx(launch(arguments.options)) as server:

        def one_round():
            server.load(seconds=1)
            assert server.answer() == server.page

        return keep_busy(server, one_round, seconds, share)


def watch(argv, options, seconds):
    """Samples a program that runs for so long by itself."""
    outcome = Outcome()
    with Process(argv, options) as program:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and program.child.poll() is None:
            outcome.sample([psutil.Process(program.pid)])
            time.sleep(min(5, seconds / 30))
        result = program.wait().check()
    outcome.stats = {name: result.stats[name] for name in STATISTICS}
    assert "markus: " not in result.stderr, result.stderr
    return outcome, result


def soak_model(seconds, share, arguments):
    argv = model_command(seconds=round(seconds), cpu_percent=round(100 * share), fork_one_in=20000)
    outcome, result = watch(argv, f"{arguments.options},young=1,markers=2", seconds)
    outcome.work = tallies(result)
    return outcome


def soak_steady(seconds, share, arguments, *launcher):
    """With the default options, since frequent audits leave a heap without rings."""
    argv = [*launcher, compile_program("model/steady_server.c"), seconds, 100 * share]
    return watch(argv, "", seconds)[0]


def soak_confined(seconds, share, arguments):
    return soak_steady(
        seconds, share, arguments, compile_program("harness/programs/confine.c"), "docker"
    )


# Each subject, and its part of the processor time.
SUBJECTS = {
    "firefox": (soak_firefox, 0.4),
    "nginx": (soak_server, 0.1),
    "model": (soak_model, 0.2),
    "steady": (soak_steady, 0.15),
    "confined": (soak_confined, 0.15),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--cores", type=float, default=1, help="to use for all subjects together")
    parser.add_argument("--only", choices=SUBJECTS, action="append", help="run this subject")
    parser.add_argument("--options", default=FREQUENT_AUDITS, help="for MARKUS_OPTIONS")
    parser.add_argument("--firefox", default="firefox-esr", help="the browser's executable")
    arguments = parser.parse_args()
    if arguments.minutes < 0.05 or arguments.cores < 0.1:
        parser.error("--minutes must be at least 0.05, and --cores at least 0.1")

    failed = False
    with ThreadPoolExecutor(len(SUBJECTS)) as pool:
        runs = {
            name: pool.submit(soak, 60 * arguments.minutes, part * arguments.cores, arguments)
            for name, (soak, part) in SUBJECTS.items()
            if name in (arguments.only or SUBJECTS)
        }
        for name, run in runs.items():
            error = run.exception()
            summary = {"error": repr(error)} if error else run.result().summary()
            print(json.dumps({"format": 1, "subject": name, **summary}), flush=True)
            failed |= bool(error or summary["still_growing"] or not summary["audits"])
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
