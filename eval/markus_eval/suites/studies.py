"""The workloads under variants of markus, to show what each setting is worth."""

from collections.abc import Sequence
from dataclasses import replace

from ..allocators import GLIBC
from ..benchmark import Settings
from ..command import Command
from .programs import workload_commands

# Short, and heavy on allocation.
STUDIED = ("lua", "xalan")
RATIOS = (1, 2, 4, 8, 16)

# In the order in which they are added: the paper's, then ours. Each has the options that undo it.
OPTIMISATIONS = {
    "unmapping": "unmap=0",
    "discounted trigger": "discount=0",
    "block sweep": "sweep=0",
    "purging": "purge=0",
    "vector scan": "kernel=scalar",
    "early audits": "early=0",
    "page moves": "move_pages=0",
    "retired spans": "retire=0",
    "huge pages": "huge_pages=0",
    "markers": "audit=inline",
    "written pages": "young=0,skip_clean=0",
}


def _study(
    settings: Settings, variants: dict[str, str], names: Sequence[str], rounds: int
) -> list[Command]:
    allocators = [GLIBC, *(settings.markus.variant(*variant) for variant in variants.items())]
    return [
        replace(command, allocators=allocators, rounds=rounds)
        for command in workload_commands()
        if command.name in (names[-1:] if settings.quick else names)
    ]


def _fewer_rounds(settings: Settings) -> int:
    """A study has many variants, and its trend matters more than any one point."""
    return (settings.rounds + 1) // 2


def ratio(settings: Settings) -> list[Command]:
    # With early audits, ratio is only an upper bound.
    variants = {f"ratio={each}": f"ratio={each},early=0" for each in RATIOS}
    return _study(settings, variants, STUDIED, _fewer_rounds(settings))


def optimisations(settings: Settings) -> list[Command]:
    names = ["none", *(f"+ {name}" for name in OPTIMISATIONS)]
    undo = list(OPTIMISATIONS.values())
    variants = {name: ",".join(undo[added:]) for added, name in enumerate(names)}
    return _study(settings, variants, STUDIED, _fewer_rounds(settings))


def census(settings: Settings) -> list[Command]:
    """Counts bytes, not time, so one round is enough."""
    variants = {"unmapping": "census=1,young=0", "no unmapping": "young=0,unmap=0"}
    names = STUDIED if settings.quick else [each.name for each in workload_commands()]
    commands = _study(settings, variants, names, 1)
    return [replace(command, log_audits=True) for command in commands]
