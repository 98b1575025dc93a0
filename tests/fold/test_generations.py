"""The store works on whichever generation of the tables it is given, whatever the order of their columns."""

from sqlalchemy import Column, MetaData, PrimaryKeyConstraint, Table

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import read_findings
from ledger.books.statistics import read_statistics
from ledger.books.usage import read_usage
from ledger.explain.questions import explanations
from ledger.journal.clusters import lock_cluster
from ledger.journal.database import Database
from ledger.quota.rules import DEFAULT, KUBERNETES
from ledger.recording.rebuilding import rebuild
from ledger.reports.gathering import gather
from ledger.reports.report import Report, ReportOptions
from ledger.store.store import Store
from ledger.store.tables import LIVE, tables_of
from tests.support.recordings import log_of, succeed


def answers(store):
    books, report = ClusterBooks(store), Report(ReportOptions())
    gather(report, [books], lambda *_: None)
    explained = list(explanations(books, None, None, None, confirmed=True))
    return read_usage(books), read_findings(books), explained, read_statistics(books), report.to_json()


def create_backwards(connection, table):
    columns = (Column(column.name, column.type, autoincrement=False) for column in reversed(table.columns))
    Table(table.name, MetaData(), *columns, PrimaryKeyConstraint(*table.primary_key.columns.keys())).create(connection)


def test_a_replay_beside_the_live_tables_gives_the_same_answers_and_leaves_them_alone(database_url):
    succeed(database_url, "import", log_of("incidents-1.30"))
    with Database(database_url) as database, database.writing() as connection:
        cluster = lock_cluster(connection, "default")
        live, beside = Store(connection, cluster), Store(connection, cluster, "next")
        before = answers(live)
        assert len(before[1]) == 13
        for table in tables_of("next").metadata.tables.values():
            create_backwards(connection, table)

        rebuild(beside, KUBERNETES)
        assert answers(live)[:4] == before[:4] != answers(beside)[:4]

        live.clear(*LIVE.by_namespace, LIVE.batches, LIVE.gaps, LIVE.matches)
        rebuild(beside, DEFAULT)
        assert answers(beside) == before
