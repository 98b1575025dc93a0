"""Real PostgreSQL servers: one that tests share, and private ones that a test may crash."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
from sqlalchemy import make_url

from tests.support import ROOT, free_port, unavailable

PASSWORD = "password-never-shown"


class PrivatePostgres:
    """A server from the installed binaries, on loopback. `url` names its database `postgres`."""

    def __init__(self):
        self._bin = _server_binaries() or unavailable("PostgreSQL's server binaries (initdb, pg_ctl) are not installed")
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self.port = free_port()
        self.url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="postgres-"))
        try:
            if self._user:
                shutil.chown(self.directory, self._user)
            self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if (self.directory / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.directory, ignore_errors=True)

    def start(self):
        # Tests crash the server, never the machine, so nothing depends on fsync.
        settings = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=server.log", "-o", settings)

    def stop(self):
        """Stop as in a crash: connections break, and the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def _run(self, program, *args):
        command = [self._bin / program, "-D", "data", *args]
        done = subprocess.run(command, cwd=self.directory, user=self._user, capture_output=True, text=True)
        log = self.directory / "server.log"
        assert done.returncode == 0, done.stdout + done.stderr + (log.read_text()[-2000:] if log.exists() else "")


@contextmanager
def shared_server():
    """The URL of a server on which tests may create databases."""
    if url := os.environ.get("LEDGER_TEST_POSTGRES_URL"):
        yield url
    elif _docker_runs():
        from testcontainers.postgres import PostgresContainer

        with PostgresContainer("postgres:17-alpine", password=PASSWORD, driver=None) as container:
            yield container.get_connection_url()
    elif _server_binaries():
        with PrivatePostgres() as server:
            yield server.url
    else:
        unavailable("no PostgreSQL: set LEDGER_TEST_POSTGRES_URL, start a Docker engine, or install the server")


@contextmanager
def fresh_database(server_url):
    """The URL of a new, empty database, which is dropped afterwards."""
    name = f"ledger_test_{uuid.uuid4().hex}"
    _execute(server_url, f"CREATE DATABASE {name}")
    try:
        yield make_url(server_url).set(database=name).render_as_string(hide_password=False)
    finally:
        _execute(server_url, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def users_in_roles(url):
    """The URLs of a writer and of an auditor, for a database that holds a ledger."""
    users = {role: f"{role}_{uuid.uuid4().hex}" for role in ("writer", "auditor")}
    # The roles belong to the whole server, so two tests must not make them at once.
    with psycopg.connect(make_url(url).set(database="postgres").render_as_string(False)) as server:
        server.execute("SELECT pg_advisory_lock(1)")
        for _ in range(2):
            _execute(url, (ROOT / "deploy/sql/roles.sql").read_text())
    for role, user in users.items():
        _execute(url, f"CREATE USER {user} PASSWORD 'secret' IN ROLE ledger_{role}")
    yield [make_url(url).set(username=user, password="secret").render_as_string(False) for user in users.values()]
    _execute(url, f"DROP USER {', '.join(users.values())}")


def _execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def _docker_runs():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "version"], capture_output=True).returncode == 0


def _server_binaries():
    # Debian keeps them off the PATH.
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(initdb).resolve().parent for initdb in found if initdb), None)
