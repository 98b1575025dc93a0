from contextlib import ExitStack, closing

import pytest

from tests.faults import jobs as job_list
from tests.faults.bench import Store, small_and_repeatable
from tests.support.postgres import fresh_database


@pytest.fixture(scope="module", autouse=True)
def _small_and_repeatable():
    with small_and_repeatable():
        yield


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return job_list.jobs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def trial(postgres_server, jobs, tmp_path_factory):
    """`trial(job, kind)` is that job on a database of that kind, as it was before the job ran."""
    made = {}

    def ready(job, kind):
        if (job, kind) not in made:
            if kind == "sqlite":
                db = str(tmp_path_factory.mktemp(job) / "ledger.db")
            else:
                db = stack.enter_context(fresh_database(postgres_server))
            made[job, kind] = job_list.Trial(jobs[job], stack.enter_context(closing(Store(db))))
        made[job, kind].reset()
        return made[job, kind]

    with ExitStack() as stack:
        yield ready


@pytest.fixture
def store(database_url):
    with closing(Store(database_url)) as opened:
        yield opened
