"""A call reaches the function that it would reach with plain clang, and is checked on its way."""

import re
import shutil

import pytest

from harness.bug_matrix import Case, failures
from harness.building import tool
from harness.compiler import HERE, LLVM, driver, needs_compiler, run_built
from harness.support import BUILD, CC, LIBRARY, exports

pytestmark = needs_compiler

ARCHIVE = BUILD / ".libs/markus/libmarkus_nonshared.a"


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    main = 'int call_each(char *); int main(void) { return call_each("text") != 111; }'
    driver("-c", "-x", "c", "-", "-o", "main.o", stdin=main, cwd=folder).check()
    driver("-O2", "-fPIC", "-c", HERE / "mocked.c", cwd=folder).check()
    for name, spelling in [("mocks", "f"), ("wraps", "__wrap_##f")]:
        flags = ["-fPIC", "-fno-builtin", f"-DNAME(f)={spelling}"]
        tool(*CC, *flags, "-c", HERE / "mocks.c", "-o", f"{name}.o", cwd=folder)
    tool("ar", "cr", "libmocks.a", "mocks.o", cwd=folder)
    tool("ar", "cr", "libmocked.a", "mocked.o", cwd=folder)
    tool("ar", "cr", "libboth.a", "mocks.o", "mocked.o", cwd=folder)
    tool(*CC, "-shared", "mocks.o", "-o", "libshared.so", cwd=folder)
    (folder / "listed").write_text("mocked.o libmocks.a")
    return folder


WRAP = "-Wl,--wrap=write,--wrap=strdup,--wrap=dprintf"


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize(
    "line",
    [
        f"mocked.o wraps.o {WRAP}",
        # Nothing defines __wrap_ for these, which only a check could call.
        f"mocked.o wraps.o {WRAP},--wrap=strlen,--wrap=strnlen,--wrap=vdprintf,--wrap=memcpy",
        "mocked.o mocks.o",
        "mocked.o libmocks.a",
        "mocked.o -L. -l mocks",
        "mocked.o -Wl,-L.,-lmocks",
        "-L. -lboth",
        "@listed",
        "-- mocked.o libmocks.a",
        "-Wl,--start-group libmocks.a libmocked.a -Wl,--end-group",
        "-Wl,--whole-archive libmocked.a -Wl,--no-whole-archive libmocks.a",
        "mocked.o -Wl,--as-needed,-rpath,$ORIGIN -L. -lshared",
    ],
)
def test_mocks_are_reached(parts, line, linker):
    driver(f"-fuse-ld={linker}", "main.o", "-o", "program", *line.split(), cwd=parts).check()
    assert run_built(parts / "program").check().stderr == ""


def test_a_function_has_one_address(tmp_path):
    (tmp_path / "plain.c").write_text("#include <string.h>\nvoid *plain = strcmp;")
    tool(*CC, "-c", "plain.c", cwd=tmp_path)
    main = "#include <string.h>\nextern void *plain; int main(void) { return plain != strcmp; }"
    driver("plain.o", "-x", "c", "-", stdin=main, cwd=tmp_path).check()
    run_built(tmp_path / "a.out").check()


def wrappers():
    """What each needs of the C library."""
    needed = {}
    for member, name in re.findall(r":(\w+)\.o: +U (\w+)", tool("nm", "-A", "-u", ARCHIVE)):
        needed.setdefault(member, set()).add(name)
    ignored = re.compile(r"markus_|_GLOBAL_|__(errno_location|ctype_\w+|stack_chk_\w+)$")
    return {
        member: {name for name in names if not ignored.match(name)}
        for member, names in needed.items()
    }


def test_a_wrapper_names_no_function_but_its_own():
    needed = wrappers()
    assert needed["memcpy"] == {"memcpy"}
    assert {member: names for member, names in needed.items() if names - {member}} == {}


# What glibc 2.38 to 2.43 add to the families that are checked.
NEWER_NAMES = {
    *(
        f"__isoc23_{prefix}to{kind}"
        for prefix in ("str", "wcs")
        for kind in ("l", "ll", "ul", "ull", "l_l", "ll_l", "ul_l", "ull_l", "imax", "umax")
    ),
    *(f"__isoc23_{name}" for name in ("sscanf", "vsscanf", "swscanf", "vswscanf")),
    *(
        form.format(name)
        for name in ("strlcpy", "strlcat", "wcslcpy", "wcslcat", "memset_explicit")
        for form in ("{}", "__{}_chk")
    ),
}


def test_no_name_of_this_glibc_slips_past():
    """A header may send a checked call to another name, and a release may add a relative."""
    checked = {name.removeprefix("before_") for name in wrappers()}
    libc = tool(*CC, "-print-file-name=libc.so.6").strip()
    listing = tool("nm", "-D", "--defined-only", libc)
    recent = {
        name for name, minor in re.findall(r"(\w+)@@GLIBC_2\.(\d+)", listing) if int(minor) > 36
    }
    relatives = {name for name in recent if re.match("_*(mem|wmem|str|stp|wcs|wcp)", name)}
    other_names = {
        name
        for name in exports(libc)
        if re.sub(r"^__isoc\d+_|^__(?=\w+_chk$)|_chk$|(?<!tof)64$", "", name) in checked
    }
    touch_no_memory = {"memalignment"}
    assert (NEWER_NAMES | relatives | other_names) - checked - touch_no_memory == set()


def test_newer_names_are_checked(tmp_path):
    """This glibc may lack them, so a library stands in."""
    calls = {
        "size_t strlcpy(char *, const char *, size_t)": "strlcpy(p, text, n)",
        "size_t strlcat(char *, const char *, size_t)": "strlcat(p, text, n)",
        "void *memset_explicit(void *, int, size_t)": "memset_explicit(p, 0, n)",
        "long __isoc23_strtol(const char *, char **, int)": "__isoc23_strtol(p + 15, 0, 10)",
    }
    names = [call.partition("(")[0] for call in calls.values()]
    (tmp_path / "newer.c").write_text("".join(f"void {name}(void) {{}}" for name in names))
    tool(*CC, "-w", "-c", "newer.c", cwd=tmp_path)
    cases = [
        Case(call, f"char *p = opaque(calloc(1, 16 - bug)); keep({call});", "heap overflow")
        for call in calls.values()
    ]
    preamble = "".join(f"{declaration};" for declaration in calls)
    assert failures(cases, "bounds", "-O2", tmp_path / "newer.o", preamble=preamble) == []


def test_libraries_beside_ours_are_not_found(tmp_path):
    shutil.copy(LIBRARY, tmp_path / "libmarkus.so.1")
    (tmp_path / "libm.so.6").write_text("This would fail to load.")
    flags = [f"--library={tmp_path}/libmarkus.so.1", "-Wl,--no-as-needed", "-lm"]
    driver(HERE / "pools/tree.c", *flags, cwd=tmp_path).check()
    assert run_built(tmp_path / "a.out").check().stats["contexts"]


@pytest.mark.parametrize(
    ("flags", "variable", "expected"),
    [
        ([], "", r"\(RPATH\).*\[[^:]*/markus\]"),
        (["-Wl,-rpath,/own"], "/ignored", r"\(RUNPATH\).*\[/own:[^:]*/markus\]"),
        ([], "/own", r"\(RUNPATH\).*\[/own:[^:]*/markus\]"),
    ],
)
def test_other_run_paths_stay_in_force(tmp_path, flags, variable, expected):
    driver(HERE / "pools/tree.c", *flags, cwd=tmp_path, env={"LD_RUN_PATH": variable}).check()
    assert re.search(expected, tool(LLVM / "llvm-readelf", "-d", tmp_path / "a.out"))
