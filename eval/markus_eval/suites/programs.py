"""Real programs from Debian's packages, on inputs that are generated here."""

import random
from pathlib import Path

from ..allocators import UNAUDITED
from ..benchmark import Settings
from ..command import Command
from ..paths import WORKLOADS

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


def _catalog(inputs: Path) -> None:
    books = (
        f'<book shelf="s{i % 997}"><title>title {i * 7919 % 100003}</title>'
        f"<author>a{i % 5003}</author><price>{i % 90}</price></book>\n"
        for i in range(60000)
    )
    (inputs / "catalog.xml").write_text(f"<catalog>\n{''.join(books)}</catalog>\n")


def _equations(inputs: Path) -> None:
    rounds = (
        "(declare-const a (_ BitVec 24))(declare-const b (_ BitVec 24))\n"
        f"(assert (= (bvadd (bvmul a b) (bvudiv a b)) (_ bv{1000 + i * 7919} 24)))"
        "(check-sat)(reset)\n"
        for i in range(25)
    )
    (inputs / "rounds.smt2").write_text("".join(rounds))


def _c_source(inputs: Path) -> None:
    functions = (
        f"int f{i}(int *a, int n) {{ int s = {i};"
        f" for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) switch (a[j] % {i % 5 + 4}) {{"
        f" case 0: s += a[i] * {i}; break; case 1: a[j] ^= s; break;"
        f" case 2: s -= a[i - j] / {i + 3}; break; default: s = s * 3 + j; }} return s; }}\n"
        for i in range(80)
    )
    (inputs / "loops.c").write_text("".join(functions))


def _go_game(inputs: Path) -> None:
    (inputs / "game.gtp").write_text("boardsize 9\n" + "genmove black\ngenmove white\n" * 4)


def _proteins(inputs: Path) -> None:
    """A query, and a database in which one sequence in twenty is a mutant of it."""
    rng = random.Random(1)
    query = rng.choices(AMINO_ACIDS, k=300)
    (inputs / "query.fa").write_text(f">query\n{''.join(query)}\n")
    with open(inputs / "proteins.fa", "w") as database:
        for i in range(3000):
            kept = 0 if i % 20 else 0.5
            letters = (old if rng.random() < kept else rng.choice(AMINO_ACIDS) for old in query)
            database.write(f">p{i}\n{''.join(letters)}\n")


def _prose(inputs: Path) -> None:
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(20000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    text = " ".join(rng.choices(words, weights, k=600000))
    (inputs / "long.txt").write_text(text)
    (inputs / "short.txt").write_text(text[: len(text) // 4])


def workload_commands() -> list[Command]:
    def path(name: str) -> str:
        return str(WORKLOADS / name)

    return [
        Command(name="perl", argv=["perl", path("words.pl")]),
        Command(
            name="python",
            argv=["/usr/bin/python3", path("records.py")],
            env={"PYTHONMALLOC": "malloc"},
        ),
        Command(name="lua", argv=["lua5.4", path("trees.lua")]),
        Command(name="jq", argv=["jq", "-n", "-f", path("group.jq")]),
        Command(name="sqlite", argv=["sqlite3", ":memory:"], stdin=path("orders.sql")),
        Command(name="g++", argv=["g++", "-O1", "-S", "-o", "-", path("templates.cpp")]),
        Command(
            name="xalan",
            argv=["xalan", "-in", "catalog.xml", "-xsl", path("report.xsl")],
            generate=_catalog,
        ),
        Command(name="z3", argv=["z3", "rounds.smt2"], generate=_equations),
        Command(name="gawk", argv=["gawk", "-f", path("tally.awk")]),
        Command(
            name="php",
            argv=["php", "-n", "-d", "memory_limit=-1", path("cache.php")],
            env={"USE_ZEND_ALLOC": "0"},
        ),
        Command(name="strings", argv=["/usr/bin/python3", path("strings.py")]),
    ]


def workloads(settings: Settings) -> list[Command]:
    commands = workload_commands()
    is_built = UNAUDITED.library and UNAUDITED.library.exists()
    if settings.all_markus and is_built and not settings.quick:
        for command in commands:
            command.allocators = [*settings.allocators, UNAUDITED]
    return commands


def speclike(settings: Settings) -> list[Command]:
    """Programs that SPEC CPU draws on. Two more, perl and xalan, are among the workloads."""
    scene = [f"+I{WORKLOADS / 'spheres.pov'}", "+W160", "+H120", "+WT1", "-D", "+FP", "+O-"]
    return [
        Command(name="gcc", argv=["gcc", "-O2", "-S", "-o", "-", "loops.c"], generate=_c_source),
        # At exit, povray deletes an object with the wrong size, and Scudo would abort.
        Command(
            name="povray",
            argv=["povray", *scene],
            ignored_lines="^#",
            env={"SCUDO_OPTIONS": "delete_size_mismatch=0"},
        ),
        Command(
            name="gnugo",
            argv=["gnugo", "--mode=gtp", "--seed=1", "--level=5"],
            stdin="game.gtp",
            generate=_go_game,
        ),
        Command(
            name="hmmer",
            argv=["phmmer", "--cpu=0", "query.fa", "proteins.fa"],
            generate=_proteins,
            ignored_lines="^#",
        ),
        Command(name="bzip2", argv=["bzip2", "-9", "-c", "long.txt"], generate=_prose),
        Command(name="xz", argv=["xz", "-6", "-T1", "-c", "short.txt"], generate=_prose),
    ]
