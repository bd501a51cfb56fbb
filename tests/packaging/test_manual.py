"""The manual and the bash completion agree with the code."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from harness.building import tool
from harness.support import CC, COMMAND, ROOT, run

COMPLETION = Path("/usr/share/bash-completion/bash_completion")


def check_reference(options):
    script = ROOT / "packaging/reference.py"
    return run([sys.executable, script, "--check"], library=None, stdin=options)


def test_lists_of_options_and_statistics_are_current():
    options = run([COMMAND, "options", "--json"], library=None).check().stdout
    check_reference(options).check()
    stale = check_reference(options.replace('"ratio"', '"renamed"'))
    assert stale.status == 1 and "options.md" in stale.stderr and "markus.1" in stale.stderr


@pytest.mark.parametrize("page", ["packaging/markus.3", "docs/manual/linking.md"])
def test_every_function_is_described(page):
    functions = re.findall(r"\b(markus_\w+)\(", (ROOT / "include/markus.h").read_text())
    assert functions and [name for name in functions if name not in (ROOT / page).read_text()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page, page.parent / path if path else page, anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_first_bug_is_reported_as_shown(tmp_path):
    page = (ROOT / "docs/manual/getting-started.md").read_text()
    (tmp_path / "notes.c").write_text(page.split("```c\n")[1].split("```")[0])
    tool(*CC, "-g", "notes.c", "-o", "notes", cwd=tmp_path)
    result = run([COMMAND, "debug", tmp_path / "notes"], library=None)
    assert result.status == 1
    place = re.compile(r"notes\.c:\d+")
    assert place.findall(result.stderr)[:3] == place.findall(page)[:3] != []


def test_every_flag_is_in_the_man_page():
    page = (ROOT / "packaging/markus.1").read_text().replace("\\-", "-")
    overview = run([COMMAND, "--help"], library=None).check().stdout
    for command in re.findall(r"^  ([a-z]+) ", overview, re.M):
        text = run([COMMAND, command, "--help"], library=None).check().stdout
        assert f"markus {command}" in page
        assert [flag for flag in re.findall(r"^  (--[\w-]+)", text, re.M) if flag not in page] == []


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
@pytest.mark.parametrize("page", ["markus.1", "markus.3"])
def test_man_pages_format_cleanly(page):
    command = ["groff", "-man", "-ww", "-z", ROOT / "packaging" / page]
    assert run(command, library=None).check().stderr == ""


@pytest.mark.skipif(not COMPLETION.exists(), reason="needs bash-completion")
@pytest.mark.parametrize(
    "typed, offered",
    [
        ("doc", ["doctor"]),
        ("run --on-f", ["--on-free="]),
        ("run --cens", ["--census"]),
        ("run --on-free=", ["zero", "keep"]),
        ("run --young=a", ["auto"]),
        ("run --audit c", ["concurrent"]),
        ("run --stats --ratio=8 --floor 1M printen", ["printenv"]),
        ("run --stats markus che", ["check"]),
        ("check --j", ["--json"]),
        ("debug --supp", ["--suppressions="]),
        ("debug --keep-going printen", ["printenv"]),
        ("stats --w", ["--watch"]),
        ("bench --rounds 3 printen", ["printenv"]),
        ("enable --dr", ["--dry-run"]),
        ("enable --hardened scrib", ["scribbler.desktop", "scribe.desktop"]),
        ("disable scrib", ["scribe.desktop"]),
    ],
)
def test_completion(typed, offered, tmp_path):
    (tmp_path / "applications").mkdir()
    for name in ["scribbler", "scribe"]:
        (tmp_path / f"applications/{name}.desktop").write_text("[Desktop Entry]\nExec=true\n")
    env = {"XDG_DATA_HOME": tmp_path}
    run([COMMAND, "enable", "--user", "scribe.desktop"], library=None, env=env).check()
    line = f"markus {typed}"
    script = f"""
        source {COMPLETION}; source '{ROOT}/packaging/completion/markus'
        PATH='{COMMAND.parent}':$PATH COMP_LINE=$0 COMP_POINT=${{#0}}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _markus; printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    words = re.findall(r"=|[^ =]+", line)
    result = run(["bash", "-c", script, line, *words], library=None, env=env)
    assert list(dict.fromkeys(result.check().stdout.split())) == offered
