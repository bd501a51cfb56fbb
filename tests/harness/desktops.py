"""A scratch home and a scratch image for markus enable, with a mock systemctl."""

import json
import shlex

from harness.support import run

LAUNCHER = """\
[Desktop Entry]
Type=Application
Name=Editor
Exec={program} "two words" %U
DBusActivatable=true
Actions=new;

[Desktop Action new]
Name=New
Exec=env A=1 {program} --new
"""
SERVICE = "[Service]\nExecStart=/bin/sleep 1000\n"


class Desktop:
    def __init__(self, command, folder):
        self.command, self.folder = command, folder
        self.home, self.root = folder / "my [home]", folder / "root"
        self.library = next(command.parent.parent.rglob("libmarkus.so.1"))
        self.packaged = folder / "share/applications/org.example.Scribbler.desktop"
        self.copy = self.home / ".local/share/applications" / self.packaged.name
        self.drop_in = self.root / "etc/systemd/system/warehouse.service.d/zz-markus.conf"
        self.env = {
            "HOME": self.home,
            "SUDO_USER": "",
            "SHELL": "/bin/sh",
            "ZDOTDIR": self.home,
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "XDG_DATA_DIRS": folder / "share",
            **dict.fromkeys(["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"], ""),
        }
        seen = folder / "seen"
        script = f'{{ echo "$1"; {command} check $$; }} >{seen}.partial; mv {seen}.partial {seen}'
        self.write("bin/scribbler", f"#!/bin/sh\n{script}\n").chmod(0o755)
        self.write("bin/systemctl", f'#!/bin/sh\necho "$@" >>{folder}/calls\n').chmod(0o755)
        self.write(self.packaged, LAUNCHER.format(program=folder / "bin/scribbler"))
        self.write(self.home / ".local/share/systemd/user/indexer.service", SERVICE)
        self.write(self.home / ".bash_profile", "PS1=mine")
        self.write("root/usr/lib/systemd/system/warehouse.service", SERVICE)
        self.write(self.root / self.library.relative_to("/"), "")

    def write(self, path, text):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def markus(self, words, options="", env=None, **keywords):
        env = {**(env or self.env), "MARKUS_OPTIONS": options}
        argv = [self.command, *shlex.split(words)]
        return run(argv, library=None, env=env, cwd=self.folder, **keywords)

    def status(self, scope="--user"):
        return json.loads(self.markus(f"status --json {scope}").stdout)["enabled"]

    def snapshot(self):
        return {
            path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
            for top in (self.home, self.root, self.folder / "share")
            for path in top.rglob("*")
        }

    def launcher(self, name, command, more=""):
        text = f"[Desktop Entry]\nType=Application\nName={name}\nExec={command}\n{more}"
        return self.write(self.packaged.with_stem(name), text)

    def unit(self, name, text):
        return self.write(f"root/usr/lib/systemd/system/{name}.service", text)

    def script(self, name, text):
        path = self.write(f"bin/{name}", f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def run(self, *argv, **env):
        return run(argv, library=None, env={**self.env, **env}).check().stdout

    def assert_refuses(self, words, *causes):
        before = self.snapshot()
        result = self.markus(f"enable {words}")
        assert (result.status, result.stdout) == (2, "") and self.snapshot() == before
        assert all(cause in result.stderr for cause in causes), result.stderr
