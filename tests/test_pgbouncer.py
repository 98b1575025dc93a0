"""Behind PgBouncer in transaction mode, where no session outlasts a transaction."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.errors import DatabaseError
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.long_work import Busy, alone, briefly
from tests.server.servers import Server, in_posts
from tests.support.pgbouncer import pooled
from tests.support.recordings import ask, assert_checkpoints, assert_findings, events_of, log_of, succeed

RECORDING, CUT = "incidents-1.30", "2026-12-25T12:14:10Z"
SESSION = """
    SELECT (SELECT count(*) FROM pg_prepared_statements) + (SELECT count(*) FROM pg_cursors WHERE is_holdable)
         + (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name ~ 'seqscan|jit|cursor|^default_')
         + (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
         + pg_my_temp_schema()::int
"""


def imported_cluster(database):
    with database.reading() as connection:
        return find_clusters(connection)[0]


def test_every_kind_of_work_in_the_smallest_pool_leaves_nothing_in_a_session(postgres_url, tmp_path):
    with pooled(postgres_url, default_pool_size=3, query_wait_timeout=20) as url:
        succeed(url, "import", log_of(RECORDING))
        succeed(url, "replay")
        assert_checkpoints(url, RECORDING)
        assert_findings(url, RECORDING)
        usage = ask(url, "usage")
        for command in (["explain"], ["report"], ["export"], ["sql", "SELECT * FROM gaps"], ["db", "upgrade"]):
            succeed(url, *command)
        succeed(url, "archive", tmp_path / "books", "--before", CUT)
        assert succeed(url, "prune", "--archive", tmp_path / "books", "--before", CUT).stdout.startswith("Pruned")
        succeed(url, "verify", "--archive", tmp_path / "books")
        assert ask(url, "usage") == usage

        with Server(tmp_path, url) as server, ThreadPoolExecutor(4) as posters:
            posts = in_posts(events_of(RECORDING), 10)
            assert set(posters.map(lambda events: server.post(events, "posted"), posts)) == {200}
            assert server.samples("database_up") == [({}, 1)]
        assert len(ask(url, "usage", "--cluster", "posted")) == len(usage)

        with Database(url) as database, database.connected() as a, database.connected() as b, database.connected() as c:
            assert [session.exec_driver_sql(SESSION).scalar() for session in (a, b, c)] == [0, 0, 0]


def test_a_direct_connection_still_prepares_its_statements(postgres_url):
    with Database(postgres_url, create=True) as database, database.reading() as connection:
        for _ in range(10):
            find_clusters(connection)
        assert connection.exec_driver_sql(SESSION).scalar() > 0


def test_long_work_holds_its_lock_and_commits_nothing_once_that_is_lost(postgres_url):
    succeed(postgres_url, "import", log_of(RECORDING))
    with pooled(postgres_url) as url, Database(url) as database:
        cluster = imported_cluster(database)
        with alone(database, cluster) as holder:
            with pytest.raises(Busy), alone(database, cluster, wait=False):
                pass
            process = holder.exec_driver_sql("SELECT pg_backend_pid()").scalar()
            with database.connected() as other:
                other.exec_driver_sql(f"SELECT pg_terminate_backend({process}, 10000)")
            for _ in range(2):
                with pytest.raises(DatabaseError, match="lost its lock"), briefly(database) as connection:
                    connection.exec_driver_sql("UPDATE clusters SET name = 'changed'")
        assert imported_cluster(database) == cluster


@pytest.mark.parametrize(
    ("settings", "query", "complaint"),
    [
        ({"default_pool_size": 1, "query_wait_timeout": 0.5}, "", "raise its pool_size"),
        ({"pool_mode": "statement"}, "", "statement pooling mode"),
        ({}, "?options=-csearch_path%3Dbooks", "unsupported startup parameter"),
    ],
)
def test_what_cannot_work_is_named(postgres_url, ledger, settings, query, complaint):
    succeed(postgres_url, "import", log_of(RECORDING))
    with pooled(postgres_url, **settings) as url:
        result = ledger("replay", "--db", url + query)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert complaint in result.stderr
