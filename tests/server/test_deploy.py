"""The files in deploy/ that need no control plane."""

import shutil
import subprocess
from pathlib import Path

import click
import psycopg
import pytest
import yaml

from ledger.cli.main import main
from ledger.journal import schema
from ledger.journal.database import Database
from tests.server.servers import Server, review
from tests.server.test_webhook import Cluster, new_pod
from tests.support import RECORDINGS, ROOT, unavailable
from tests.support.postgres import users_in_roles
from tests.support.recordings import events_of

DEPLOY = ROOT / "deploy"
APPEND_ONLY = {"journal", "parts", "replays"}


def test_the_alert_rules():
    promtool = shutil.which("promtool") or unavailable("promtool is not installed")
    command = [promtool, "test", "rules", "alerts_test.yaml"]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["serve", "watch"])
def test_the_deployments_use_real_flags(name):
    documents = yaml.safe_load_all((DEPLOY / "base" / f"{name}.yaml").read_text())
    (deployment,) = [obj for obj in documents if obj["kind"] == "Deployment"]
    command, *flags = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    assert main.get_command(click.Context(main), command).make_context(command, flags).command.name
    assert command == name


@pytest.fixture
def roles(ledger, postgres_url):
    """The URLs of a user in each role."""
    assert ledger("db", "upgrade", "--db", postgres_url).exit_code == 0
    with users_in_roles(postgres_url) as urls:
        yield urls


def refuses(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        try:
            connection.execute(statement)
        except psycopg.errors.InsufficientPrivilege:
            return True
    return False


def test_an_auditor_dry_runs_and_archives_and_only_the_owner_prunes(ledger, roles, postgres_url, tmp_path):
    (writer, auditor), before = roles, ["--before", "2100-01-01"]
    assert ledger("import", RECORDINGS / "incidents-1.30" / "audit.log.gz", "--db", writer).exit_code == 0
    assert ledger("replay", "--dry-run", "--rules", "kubernetes", "--db", auditor, "-o", "json").json[0][
        "usage_changes"
    ]
    assert ledger("archive", tmp_path / "books", *before, "--db", auditor).exit_code == 0
    for command in (["prune", "--archive", tmp_path / "books", *before], ["import", tmp_path / "books"]):
        refused = ledger(*command, "--db", writer)
        assert (refused.exit_code, "only the role that owns" in refused.stderr) == (2, True)
        assert ledger(*command, "--db", postgres_url).exit_code == 0
        assert ledger("replay", "--db", writer).exit_code == 0
    assert refuses(writer, "SET ledger.pruning = 'on'; DELETE FROM journal")
    assert refuses(writer, "UPDATE clusters SET pruned_position = 1")


def test_the_writer_records_and_the_auditor_reads(ledger, roles, tmp_path):
    writer, auditor = roles
    log = RECORDINGS / "incidents-1.34" / "audit.log.gz"
    with Database(writer) as database:
        Cluster(database)
    for command in (["import", log, "--cluster", "logged"], ["replay"]):
        assert ledger(*command, "--db", writer).exit_code == 0
    with Server(tmp_path, writer, "--webhook", "enforce") as server:
        assert server.post(events_of("incidents-1.30"), "posted") == 200
        answers = [server.call("POST", "/admit/default", review(new_pod(name, cpu="2")))[1] for name in "ab"]
        assert [answer["response"]["allowed"] for answer in answers] == [True, False]
    assert ledger("retract", 1, "--cluster", "posted", "--reason", "a test", "--db", writer).exit_code == 0

    views = ("entries", "postings", "charges", "usage", "denials", "findings", "gaps", "batches")
    queries = [["sql", f"SELECT count(*) FROM {view}"] for view in views]
    for command in (["usage"], ["findings"], ["log"], ["verify"], ["checkpoint"], ["export"], *queries):
        result = ledger(*command, "--db", auditor)
        assert result.exit_code == 0 and result.stdout, (command, result.stderr)
    result = ledger("import", log, "--cluster", "logged", "--db", auditor)
    assert result.exit_code == 2 and "permission denied" in result.stderr

    for table in APPEND_ONLY:
        for statement in (
            f"UPDATE {table} SET cluster_id = 0",
            f"DELETE FROM {table}",
            f"TRUNCATE {table}",
            f"DROP TABLE {table} CASCADE",
            f"DROP TRIGGER {table}_guard ON {table}",
            f"ALTER TABLE {table} DISABLE TRIGGER {table}_guard",
        ):
            assert refuses(writer, statement), statement
    for statement in ("DROP FUNCTION refuse_change CASCADE", "DELETE FROM clusters", "UPDATE clusters SET name = id"):
        assert refuses(writer, statement), statement
    for table in schema.metadata.tables:
        assert refuses(auditor, f"DELETE FROM {table}"), table
        assert refuses(writer, f"DELETE FROM {table} WHERE false") == (table in {*APPEND_ONLY, "clusters"}), table
