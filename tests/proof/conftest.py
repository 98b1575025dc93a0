import pytest

from ledger.journal.schema import metadata
from tests.proof.intruder import drop_guards, execute
from tests.support.postgres import fresh_database
from tests.support.recordings import log_of, succeed


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def recorded(request, tmp_path_factory):
    """A ledger that a file's tests share: the cluster default has 90 entries and a replay."""

    def record(db):
        succeed(db, "import", log_of("incidents-1.30"))
        succeed(db, "replay")
        return db

    if request.param == "sqlite":
        yield record(str(tmp_path_factory.mktemp("recorded") / "ledger.db"))
    else:
        with fresh_database(request.getfixturevalue("postgres_server")) as url:
            yield record(url)


@pytest.fixture(scope="module")
def _saved_tables(recorded):
    drop_guards(recorded)
    execute(recorded, *(f"CREATE TABLE saved_{table} AS SELECT * FROM {table}" for table in metadata.tables))
    return list(metadata.tables)


@pytest.fixture
def unguarded(recorded, _saved_tables):
    """The shared ledger with its guards dropped. Its rows are put back after the test."""
    yield recorded
    steps = [(f"DELETE FROM {table}", f"INSERT INTO {table} SELECT * FROM saved_{table}") for table in _saved_tables]
    execute(recorded, "BEGIN", *(statement for step in steps for statement in step), "COMMIT")
