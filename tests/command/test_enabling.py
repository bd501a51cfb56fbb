"""markus enable, disable and status, in a scratch home and root, with a mock systemctl."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness.building import needs
from harness.command import needs_root
from harness.desktops import LAUNCHER, SERVICE
from harness.support import TESTS, run

GENERATOR = "/usr/lib/systemd/user-environment-generators/30-systemd-environment-d-generator"
TARGETS = ["org.example.Scribbler.desktop", "--user indexer", "--root=root warehouse", "--session"]


@pytest.mark.parametrize("target", TARGETS)
def test_each_says_what_it_wrote_and_is_undone_exactly(desktop, target):
    scope = "--root=root" if "root" in target else "--user"
    before = desktop.snapshot()
    planned = desktop.markus(f"enable --dry-run --hardened {target}").check().stdout
    assert desktop.snapshot() == before and not (desktop.folder / "calls").exists()

    said = desktop.markus(f"enable --hardened {target}", options="ratio=9").check()
    after = desktop.snapshot()
    written = [str(path) for path, state in after.items() if state[1] and before.get(path) != state]
    assert written and all(path in said.stdout and path in planned for path in written)
    assert "  + " in planned and "markus disable" in said.stdout and said.stderr == ""
    [listed] = desktop.status(scope)
    assert sorted(listed["files"]) == sorted(written)
    assert (listed["options"], listed["problem"]) == ("hardened=1", None)
    assert written[0] in desktop.markus(f"status {scope}").check().stdout

    assert "already" in desktop.markus(f"enable --hardened {target}").check().stdout
    desktop.markus(f"disable --dry-run {target}").check()
    assert desktop.snapshot() == after

    desktop.markus(f"enable --ratio=8 --audit-log=/var/tmp/%p {target}").check()
    assert desktop.status(scope)[0]["options"] == "ratio=8,audit_log=/var/tmp/%p"
    said = desktop.markus(f"disable {target}").check().stdout
    assert desktop.snapshot() == before and desktop.status(scope) == []
    assert all(path in said for path in written)
    assert "not enabled" in desktop.markus(f"disable {target}").check().stdout


@pytest.mark.parametrize("undoing", [["--session", "indexer scribbler"], ["indexer", "--all"]])
def test_folders_go_with_the_last_file_that_needed_them(desktop, undoing):
    before = desktop.snapshot()
    desktop.markus("enable --session indexer Scribbler").check()
    assert [each["kind"] for each in desktop.status()] == ["session", "launcher", "user_unit"]
    for words in undoing:
        desktop.markus(f"disable {words}").check()
    assert desktop.snapshot() == before
    assert (desktop.folder / "calls").read_text() == "--user daemon-reload\n" * 2


@needs("gio", "desktop-file-validate")
def test_the_launcher_starts_its_program_protected(desktop):
    desktop.markus("enable --hardened scribbler").check()
    run(["desktop-file-validate", desktop.copy], library=None).check()
    assert f"Exec=env A=1 {desktop.command} run --hardened=1 -- " in desktop.copy.read_text()
    seen = desktop.folder / "seen"
    env = {**desktop.env, "DBUS_SESSION_BUS_ADDRESS": f"unix:path={desktop.folder}/no-bus"}
    wait = f'gio launch "$0" && until [ -e {seen} ]; do sleep 0.05; done'
    run(["sh", "-c", wait, desktop.copy], library=None, env=env).check()
    argument, state = seen.read_text().splitlines()
    assert argument == "two words" and state.endswith("protected (hardened)")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_users_own_launcher_is_changed_in_place(desktop, newline):
    own = LAUNCHER.format(program="mine").replace("Exec=", "Exec = ").replace("\n", newline)
    desktop.write(desktop.home / "dotfiles/launcher", own.rstrip()).chmod(0o700)
    desktop.copy.parent.mkdir(parents=True)
    desktop.copy.symlink_to(desktop.home / "dotfiles/launcher")
    before = desktop.snapshot()
    desktop.markus("enable scribbler").check()
    assert desktop.copy.read_text().count(" run -- mine ") == 2
    desktop.markus("disable scribbler").check()
    assert desktop.snapshot() == before


def test_later_edits_are_kept(desktop):
    def edit(text):
        return text.replace("Name=Editor", "Name=Mine").replace("--new", "--new --wide")

    for target in TARGETS:
        desktop.markus(f"enable {target}").check()
    desktop.copy.write_text(edit(desktop.copy.read_text()))
    desktop.drop_in.write_text(desktop.drop_in.read_text() + "Nice=5\n")
    profile = desktop.home / ".bash_profile"
    profile.write_text(profile.read_text().replace("# End", "A=1\n# End") + "B=2\n")
    for target in TARGETS:
        desktop.markus(f"enable --census {target}").check()
        said = desktop.markus(f"disable {target}").check().stdout
        assert ("edits of your own" in said) == (target in (TARGETS[0], TARGETS[2]))
    assert desktop.copy.read_text() == edit(desktop.packaged.read_text())
    assert desktop.drop_in.read_text() == "[Service]\nNice=5\n"
    assert profile.read_text() == "PS1=mine\nA=1\nB=2\n"


def test_status_notices_an_upgrade_of_the_launcher(desktop):
    desktop.markus("enable scribbler").check()
    desktop.write(desktop.packaged, LAUNCHER.format(program="upgraded"))
    result = desktop.markus("status --user")
    assert result.status == 1 and "launcher has changed; enable it again" in result.stdout
    desktop.markus("enable scribbler").check()
    assert " run -- upgraded " in desktop.copy.read_text()
    desktop.packaged.unlink()
    assert "has been removed" in desktop.status()[0]["problem"]
    desktop.markus("disable scribbler").check()
    assert not desktop.copy.parent.exists()


def test_status_notices_a_missing_library(desktop):
    desktop.markus("enable --root=root warehouse").check()
    (desktop.root / desktop.library.relative_to("/")).unlink()
    assert "libmarkus.so.1 is missing" in desktop.status("--root=root")[0]["problem"]


def test_a_units_own_environment_is_carried_over(desktop):
    unit = SERVICE + "Environment=LD_PRELOAD=old.so \\\n MARKUS_OPTIONS=ratio=8\n"
    desktop.write("root/usr/lib/systemd/system/warehouse.service", unit)
    override = "[Service]\nEnvironment=A=1 'LD_PRELOAD=libm.so.6 libdl.so.2'\n"
    desktop.write(desktop.drop_in.with_name("override.conf"), override)
    desktop.markus("enable --root=root --stats-file=/run/%p warehouse.service").check()
    lines = [line for line in desktop.drop_in.read_text().splitlines() if line[0] != "#"]
    assert lines == [
        "[Service]",
        f'Environment="LD_PRELOAD={desktop.library}:libm.so.6 libdl.so.2"',
        'Environment="MARKUS_OPTIONS=ratio=8,stats_file=/run/%%p"',
    ]
    assert sorted(os.listdir(desktop.drop_in.parent))[-1] == desktop.drop_in.name


def test_aliases_and_instances(desktop):
    units = desktop.root / "usr/lib/systemd/system"
    (units / "store.service").symlink_to("warehouse.service")
    desktop.write(units / "worker@.service", SERVICE)
    desktop.markus("enable --root=root store worker@1").check()
    names = [each["name"] for each in desktop.status("--root=root")]
    assert names == ["warehouse.service", "worker@1.service"]
    desktop.markus("disable --root=root store worker@1").check()
    assert not (desktop.root / "etc").exists()


def test_a_failed_reload_is_no_promise(desktop):
    desktop.write("bin/systemctl", "#!/bin/sh\necho no bus >&2; exit 1\n")
    said = desktop.markus("enable indexer").check()
    assert "'systemctl --user daemon-reload' failed: no bus" in said.stderr
    assert "only if systemd reads its units again" in said.stdout
    assert "is protected" not in said.stdout


def test_what_the_first_release_wrote_is_listed_and_undone_exactly(desktop):
    """The stored trees are a home and an image before and after that release's `enable`."""
    prefix = desktop.command.parent.parent

    def unpack(name):
        for top in [desktop.home, desktop.root / "etc", desktop.folder / "share"]:
            shutil.rmtree(top, ignore_errors=True)
        stored = json.loads((TESTS / "packaging/releases/0.1.0/enabled.json").read_text())[name]
        for path, text in stored.items():
            text = re.sub(
                r"/usr/local(/lib/libmarkus\.so\.1)?",
                lambda found: str(desktop.library if found[1] else prefix),
                text,
            )
            desktop.write(path.replace("home", desktop.home.name), text)
        return desktop.snapshot()

    before = unpack("before")
    for again in [False, True]:
        unpack("after")
        listed = desktop.status() + desktop.status("--root=root")
        assert [(each["name"], each["options"], len(each["files"])) for each in listed] == [
            ("session", "hardened=1", 4),
            ("mine.desktop", "", 1),
            ("viewer.desktop", "ratio=8,audit_log=/var/tmp/%p", 1),
            ("indexer.service", "", 1),
            ("warehouse.service", "ratio=8", 1),
        ]
        problems = [each["problem"] for each in listed if each["problem"]]
        assert problems == [
            "it has lost its file types; enable it again",
            "its ExecPaths= is in the way; enable it again",
        ]
        if again:
            desktop.markus("enable --session mine viewer indexer").check()
            desktop.markus("enable --root=root warehouse").check()
            desktop.markus("status --user").check()
            desktop.markus("status --root=root").check()
        desktop.markus("disable --all").check()
        desktop.markus("disable --all --root=root").check()
        assert desktop.snapshot() == before


@needs_root
def test_sudo_does_not_enable_roots_launcher_by_mistake(desktop):
    env = {**desktop.env, "SUDO_USER": "somebody"}
    assert "leave out sudo" in desktop.markus("enable scribbler", env=env).stderr
    assert not desktop.copy.exists()
    desktop.markus("enable --root=root warehouse", env=env).check()


@needs_root
@pytest.mark.parametrize(("caller", "sudo"), [("somebody", "sudo "), ("root", ""), ("", "")])
def test_the_hints_begin_with_sudo_where_the_command_did(desktop, caller, sudo):
    if run(["unshare", "--mount", "true"], library=None).status:
        pytest.skip("cannot make a mount namespace")
    for name in ("warehouse", "rival"):
        desktop.write(f"root/etc/systemd/system/{name}.service", SERVICE)
    script = 'mount --bind "$0" /etc && exec "$@"'
    inside = ["unshare", "--mount", "sh", "-c", script, desktop.root / "etc", desktop.command]
    restart = f"To restart it now: {sudo}systemctl try-restart warehouse.service\n"
    said = desktop.run(*inside, "enable", "warehouse", SUDO_USER=caller)
    assert restart in said and f"\n  {sudo}markus enable --system rival.service\n" in said
    assert f": {sudo}markus status\nTo undo this: {sudo}markus disable --system " in said
    assert restart in desktop.run(*inside, "disable", "warehouse", SUDO_USER=caller)


@needs_root
def test_disabling_all_tells_of_the_systems_units(desktop):
    if run(["unshare", "--mount", "true"], library=None).status:
        pytest.skip("cannot make a mount namespace")

    def disable_all(*flags):
        script = 'mount --bind "$0" /etc && exec "$@"'
        inside = ["unshare", "--mount", "sh", "-c", script, desktop.root / "etc"]
        return desktop.run(*inside, desktop.command, "disable", "--all", *flags)

    advice = "markus disable --all --system"
    desktop.markus("enable --root=root warehouse").check()
    said = disable_all()
    assert said.startswith("Nothing of yours is enabled.") and advice in said
    assert advice not in disable_all("--user")
    desktop.markus("enable scribbler").check()
    assert advice in disable_all() and not desktop.copy.exists() and desktop.drop_in.exists()
    assert advice not in disable_all("--system") and not desktop.drop_in.exists()
    assert advice not in disable_all()


def test_run_warns_of_a_sandbox(desktop):
    desktop.write("bin/flatpak", "#!/bin/sh\n").chmod(0o755)
    assert "a Flatpak's sandbox" in desktop.markus("run flatpak run org.example.App").check().stderr


def test_a_login_shell_is_protected_once(desktop):
    desktop.markus("enable --session --hardened").check()
    check = f"sh -c '{desktop.command} check $$; :'"
    script = f'. ~/.profile; . ~/.bash_profile; echo "$LD_PRELOAD"; {check}'
    env = {**desktop.env, "LD_PRELOAD": "libm.so.6"}
    preload, state = run(["sh", "-uc", script], library=None, env=env).check().stdout.splitlines()
    assert preload == f"{desktop.library}:libm.so.6" and state.endswith("protected (hardened)")


@pytest.mark.skipif(not Path(GENERATOR).exists(), reason="needs systemd")
@pytest.mark.parametrize("earlier, rest", [({}, ""), ({"LD_PRELOAD": "libm.so.6"}, ":libm.so.6")])
def test_systemd_reads_the_sessions_file(desktop, earlier, rest):
    desktop.markus("enable --session --hardened").check()
    argv = ["env", "-i", f"HOME={desktop.home}", *map("=".join, earlier.items()), GENERATOR]
    settings = shlex.split(run(argv, library=None).check().stdout)
    assert {f"LD_PRELOAD={desktop.library}{rest}", "MARKUS_OPTIONS=hardened=1"} <= set(settings)


@pytest.mark.parametrize(
    "words, cause",
    [
        ("enable", "no launcher or unit given"),
        ("enable --system", "never protects the whole system"),
        ("enable --system --session", "never protects the whole system"),
        ("enable scribbler indexr", "no launcher or service 'indexr'; did you mean indexer?"),
        ("enable twofold", "use one of\n  markus enable twofold.desktop\n  markus enable --user"),
        ("enable --root=root ../../warehouse", "no launcher or service"),
        ("enable --root=root masked", "is masked"),
        ("enable --root=absent warehouse", "No such file"),
        ("enable boxed", "starts a Flatpak"),
        ("enable snapped", "starts a Snap"),
        ("enable link", "starts no program"),
        ("enable outside", "a link that leads out of your home"),
        ("enable '--audit-log=/a $(b)' --session", "put that option in markus.conf"),
        ("enable --ratio=0 scribbler", "bad value '0' for --ratio"),
        ("disable nonesuch", "no launcher or service 'nonesuch'"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(desktop, words, cause):
    for name, text in {
        "twofold": LAUNCHER.format(program="true"),
        "boxed": LAUNCHER.format(program="/usr/bin/flatpak run"),
        "snapped": LAUNCHER.format(program="env HINT=1 /snap/bin/editor"),
        "link": "[Desktop Entry]\nType=Link\n",
    }.items():
        desktop.write(desktop.packaged.with_stem(name), text)
    desktop.write(desktop.home / ".config/systemd/user/twofold.service", SERVICE)
    desktop.copy.parent.mkdir(parents=True)
    desktop.copy.with_stem("outside").symlink_to(desktop.packaged)
    (desktop.root / "usr/lib/systemd/system/masked.service").symlink_to("/dev/null")
    before = desktop.snapshot()
    result = desktop.markus(words)
    assert (result.status, result.stdout) == (2, "") and cause in result.stderr
    assert desktop.snapshot() == before
