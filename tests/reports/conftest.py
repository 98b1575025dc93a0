import pytest

from tests.reports.story import Story
from tests.support import RECORDINGS


@pytest.fixture
def story(tmp_path):
    return Story(tmp_path)


@pytest.fixture(scope="session")
def churn(ledger, tmp_path_factory):
    return imported(ledger, tmp_path_factory, "churn")


@pytest.fixture(scope="session")
def incidents(ledger, tmp_path_factory):
    return imported(ledger, tmp_path_factory, "incidents-1.30")


def imported(ledger, tmp_path_factory, name):
    db = tmp_path_factory.mktemp("reports") / "ledger.db"
    assert ledger("import", RECORDINGS / name / "audit.log.gz", "--db", db).exit_code == 0
    return db
