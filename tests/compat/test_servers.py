"""Servers under load give the same answers as under glibc, and their memory levels off."""

import contextlib
import json
import signal
import socket
import time
from pathlib import Path

import pytest

from harness.support import EMULATOR, FREQUENT_AUDITS, LIBRARY
from markus_eval.apps.servers import HOST, Nginx, Postgres, Redis, Server
from markus_eval.apps.service import Launch, find_program, served_by_markus

pytestmark = pytest.mark.skipif(bool(EMULATOR), reason="the servers are native")

BY_AUDITS_ALONE = "retire=0"


class NginxWithWorkers(Nginx):
    workers = 2


class Lighttpd(Nginx):
    """Serves the same page to the same client."""

    stop_signal = signal.SIGINT  # After SIGTERM it exits with 1 if a connection is still open.

    def configure(self):
        (self.folder / "index.html").write_text(self.page)
        # Server-side includes make it allocate; it pools nearly everything else.
        (self.folder / "lighttpd.conf").write_text(f"""
            server.bind = "{HOST}"
            server.port = {self.port}
            server.document-root = "{self.folder}"
            server.max-keep-alive-requests = 10
            server.modules = ("mod_ssi")
            ssi.extension = (".html")
        """)
        return [find_program("lighttpd"), "-D", "-f", "lighttpd.conf"]


class Memcached(Server):
    def configure(self):
        return [find_program("memcached"), "-l", HOST, "-p", str(self.port), "-U", "0", "-t", "2"]

    def exchange(self, commands):
        with socket.create_connection((HOST, self.port), self.timeout_s) as connection:
            connection.sendall(f"{commands}quit\r\n".encode())
            with connection.makefile() as reply:
                return reply.read()

    def load(self, seconds):
        """Items live in memcached's own slabs; it is the statistics that call malloc."""
        stores = "".join(f"set key{n} 0 0 {n}\r\n{'x' * n}\r\nstats\r\n" for n in range(1, 20))
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            assert self.exchange(stores).count("STORED") == 19

    def answer(self):
        return self.exchange("get key7 key19\r\n")


def lives_unprotected(process):
    """A backend whose client has just left may be exiting, and then it has no mappings."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return not served_by_markus(process.pid) and Path(f"/proc/{process.pid}/maps").read_bytes()
    return False


def launch(options):
    settings = ",".join(filter(None, ["stats_file={folder}/stats-%p.json", options]))
    return Launch(preload=[LIBRARY], env={"MARKUS_OPTIONS": settings})


@pytest.mark.parametrize(
    "options", ["", FREQUENT_AUDITS, BY_AUDITS_ALONE], ids=["default", "frequent", "unretired"]
)
@pytest.mark.parametrize(
    "kind",
    [NginxWithWorkers]
    + [
        pytest.param(kind, marks=pytest.mark.apps)
        for kind in (Lighttpd, Postgres, Redis, Memcached)
    ],
)
def test_server_under_load(kind, options):
    with kind() as plain:
        plain.load(seconds=1)
        expected = plain.answer()

    with kind(launch(options)) as server:
        server.load(seconds=2)
        warm_mib = server.pss_mib()
        server.load(seconds=4)
        growth_mib = server.pss_mib() - warm_mib
        assert server.answer() == expected != ""
        # Debian's Redis links jemalloc, which a preload must come before.
        assert served_by_markus(server.pid)
        assert not any(lives_unprotected(process) for process in server.processes())
        assert server.stop() == 0
        assert "markus: " not in server.log()
        reports = [json.loads(path.read_text()) for path in server.folder.glob("stats-*.json")]

    freed, released, retired, held = (
        sum(report[f"bytes_{name}"] for report in reports)
        for name in ("freed", "released", "unmapped", "held")
    )
    assert sum(report["audits"] for report in reports) > 0
    # Retired memory needs no audit, but what audits do consider must come back.
    assert released + (0 if options == BY_AUDITS_ALONE else retired) > freed / 2
    assert held < released / 4
    assert growth_mib < 16 + warm_mib / 2
