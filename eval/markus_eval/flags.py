"""The harness's flags. Needs only the standard library, so that help needs nothing installed."""

import argparse
from collections.abc import Callable
from pathlib import Path


def declare(add: Callable[..., object]) -> None:
    """`add` is argparse's add_argument, or pytest's addoption."""
    files = {"type": Path, "action": "append", "default": [], "metavar": "FILE"}
    add("--quick", action="store_true", help="one round, smaller inputs and fewer allocators")
    add("--program", **files, help="a TOML file that describes your program; may be repeated")
    add("--rounds", type=int, help="interleaved rounds (default: 3, or 1 with --quick)")
    add(
        "--allocator",
        action="append",
        metavar="[NAME=]LIBRARY[:OPTIONS]",
        help="markus, mimalloc, jemalloc, scudo or a path, to compare with glibc; repeatable",
    )
    add(
        "--build",
        action="append",
        metavar="HOW",
        help="for the compiled suite: protections such as pools,tags, or asan, or markus for the "
        "preloaded library; repeatable",
    )
    add("--time-limit", type=float, metavar="SECONDS", help="when one run counts as timed out")
    add("--spec", type=Path, metavar="DIR", help="a built SPEC CPU2006 or CPU2017 installation")
    add("--spec-config", default="default", metavar="NAME", help="the config that built it")
    add("--olden", type=Path, metavar="DIR", help="a folder with Olden's sources or programs")
    add("--output", type=Path, metavar="DIR", help="where to write; results there are added to")
    add("--merge", **files, help="include an earlier results.json; may be repeated")
    add("--report-only", action="store_true", help="measure nothing, and write the reports again")
    add("--markdown", action="store_true", help="print all tables as Markdown")


def help_text() -> str:
    parser = argparse.ArgumentParser(
        prog="tools/dev eval",
        usage="%(prog)s [OPTION...]",
        description="Compare allocators with glibc on this machine: see docs/manual/evaluation.md. "
        "Paths are taken from the current directory.",
        epilog="Any other argument goes to pytest. For one command, `markus bench` is quicker.",
        add_help=False,
    )
    declare(parser.add_argument)
    add = parser.add_argument_group("choosing benchmarks").add_argument
    add("-m", metavar="SUITES", help='such as workloads, or "stress or servers"')
    add("-k", metavar="NAMES", help="such as workloads/perl")
    add("--markers", action="store_true", help="list the suites")
    add("--collect-only", action="store_true", help="with -q, list the benchmarks")
    return parser.format_help()
