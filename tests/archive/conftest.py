from types import SimpleNamespace

import pytest

from tests.support.recordings import log_of, succeed

CUT = "2026-12-25T12:14:10.000000Z"


@pytest.fixture
def archived(tmp_path):
    """A ledger whose miscounts are open at `cut`, and its archive up to there."""
    db, archive = tmp_path / "ledger.db", tmp_path / "books"
    succeed(db, "import", log_of("incidents-1.30"))
    succeed(db, "archive", archive, "--before", CUT)
    return SimpleNamespace(db=db, archive=archive, cut=CUT, prune=["prune", "--before", CUT, "--archive", archive])


@pytest.fixture
def pruned(archived):
    assert succeed(archived.db, *archived.prune).stdout.startswith("Pruned")
    return archived
