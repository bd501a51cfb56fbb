"""Real programs from Debian's packages, on inputs that are generated here."""

import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..allocators import UNAUDITED
from ..benchmark import Settings, Unavailable
from ..command import Command
from ..paths import WORKLOADS, compiled

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
PYTHON = "/usr/bin/python3"  # the distribution's, not that of the harness
THREADS = 4  # as in the paper's runs of SPECspeed 2017
ARRAY_KIB = (8, 16, 32, 64, 128, 256, 512, 1024)
ARRAY_WORK_KIB = 2**21  # the size of an array, times the steps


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


def _rows(inputs: Path) -> None:
    rows = (
        f'<r k="k{i * 7919 % 70001}"><a>x{i}</a><b>y{i * 3}</b><c>z</c></r>\n' for i in range(70000)
    )
    (inputs / "rows.xml").write_text(f"<t>\n{''.join(rows)}</t>\n")


def _graph(inputs: Path) -> None:
    edges = (f'n{i // 3} -> n{i} [label="e{i}"];\n' for i in range(1, 2200))
    (inputs / "graph.dot").write_text(f"digraph {{\n{''.join(edges)}}}\n")


def _documented_source(inputs: Path) -> None:
    entries = (
        f"/** Entry {i}. @param n count */\nstruct s{i} {{ int a; char *b; }};\n"
        f"int f{i}(int n) {{ struct s{i} *p = malloc(sizeof *p); int t = 0; if (!p) return -1;"
        f" for (int i = 0; i < n; i++) {{ if (i % 3 == {i % 3}) t += i; else t -= f{i // 2}(i); }}"
        " p->a = t; free(p); return t; }\n"
        for i in range(1500)
    )
    (inputs / "big.c").write_text(f"#include <stdlib.h>\n{''.join(entries)}")
    (inputs / "Doxyfile").write_text(
        "INPUT=big.c\nQUIET=YES\nWARNINGS=NO\nEXTRACT_ALL=YES\nSOURCE_BROWSER=YES\n"
        "GENERATE_LATEX=NO\nHAVE_DOT=NO\n"
    )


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
        Command(name="python", argv=[PYTHON, path("records.py")], env={"PYTHONMALLOC": "malloc"}),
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
        Command(name="ruby", argv=["/usr/bin/ruby", path("lines.rb")]),
        Command(name="bash", argv=["bash", path("table.sh")]),
        Command(name="xsltproc", argv=["xsltproc", path("pivot.xsl"), "rows.xml"], generate=_rows),
        Command(name="cmake", argv=["cmake", "-P", path("lists.cmake")]),
        # What these two print can depend on the addresses of their blocks.
        Command(
            name="dot", argv=["dot", "-Tsvg", "graph.dot"], generate=_graph, compare_output=False
        ),
        Command(
            name="clang",
            argv=["clang++-19", "-O1", "-S", "-o", "-", path("templates.cpp")],
            compare_output=False,
        ),
        Command(name="node", argv=["node", path("buffers.js")]),
        Command(name="doxygen", argv=["doxygen", "Doxyfile"], generate=_documented_source),
        Command(name="strings", argv=[PYTHON, path("strings.py")]),
    ]


def workloads(settings: Settings) -> list[Command]:
    commands = workload_commands()
    is_built = UNAUDITED.library and UNAUDITED.library.exists()
    if settings.all_markus and is_built and not settings.quick:
        for command in commands:
            command.allocators = [*settings.allocators, UNAUDITED]
    return commands


@dataclass(kw_only=True)
class Confined(Command):
    """Runs under a seccomp filter like Docker's default one. So does the baseline."""

    def prepare(self, inputs: Path) -> None:
        self.wrapper = [str(compiled("../../tests/harness/programs/confine")), "docker"]
        trial = subprocess.run([*self.wrapper, "true"], capture_output=True, text=True)
        if trial.returncode:
            raise Unavailable(trial.stderr.strip())
        super().prepare(inputs)


def confined(settings: Settings) -> list[Command]:
    commands = workload_commands()[: 2 if settings.quick else None]
    return [Confined(**vars(command)) for command in commands]


@dataclass(kw_only=True)
class Arrays(Command):
    def prepare(self, inputs: Path) -> None:
        super().prepare(inputs)
        if subprocess.run([PYTHON, "-c", "import numpy"], capture_output=True).returncode:
            raise Unavailable(f"numpy is not installed for {PYTHON}")


def arrays(settings: Settings) -> list[Command]:
    work_kib = ARRAY_WORK_KIB // 8 if settings.quick else ARRAY_WORK_KIB
    return [
        Arrays(
            name=f"{kib}-KiB",
            argv=[PYTHON, str(WORKLOADS / "arrays.py"), str(kib), str(work_kib // kib)],
            sample_interval_s=None,
        )
        for kib in ARRAY_KIB
    ]


def _povray(threads: int) -> Command:
    scene = [f"+I{WORKLOADS / 'spheres.pov'}", "+W160", "+H120", "-D", "+FP", "+O-"]
    # At exit, povray deletes an object with the wrong size, and Scudo would abort.
    return Command(
        name="povray",
        argv=["povray", *scene, f"+WT{threads}"],
        ignored_lines="^#",
        env={"SCUDO_OPTIONS": "delete_size_mismatch=0"},
    )


def _hmmer(*flags: str) -> Command:
    argv = ["phmmer", *flags, "query.fa", "proteins.fa"]
    return Command(name="hmmer", argv=argv, generate=_proteins, ignored_lines="^#")


def speclike(settings: Settings) -> list[Command]:
    """Programs that SPEC CPU draws on. Two more, perl and xalan, are among the workloads."""
    return [
        Command(name="gcc", argv=["gcc", "-O2", "-S", "-o", "-", "loops.c"], generate=_c_source),
        _povray(threads=1),
        Command(
            name="gnugo",
            argv=["gnugo", "--mode=gtp", "--seed=1", "--level=5"],
            stdin="game.gtp",
            generate=_go_game,
        ),
        _hmmer("--cpu=0"),
        Command(name="bzip2", argv=["bzip2", "-9", "-c", "long.txt"], generate=_prose),
        Command(name="xz", argv=["xz", "-6", "-T1", "-c", "short.txt"], generate=_prose),
    ]


def parallel(settings: Settings) -> list[Command]:
    """Those of them that can share their work among threads."""
    compress = ["xz", "-6", f"-T{THREADS}", "--block-size=512KiB", "-c", "long.txt"]
    return [
        _povray(THREADS),
        _hmmer(f"--cpu={THREADS}", "--max"),  # With its filters, it ends in a tenth of a second.
        Command(name="xz", argv=compress, generate=_prose),
    ]
