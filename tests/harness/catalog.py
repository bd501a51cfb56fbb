"""The C cases in tests/allocator/cases/, and the modes that they run in."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.support import BUILD, FREQUENT_AUDITS, LINK_MARKUS, TESTS, compile_program, run

CASE_LINE = re.compile(r'^CASE(?:_WITH)?\((\w+)(?:,\s*"(.*)")?\)', re.MULTILINE)

# These end where they cannot write a stats_file.
WITHOUT_STATS = ("chroot", "no_proc", "no_descriptor")
# What these check happens without an audit.
WITHOUT_AUDITS = ("own_operator_new", "misuse/", "large_blocks_with_dangling")
# These take away what the tracker of written pages needs.
WITHOUT_TRACKER = (
    "seccomp/",
    "ids_change",
    "user_changes",
    "undumpable",
    "no_thread_can_start",
    "under_a_filter",
)


@dataclass(frozen=True)
class Case:
    source: Path
    name: str  # empty if the file has its own main
    options: str

    def __str__(self):
        return "/".join(filter(None, [self.source.parent.name, self.source.stem, self.name]))

    def run(self, options="", more_flags=(), *, argument=None, **keywords):
        flags = LINK_MARKUS if self.source.parent.name in ("api", "ring", "stops") else ()
        argv = [
            compile_program(self.source, *flags, *more_flags),
            *filter(None, [self.name, argument]),
        ]
        options = ",".join(filter(None, [options, self.options]))
        return run(argv, options, **keywords)


def cases(*places):
    """The cases in these folders or files of tests/allocator/cases/."""
    return [
        Case(source, name, options)
        for place in places
        for source in sorted(
            (TESTS / "allocator/cases").glob(place if "." in place else f"{place}/*.c*")
        )
        for name, options in CASE_LINE.findall(source.read_text()) or [("", "")]
    ]


def case(name):
    (found,) = [each for each in cases(name.split("/")[0]) if str(each) == name]
    return found


def is_among(case, parts):
    return any(part in str(case) for part in parts)


def lacks_tracker(case):
    return is_among(case, WITHOUT_TRACKER) or "syscalls=basic" in case.options


@dataclass(frozen=True)
class Mode:
    """One way of auditing. `counter` is the statistic which shows that it was used."""

    options: str
    counter: str
    needs_tracker: bool = False
    needs_markers: bool = False

    def __str__(self):
        return self.options.split(",")[0]

    def require(self):
        if self.needs_tracker:
            require_tracker()
        if self.needs_markers:
            require_markers()

    def run(self, case, options="", *, pace=FREQUENT_AUDITS, **keywords):
        """Asserts of a case that succeeds that it was audited in this way.

        At the usual pace, an eighth of the frees brings more audits than a default run has.
        """
        self.require()
        options = ",".join(filter(None, [pace, self.options, options]))
        counter = "audits" if lacks_tracker(case) else self.counter
        env = {"CASE_CHURN_DIVISOR": 8 if pace else 1, "CASE_COUNTER": counter}
        result = case.run(options, env=env, **keywords)
        if result.status == 0 and not is_among(case, WITHOUT_STATS + WITHOUT_AUDITS):
            assert result.total(counter), f"{case} was to run with {self}, but had no {counter}"
        return result


MODES = [
    Mode("audit=inline", "audits"),
    Mode("audit=parallel,markers=2", "parallel_audits", needs_markers=True),
    Mode("audit=concurrent,markers=2,young=0", "concurrent_audits", True, True),
    Mode("young=1", "young_audits", needs_tracker=True),
    Mode("tracker=none,pause_ms=0,markers=2", "parallel_audits", needs_markers=True),
]


@functools.cache
def _tracker_probe():
    return run([compile_program("harness/programs/has_tracker.c")], library=None)


def require_tracker():
    _tracker_probe().check()


def require_markers():
    if "\nWITH_BDWGC_TRUE='#'\n" in (BUILD / "config.log").read_text():
        pytest.skip("this build has no markers")


def selection(all_cases, variants, always=lambda case, variant: False):
    """Every pair of case and variant. Without --full, each case runs in one variant, by turns."""
    return [
        pytest.param(
            case,
            variant,
            id=f"{case}-{variant}",
            marks=()
            if row % len(variants) == column or always(case, variant)
            else pytest.mark.full,
        )
        for row, case in enumerate(all_cases)
        for column, variant in enumerate(variants)
    ]
