"""Every query of the cookbook gives, on both databases, the answer that the recording's story calls for."""

import re

import pytest

from tests.support import ROOT
from tests.support.postgres import fresh_database
from tests.support.recordings import lines_of, log_of, succeed

PAGE = (ROOT / "docs/cookbook.md").read_text()
RECIPES = {
    question: re.findall(r"```sql\n(.*?)```", text, re.S)
    for question, text in re.findall(r"^### ([^\n]*)\n(.*?)(?=^##|\Z)", PAGE, re.S | re.M)
}
DAY = "2026-12-25T"
ANSWERS = {
    "Who held a quota at a given moment?": [["trainer", 3]],
    "What was each quota's peak?": [
        ["ci", "compute", 3],
        ["ml", "compute", 3],
        ["reports", "compute", 3],
        ["web", "compute", 2],
        ["search", "compute", 1],
        ["checkout", "compute", 0.5],
    ],
    "Which quotas are at least 80% full?": [
        ["batch", "terminating", "count/pods", 2, 1, True],
        ["reports", "compute", "requests.cpu", 3, 2, True],
    ],
    "Which pods hold the most cpu now?": [["reports", "nightly", 3], ["web", "frontend", 2], ["ml", "trainer", 1]],
    "How many core-seconds did each namespace hold in a period?": [
        ["checkout", 10],
        ["ml", 20],
        ["reports", 60],
        ["search", 6],
        ["web", 40],
    ],
    "Which namespaces ran pods that no quota on cpu ever counted?": [["default", "batch"]],
    "Who raised or lowered a limit?": [
        [
            f"{DAY}12:13:40.574816Z",
            "reports",
            "compute",
            "admin",
            '{"hard":{"requests.cpu":"4"}}',
            '{"hard":{"requests.cpu":"2"}}',
        ]
    ],
    "Which pods changed scope?": [
        [
            "batch",
            "test-pod",
            f"{DAY}12:13:36.171829Z",
            '["BestEffort","NotTerminating"]',
            '["BestEffort","Terminating"]',
        ]
    ],
    "What happened to one pod?": [
        [f"{DAY}12:13:41.627562Z", "create", "admitted", "team-a-ci"],
        [f"{DAY}12:13:41.661485Z", "delete", "admitted", "team-a-ci"],
        [f"{DAY}12:14:27.725280Z", "delete", "admitted", "system:node:node-1"],
    ],
    "Which pods were released by their deletion time, before the object had gone?": [
        ["search", "indexer-0", f"{DAY}12:14:06.000000Z"]
    ],
    "Which team is refused most?": [["checkout", "team-a-ci", 5], ["batch", "team-a-ci", 1], ["ci", "team-a-ci", 1]],
    "Which requests were refused while their quota was miscounted?": [
        ["batch", "long-running", "scope-transition", 1],
        ["checkout", "api-1", "failed-write", 5],
        ["ci", "next-runner", "unreleased-delete", 1],
        ["ml", "eval", "resize", 1],
        ["search", "indexer-1", "double-grace", 1],
    ],
    "Which causes did the most harm?": [
        ["failed-write", 5],
        ["scope-transition", 2],
        ["double-grace", 1],
        ["resize", 1],
        ["unreleased-delete", 1],
    ],
    "Which creates failed after passing admission?": [["checkout", "pods", "api-0", 409, 3]],
    "Where did the entries come from, and were any retracted?": [
        [1, "log", 89, False, None],
        [2, "log", 48, True, "another cluster's log"],
        [3, "log", 1, False, None],
    ],
    "When is evidence missing?": [
        ["2026-12-25T11:13:31.596027Z", f"{DAY}12:13:31.596027Z", None, None, "no input covers this time"]
    ],
}


def record(db):
    """The recording, a retracted log that no answer may show, and one event an hour earlier, which makes a gap."""
    succeed(db, "import", log_of("incidents-1.30"))
    mistake = [line.replace(b'"auditID":"', b'"auditID":"x') for line in lines_of("incidents-1.30")[-51:]]
    succeed(db, "import", "-", stdin=b"".join(mistake))
    succeed(db, "retract", 2, "--reason", "another cluster's log")
    first = next(line for line in lines_of("incidents-1.30") if b"12:13:31.596027Z" in line)
    succeed(db, "import", "-", stdin=first.replace(b"T12:", b"T11:"))
    return db


@pytest.fixture(scope="module", params=["SQLite", "PostgreSQL"])
def books(request, tmp_path_factory):
    if request.param == "SQLite":
        yield request.param, record(tmp_path_factory.mktemp("cookbook") / "ledger.db")
    else:
        with fresh_database(request.getfixturevalue("postgres_server")) as url:
            yield request.param, record(url)


def test_every_query_has_its_answer():
    assert list(RECIPES) == list(ANSWERS)
    assert sum(map(len, RECIPES.values())) == PAGE.count("```sql")


@pytest.mark.parametrize("question", ANSWERS)
def test_the_answer(books, question):
    kind, db = books
    (query,) = [query for query in RECIPES[question] if query.startswith(f"-- {kind}") or query[0] != "-"]
    assert [list(row.values()) for row in succeed(db, "sql", "-", "-o", "json", stdin=query).json] == ANSWERS[question]
