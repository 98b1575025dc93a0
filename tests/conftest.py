import os

import pytest

from tests.support.authority import Authority
from tests.support.cli import run_ledger, start_ledger
from tests.support.clouds import CLOUDS, Prefix, running
from tests.support.control_plane import ControlPlane
from tests.support.postgres import PrivatePostgres, fresh_database, shared_server


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings(tmp_path_factory):
    """No test may reach the ledger or the cluster of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("LEDGER_", "KUBERNETES_SERVICE_")) and not name.startswith("LEDGER_TEST_"):
                patch.delenv(name)
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
        yield


@pytest.fixture(scope="session")
def ledger():
    """`ledger(*args, stdin=None)` runs a command in this process, and gives exit_code, stdout, stderr and json."""
    return run_ledger


@pytest.fixture
def ledger_process():
    """`ledger_process(*args, env=None, **popen)` starts a command as a process, which is killed after the test."""
    started = []

    def start(*args, **options):
        started.append(start_ledger(*args, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def postgres_server():
    """The shared server's URL. A fixture wider than one test gives it to `fresh_database`."""
    with shared_server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    with fresh_database(postgres_server) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """A value for --db that holds no ledger yet."""
    return str(tmp_path / "ledger.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def private_postgres():
    with PrivatePostgres() as server:
        yield server


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """The shared control plane accepts its certificates."""
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def control_plane(authority):
    """Shared, so keep to namespaces of your own (`new_namespace`), and stop none of its programs."""
    with ControlPlane(api_flags=authority.api_flags()) as plane:
        yield plane


@pytest.fixture(scope="module", params=CLOUDS)
def cloud(request, tmp_path_factory):
    with running(request.param, tmp_path_factory.mktemp("cloud")) as server:
        yield server


@pytest.fixture
def bucket(cloud):
    """An empty prefix, with the environment set to reach it."""
    return Prefix(cloud)
