"""markus enable reaches the daemons of a service, or says why it cannot."""

import re
import shutil

import pytest

from harness.building import needs, tool
from harness.command import plain
from harness.desktops import SERVICE
from harness.support import ROOT

UMBRELLA = "[Service]\nType=oneshot\nExecStart=/bin/true\nRemainAfterExit=on\n"
BASE = "/{usr/,}lib{,32,64}/** r,\n/{usr/,}lib{,32,64}/**.so* mr,\n"


def enable(desktop, settings):
    """Returns the lines that the drop-in has beyond the preload."""
    desktop.unit("warehouse", SERVICE + settings + "\n")
    before = desktop.snapshot()
    assert "is protected" in desktop.markus("enable --root=root warehouse").check().stdout
    desktop.markus("status --root=root").check()
    lines = [line for line in desktop.drop_in.read_text().splitlines() if line[0] != "#"]
    desktop.markus("disable --root=root warehouse").check()
    assert desktop.snapshot() == before
    return [line.replace(str(desktop.library), "LIB") for line in lines[2:]]


def test_an_umbrella_reaches_its_daemons(desktop):
    desktop.unit("store", UMBRELLA)
    desktop.unit("store@", SERVICE)
    desktop.unit("store-client@", SERVICE)
    desktop.unit("store@main", SERVICE + "NoExecPaths=/\n")
    desktop.unit("clerk", "[Unit]\nPartOf=other.service store.service\n" + SERVICE)
    before = desktop.snapshot()
    desktop.markus("enable --root=root store").check()
    names = {each["name"].removesuffix(".service") for each in desktop.status("--root=root")}
    assert names == {"store", "store@", "store@main", "store-client@", "clerk"}
    own = desktop.drop_in.parent.with_name("store@main.service.d") / desktop.drop_in.name
    assert "ExecPaths=" in own.read_text()

    later = desktop.unit("porter", "[Unit]\nBindsTo=store.service\n" + SERVICE)
    result = desktop.markus("status --root=root")
    assert result.status == 1 and "porter.service, which is not enabled" in result.stdout
    later.unlink()
    desktop.markus("disable --root=root store").check()
    assert desktop.snapshot() == before


def test_other_units_of_the_same_program_are_named(desktop):
    desktop.unit("warehouse@", SERVICE)
    said = desktop.markus("enable --root=root warehouse").check().stdout
    assert f"not enabled:\n  markus enable --root={desktop.root} warehouse@.service\n" in said


def test_postgresql_gets_the_preload_through_its_clusters_file(desktop):
    desktop.unit("postgresql", UMBRELLA)
    desktop.unit("postgresql@", "[Service]\nExecStart=-/usr/bin/pg_ctlcluster %i start\n")
    desktop.write("root/etc/postgresql/15/main/postgresql.conf", "")
    file = desktop.write("root/etc/postgresql/15/main/environment", "LD_PRELOAD = 'libm.so.6'\n")
    before = desktop.snapshot()
    for name in ["postgresql", "postgresql@15-main"]:
        desktop.markus(f"enable --root=root --hardened {name}").check()
        lines = [line for line in file.read_text().splitlines() if line[0] != "#"][1:]
        assert lines == [f"LD_PRELOAD='{desktop.library}:libm.so.6'", "MARKUS_OPTIONS='hardened=1'"]
        desktop.markus(f"disable --root=root {name}").check()
        assert desktop.snapshot() == before
    desktop.markus("enable --root=root postgresql").check()
    desktop.write("root/etc/postgresql/16/new/postgresql.conf", "")
    assert "16/new/environment does not name markus" in desktop.markus("status --root=root").stdout


@pytest.mark.parametrize(
    "settings, added",
    [
        ("NoExecPaths=/\nExecPaths=/usr/bin/sleep \\\n# why\n /usr/lib", ["ExecPaths=-LIB"]),
        ("NoExecPaths=/\nNoExecPaths=\nNoExecPaths=/srv", []),
        ("UnsetEnvironment=A LD_PRELOAD", ["UnsetEnvironment=", 'UnsetEnvironment="A"']),
        ("SystemCallFilter=@system-service\nSystemCallFilter=~ @privileged @resources", []),
        ("SystemCallFilter=~@mount madvise:EPERM", ["SystemCallFilter=madvise"]),
        (
            "SystemCallFilter=@basic-io @file-system @signal prctl",
            ["SystemCallFilter=tgkill clone clone3 madvise"],
        ),
        ("TemporaryFileSystem=/:ro", ["BindReadOnlyPaths=-LIB"]),
        ("RootDirectory=/srv/jail", ["BindReadOnlyPaths=-LIB"]),
        ("ExecStart=\nExecStart=/usr/bin/env -u A B=1 /bin/sleep 1", []),
    ],
)
def test_the_drop_in_meets_what_would_keep_the_library_out(desktop, settings, added):
    assert enable(desktop, settings) == added


def test_a_filter_gets_every_basic_call(desktop):
    table = (
        (ROOT / "docs/manual/system-calls.md")
        .read_text()
        .split("## The basic list")[1]
        .split("\n\n")[1]
    )
    basic = set(re.findall(r"`([a-z0-9_]+)`", table)) - {"pthread_create"}
    [line] = enable(desktop, f"SystemCallFilter=~{' '.join(basic)}")
    assert set(line.split("=")[1].split()) == basic


@needs("systemd-analyze")
def test_systemd_has_each_call_where_we_think(desktop):
    def members(group):
        listed = tool("systemd-analyze", "syscall-filter", group).split("\n", 2)[2].split()
        return {call for name in listed for call in (members(name) if name[0] == "@" else [name])}

    def added(settings):
        return {call for line in enable(desktop, settings) for call in line.split("=")[1].split()}

    basic = added("SystemCallFilter=~@known")
    for group in [
        "@default",
        "@basic-io",
        "@file-system",
        "@process",
        "@signal",
        "@system-service",
    ]:
        assert basic <= added(f"SystemCallFilter={group}") | members(group) | members("@default")


@pytest.mark.parametrize(
    "settings, cause",
    [
        ("Type=oneshot\nExecStart=\nExecStart=/bin/true", "runs no program"),
        ("EnvironmentFile=-/etc/default/store*", "LD_PRELOAD in "),
        ("InaccessiblePaths=-{folder}", "InaccessiblePaths= hides"),
        ("RootImage=/srv/store.raw", "RootImage="),
        ("AppArmorProfile=-unknown", "AppArmorProfile=unknown"),
        ("ExecStart=!/usr/bin/static", "statically linked"),
        ("ExecStart=/bin/sh -c 'cd /; exec nice -n 5 static'", "statically linked"),
        ("User=nobody\nExecStart=/usr/bin/setuid", "is setuid"),
        ("ExecStart=/usr/bin/env -i /bin/sleep 1", "clears or replaces LD_PRELOAD"),
        ("ExecStart=/usr/bin/replacing", "clears or replaces LD_PRELOAD"),
        ("ExecStart=/usr/bin/podman run store", "in a container"),
        ("ExecStart=/usr/sbin/postmulti -p start", "import_environment"),
        ("ExecStart=/usr/bin/spared", "exclude names /usr/bin/spared"),
    ],
)
def test_what_cannot_be_protected_is_refused(desktop, settings, cause):
    desktop.write("root/etc/default/store", "LD_PRELOAD=libjemalloc.so.2\n")
    desktop.write("root/etc/markus.conf", "exclude = spared\n").chmod(0o644)
    desktop.write("root/usr/bin/replacing", "#!/bin/sh\nexport LD_PRELOAD=libm.so.6\nstore\n")
    shutil.copy(plain("-static"), desktop.root / "usr/bin/static")
    shutil.copy(plain(), desktop.root / "usr/bin/setuid").chmod(0o4755)
    desktop.unit("other", SERVICE)
    desktop.unit("store", SERVICE + settings.format(folder=desktop.library.parent) + "\n")
    desktop.assert_refuses("--root=root other store", "cannot protect store.service", cause)


def test_status_notices_a_drop_in_that_overrides_ours(desktop):
    desktop.markus("enable --root=root warehouse").check()
    desktop.write(desktop.drop_in.with_name("zzz.conf"), "[Service]\nEnvironment=\n")
    result = desktop.markus("status --root=root")
    assert result.status == 1 and "zzz.conf comes after our drop-in" in result.stdout


@pytest.mark.parametrize(
    "heading, settings",
    [
        ("/{usr/,}bin/sleep flags=(attach_disconnected) {", ""),
        ("@{program} = /bin/sl*\nprofile store @{program} {", ""),
        ("profile store {", "AppArmorProfile=-store"),
    ],
)
def test_an_apparmor_profile_is_read(desktop, heading, settings):
    rules = (
        "  #include <abstractions/base>\n  ^hat {\n /** mr,\n }\n  include if exists <local/store>"
    )
    desktop.write("root/etc/apparmor.d/abstractions/base", BASE)
    profile = desktop.write("root/etc/apparmor.d/store", f"{heading}\n{rules}\n}}\n")
    desktop.unit("warehouse", SERVICE + settings)
    desktop.assert_refuses("--root=root warehouse", "AppArmor", "/etc/apparmor.d/local/store")

    advice = re.search(
        "add the line '(.*?)'", desktop.markus("enable --root=root warehouse").stderr
    )
    local = desktop.write("root/etc/apparmor.d/local/store", advice[1])
    assert enable(desktop, settings) == []
    local.write_text(advice[1] + "\ndeny /**.so* m,")
    desktop.assert_refuses("--root=root warehouse", "AppArmor")
    desktop.write(profile.parent / "force-complain/store", "")
    assert enable(desktop, settings) == []


def test_an_image_without_the_library_is_not_called_protected(desktop):
    (desktop.root / desktop.library.relative_to("/")).unlink()
    said = desktop.markus("enable --root=root warehouse").check().stdout
    assert "only if markus is installed in" in said and "is protected" not in said
