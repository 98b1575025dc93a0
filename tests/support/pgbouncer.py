"""A real PgBouncer in transaction mode, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

from tests.support import eventually, free_port, unavailable


@contextmanager
def pooled(database_url, **settings):
    """The URL of the same database behind it. Each transaction gets the session that has been idle the longest."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    url, port = make_url(database_url), free_port()
    defaults = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
    defaults |= {"pool_mode": "transaction", "server_round_robin": 1}
    server = {"host": url.host, "port": url.port, "user": url.username, "password": url.password}
    lines = ["[databases]", f"{url.database} = " + " ".join(f"{key}={one}" for key, one in server.items() if one)]
    lines += ["[pgbouncer]", *(f"{key} = {value}" for key, value in (defaults | settings).items())]
    with tempfile.TemporaryDirectory(prefix="pgbouncer-") as folder:
        (config := Path(folder) / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        # It refuses to run as root, and changes its user once it has read the file.
        user = ["--user=nobody"] * (os.geteuid() == 0)
        with subprocess.Popen([program or unavailable("PgBouncer is not installed"), "-q", *user, config]) as process:
            try:
                eventually(lambda: _listens(port), timeout=20, pause=0.02)
                yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
