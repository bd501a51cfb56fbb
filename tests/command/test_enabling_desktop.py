"""Enabling a launcher or a session protects what was meant, and changes nothing else."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from harness.building import needs, tool
from harness.command import NOBODY, needs_root, plain, started
from harness.support import Process, run

TYPES = ["application/pdf", "image/png"]


@needs("gio", "update-desktop-database")
@pytest.mark.parametrize("has_own", [False, True])
def test_file_types_keep_their_launchers_and_their_order(desktop, has_own):
    def handlers():
        return [desktop.run("gio", "mime", kind) for kind in TYPES]

    for name in "abc":
        desktop.launcher(name, "scribbler %f", f"MimeType={';'.join(TYPES)};\n")
    desktop.run("update-desktop-database", desktop.packaged.parent)
    if has_own:
        own = desktop.launcher("own", "scribbler %f", "MimeType=image/png;\n")
        own.rename(desktop.write(desktop.copy.with_stem("own"), ""))
        desktop.run("update-desktop-database", desktop.copy.parent)
    before, files = handlers(), desktop.snapshot()
    assert all("b.desktop" in each for each in before)
    for step in ["enable b", "enable a c", "disable b", "disable c a"]:
        desktop.markus(step).check()
        assert handlers() == before, step
    assert desktop.snapshot() == files

    desktop.markus("enable b").check()
    desktop.run("update-desktop-database", desktop.copy.parent)
    desktop.markus("status --user").check()
    desktop.markus("disable b").check()
    assert handlers() == before


def test_a_browser_knows_the_first_word_of_its_launcher(desktop):
    """As Firefox does, which runs that word alone once it has made itself the default."""
    fox = desktop.script("fox", f'echo "$MOZ_APP_LAUNCHER"; echo "$@"; {desktop.command} check $$')
    desktop.write("bin/application.ini", "")
    desktop.launcher("fox", f"{fox} %u")
    before = desktop.snapshot()
    desktop.markus("enable --hardened fox").check()
    line = desktop.copy.with_stem("fox").read_text().partition("Exec=")[2]
    starter, *rest = shlex.split(line.replace("%u", "link"))
    for argv in [[starter, *rest], [starter, "link"]]:
        known, arguments, state = desktop.run(*argv).splitlines()
        assert (known, arguments) == (starter, "link") and state.endswith("protected (hardened)")
    assert desktop.markus("run fox").stdout.splitlines()[0] == starter
    desktop.markus("status --user").check()

    handler = desktop.copy.with_stem("userapp-Fox-1")
    handler.write_text(f"[Desktop Entry]\nExec={fox} %u\n")
    assert "unprotected, through userapp-Fox-1" in desktop.status()[0]["problem"]
    handler.write_text(f'[Desktop Entry]\nExec="{starter}" %u\n')
    desktop.markus("disable fox").check()
    assert handler.read_text() == f"[Desktop Entry]\nExec={fox} %u\n"
    handler.unlink()
    handler.parent.rmdir()
    assert desktop.snapshot() == before


@pytest.mark.parametrize(
    "command, more, cause",
    [
        ("gapplication launch org.example.App", "", "only asks D-Bus"),
        ('sh -c "systemctl --user start app"', "", "only asks systemd"),
        ("env A=1 gtk-launch other", "", "only starts another launcher"),
        ("asking %u", "", "only asks D-Bus"),
        ("boxed", "", "starts a Flatpak"),
        ('sh -c "LD_PRELOAD=libm.so.6 scribbler"', "", "replaces LD_PRELOAD"),
        ("pkexec scribbler", "", "clears the environment"),
        ("scribbler", "X-KDE-Wayland-Interfaces=org_kde_plasma_window_management\n", "KDE grants"),
    ],
)
def test_a_launcher_that_would_not_be_protected_is_refused(desktop, command, more, cause):
    desktop.script("asking", 'gdbus call --session "$@"')
    desktop.script("boxed", 'cd /\nexec flatpak run org.example.App "$@"')
    desktop.launcher("app", command, more)
    desktop.assert_refuses("app", "cannot protect app.desktop", cause)


def test_markus_goes_behind_an_env_that_clears(desktop):
    desktop.launcher("app", "env -i -u A B=1 scribbler")
    by_bus = desktop.write("share/dbus-1/services/app.service", "")
    said = desktop.markus("enable app").check().stdout
    assert f"Exec=env -i -u A B=1 {desktop.command} run -- scribbler" in said
    assert f"not enabled:\n  markus enable {desktop.packaged.name}\n  {by_bus}" in said


@pytest.mark.parametrize(
    "shell", [pytest.param(name, marks=needs(name)) for name in ["bash", "zsh", "fish", "tcsh"]]
)
def test_a_login_with_each_shell_is_protected(desktop, shell):
    desktop.env["SHELL"] = shutil.which(shell)
    before = desktop.snapshot()
    assert "is protected" in desktop.markus("enable --session --hardened").check().stdout
    desktop.markus("disable --session").check()
    assert desktop.snapshot() == before
    desktop.markus("enable --session --hardened").check()
    script = f"/bin/sh -c '{desktop.command} check $$; :'\n"
    login = run([shell, "-l"], library=None, env=desktop.env, stdin=script)
    assert "protected (hardened)" in login.check().stdout


def test_a_profile_that_starts_the_desktop_gets_our_lines_first(desktop):
    desktop.write(desktop.home / ".profile", "if true; then\n  exec printenv LD_PRELOAD\nfi")
    before = desktop.snapshot()
    desktop.markus("enable --session").check()
    assert desktop.run("sh", "-c", ". ~/.profile") == f"{desktop.library}\n"
    desktop.markus("disable --session").check()
    assert desktop.snapshot() == before


def test_a_sanitizer_still_finds_its_bug_in_a_session(desktop):
    program = desktop.folder / "checked"
    source = desktop.write("checked.c", "int main() { return ((char *)__builtin_malloc(1))[8]; }")
    tool("gcc", "-w", "-fsanitize=address", source, "-o", program)
    desktop.markus("enable --session").check()
    result = run(["sh", "-c", f". ~/.profile; {program}"], library=None, env=desktop.env)
    assert "heap-buffer-overflow" in result.stderr


def test_a_shell_that_is_not_covered_is_named(desktop):
    said = desktop.markus("enable --session", env={**desktop.env, "SHELL": "/bin/nu"}).check()
    assert "for a login with /bin/nu" in said.stdout and "is protected" not in said.stdout
    result = desktop.markus("status --user", env={**desktop.env, "SHELL": "/bin/zsh"})
    assert result.status == 1 and ".zprofile does not name markus" in result.stdout


@needs("ssh-agent")
@pytest.mark.skipif(not Path("/etc/X11/Xsession.d").exists(), reason="needs x11-common")
@pytest.mark.parametrize("chosen", [["desk"], []], ids=["chosen", "default"])
def test_xsession_keeps_the_preload_behind_ssh_agent(desktop, chosen):
    desk = desktop.script("desk", 'echo "$LD_PRELOAD ${SSH_AGENT_PID:+agent}"')
    shutil.copy(desk, desktop.home / ".xsession")
    desktop.markus("enable --session").check()
    script = """
        has_option() { true; }
        cd; USERXSESSIONRC=./.xsessionrc USERXSESSION=./.xsession
        for part in 20x11-common_process-args 40x11-common_xsessionrc \
            50x11-common_determine-startup; do . /etc/X11/Xsession.d/$part; done
        first=${STARTUP%% *}; echo "${first##*/}"
        . /etc/X11/Xsession.d/90x11-common_ssh-agent; . /etc/X11/Xsession.d/99x11-common_start
    """
    lines = desktop.run("sh", "-c", script, "Xsession", *chosen, SSH_AUTH_SOCK="").splitlines()
    assert lines == [*(chosen or [".xsession"]), f"{desktop.library} agent"]


def outcome(desktop, **keywords):
    result = desktop.markus("status --json --user", **keywords)
    [entry] = json.loads(result.stdout)["enabled"]
    return result.status, entry["running"], entry["unprotected"]


@pytest.mark.parametrize("target", ["launcher", "wrapper", "unit", "session"])
def test_status_looks_at_the_running_processes(desktop, target):
    program = shutil.copy(plain(), desktop.folder / "bin/daemon")
    desktop.script("wrapper", f"exec {program} wait")
    desktop.launcher("launcher", f"{program} %u")
    desktop.launcher("wrapper", "wrapper")
    unit = f"[Service]\nExecStart={program} wait\n"
    desktop.write(desktop.home / ".config/systemd/user/unit.service", unit)
    desktop.markus(f"enable {'--' * (target == 'session')}{target}").check()
    assert outcome(desktop) == (0, 0, [])
    with started([program, "wait"], env=desktop.env):
        assert outcome(desktop) == (0, 1, [])
        with started([program, "wait"], env=desktop.env, library=None) as bare:
            assert outcome(desktop) == (1, 2, [bare.pid])
            assert f"not protected: daemon ({bare.pid})" in desktop.markus("status --user").stdout
        with started([program, "wait"], "exclude=daemon", env=desktop.env) as spared:
            assert outcome(desktop) == ((0, 1, []) if target == "session" else (1, 2, [spared.pid]))


def test_status_sees_a_child_that_has_lost_the_preload(desktop):
    wrapper = desktop.script("app", f"cd /\nenv -i {plain()} wait\necho ended")
    desktop.launcher("app", wrapper)
    desktop.markus("enable app").check()
    with started([wrapper], env=desktop.env):
        status, running, unprotected = outcome(desktop)
    assert (status, running, len(unprotected)) == (1, 2, 1)


@needs_root
@pytest.mark.parametrize(
    "group, belongs",
    [
        ("/user.slice/user-0.slice/user@0.service/app.slice/worker@1.service/part", True),
        ("/user.slice/user-0.slice/user@0.service/app.slice/indexer.service", False),
        ("/system.slice/worker@1.service", False),
    ],
)
def test_status_finds_a_units_processes_by_their_control_group(desktop, group, belongs):
    """Only the command's own mount namespace sees the process in that group."""
    desktop.write(desktop.home / ".config/systemd/user/worker@.service", "[Service]\nExecStart=a\n")
    desktop.markus("enable worker@").check()
    mock = desktop.write("cgroup", f"0::{group}\n")
    script = 'mount --bind "$0" /proc/$1/cgroup || exit 77; "$2" status --user --json; :'
    if run(["unshare", "--mount", "true"], library=None).status:
        pytest.skip("cannot make a mount namespace")
    with started([plain(), "wait"], library=None) as process:
        said = desktop.run(
            "unshare", "--mount", "sh", "-c", script, mock, process.pid, desktop.command
        )
    assert json.loads(said)["enabled"][0]["unprotected"] == [process.pid] * belongs


@needs_root
def test_status_gives_no_all_clear_for_what_it_cannot_inspect(installed):
    with Process(["true"]) as scratch:
        home = scratch.folder
        program = shutil.copy(plain(), home / "sealed")
        os.chmod(program, 0o711)  # which closes its memory map to its own user
        (home / "applications").mkdir()
        (home / "applications/app.desktop").write_text(f"[Desktop Entry]\nExec={program}\n")
        os.chown(home / "applications", NOBODY["user"], 0)
        keywords = {"library": None, "env": {"HOME": home, "XDG_DATA_HOME": home}, **NOBODY}
        run([installed, "enable", "app.desktop"], **keywords).check()
        with started([program, "wait"], **keywords):
            result = run([installed, "status", "--user"], **keywords)
    assert result.status == 2 and "cannot inspect all its processes" in result.stdout
    assert "  running processes: 1, of which 1 could not be inspected\n" in result.stdout
