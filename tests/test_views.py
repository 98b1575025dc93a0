"""The views are as the manual describes them, alike on both databases, and agree with the commands."""

import json
import re
import subprocess
from decimal import Decimal

import pytest
from sqlalchemy import inspect

from ledger.journal.database import Database
from ledger.quota.quantity import UNIT, parse_quantity
from ledger.times import format_time
from tests.server.servers import created
from tests.shared.tenant import Tenant
from tests.support import ROOT
from tests.support.hardships import as_lines
from tests.support.objects import manifest, pod, quota, within
from tests.support.postgres import fresh_database
from tests.support.recordings import ask, expected, lines_of, log_of, succeed
from tests.support.simulation import SECOND, START

MANUAL = {
    view: dict(re.findall(r"^\| `(\w+)` \| (\w+) \| \S", text, re.M))
    for view, text in re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", (ROOT / "docs/views.md").read_text(), re.S | re.M)
}
TYPES = {
    "text": lambda value: isinstance(value, str),
    "integer": lambda value: type(value) is int,
    "amount": lambda value: type(value) in (int, Decimal),
    "flag": lambda value: value in (0, 1),
    "time": lambda value: re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", value),
    "JSON": lambda value: isinstance(json.loads(value), dict | list),
}


@pytest.fixture(scope="module")
def both(tmp_path_factory, postgres_server):
    """One ledger on each database, with something in every column of every view."""
    db, lines = tmp_path_factory.mktemp("views") / "ledger.db", lines_of("churn-managed")
    succeed(db, "import", log_of("churn"), "--cluster", "churn")
    succeed(db, "import", log_of("incidents-1.30"), "--cluster", "incidents")
    refusal = next(line for line in lines_of("incidents-1.30") if b"exceeded quota" in line)
    succeed(
        db, "import", "-", "--cluster", "apps", stdin=refusal.replace(b'"pods",', b'"deployments","apiGroup":"apps",')
    )
    for piece in (lines[:300], lines[500:700], lines[690:720]):
        succeed(db, "import", "-", "--cluster", "gaps", "--join", "0", stdin=b"".join(piece))
    succeed(db, "retract", 3, "--cluster", "gaps", "--reason", "a test")
    tenant = Tenant(resource="requests.cpu")
    tenant.add(1, "a", "web", "250m")
    succeed(db, "import", tenant.log(db.with_name("shared.log")), "--cluster", "shared")
    with fresh_database(postgres_server) as url:
        succeed(url, "import", "-", stdin=succeed(db, "export").stdout)
        yield {"sqlite": db, "postgresql": url}


@pytest.fixture(params=["sqlite", "postgresql"])
def db(both, request):
    return both[request.param]


def query(db, text):
    return json.loads(succeed(db, "sql", text, "-o", "json").stdout, parse_float=Decimal)


def number(quantity):
    return None if quantity is None else Decimal(parse_quantity(quantity).nanos) / UNIT


def key(row):
    return row["namespace"], row["quota"], row["resource"]


def test_the_manual_names_every_view(db):
    with Database(db) as database, database.reading() as connection:
        assert {view for view in inspect(connection).get_view_names() if not view.startswith("stored_")} == set(MANUAL)


@pytest.mark.parametrize("view", MANUAL)
def test_both_databases_give_the_manuals_columns_and_the_same_values(both, view):
    ours, theirs = (query(db, f"SELECT * FROM {view}") for db in both.values())
    assert list(ours[0]) == list(theirs[0]) == list(MANUAL[view])
    assert len(ours) == len(theirs)
    assert {tuple(row.values()) for row in ours} == {tuple(row.values()) for row in theirs}
    for column, kind in MANUAL[view].items():
        values = {row[column] for row in ours} - {None}
        assert values and all(map(TYPES[kind], values)), column


def test_postings_add_up_to_usage_at_every_checkpoint(db):
    moments = [checkpoint["at"] for checkpoint in expected("churn")["checkpoints"]]
    sums = ", ".join(f"sum(CASE WHEN at <= '{at}' THEN amount ELSE 0 END) AS \"{at}\"" for at in moments)
    rows = query(
        db, f"SELECT namespace, quota, resource, {sums} FROM postings WHERE cluster = 'churn' GROUP BY 1, 2, 3"
    )
    for at in moments:
        used = {key(row): number(row["used"]) for row in ask(db, "usage", "--cluster", "churn", "--at", at)}
        assert {key(row): total for row in rows if (total := round(row[at], 9))} == {k: n for k, n in used.items() if n}


def test_the_usage_view_is_the_usage_command(db):
    figures = ("used", "hard", "reported")
    command = {(r["cluster"], *key(r), r["complete"], *(number(r[f]) for f in figures)) for r in ask(db, "usage")}
    view = {
        (r["cluster"], *key(r), r["complete"], *(r[f] for f in figures))
        for r in query(db, "SELECT * FROM usage UNION ALL SELECT * FROM shared_usage")
    }
    assert view == command
    assert {row[4] for row in view} == {True, False}
    assert 2**63 - 1 in {row[6] for row in view}


@pytest.mark.parametrize(
    ("condition", "on_sqlite", "on_postgresql"),
    [
        ("at = '2026-12-25T12:13:36.171829Z'", 1, 1),
        ("at >= '2026-12-25' AND at < '2026-12-26'", 1, 1),
        ("at >= '2026-12-25T12:13:36' AND at < '2026-12-25T12:13:37'", 1, 1),
        ("at >= '2026-12-25T12:13:36Z'", 0, 1),
        ("at >= '2026-12-25 23:00:00'", 1, 0),
    ],
)
def test_times_compare_as_the_manual_warns(both, condition, on_sqlite, on_postgresql):
    text = f"SELECT at FROM entries WHERE cluster = 'incidents' AND position = 43 AND {condition}"
    assert [len(query(db, text)) for db in both.values()] == [on_sqlite, on_postgresql]


def test_the_databases_own_clients_can_read_every_view(both):
    text = " ".join(f"SELECT count(*) FROM {view} WHERE cluster = 'incidents';" for view in MANUAL)
    counts = [
        subprocess.run([*client, db], input=text, capture_output=True, text=True, check=True).stdout.split()
        for client, db in zip((["sqlite3"], ["psql", "-AtX"]), both.values(), strict=True)
    ]
    assert counts[0] == counts[1]
    assert (len(counts[0]), counts[0][0]) == (len(MANUAL), "90")


def test_postings_sum_to_the_count_after_a_quota_is_replaced_by_an_older_one(database_url):
    """As when etcd is restored."""
    events = [created("namespaces", manifest("Namespace", "a"), START)]
    events += [created("resourcequotas", within("a", quota({"pods": "9"})), START + 5 * SECOND)]
    older = created("resourcequotas", within("a", quota({"pods": "8"})), START + 60 * SECOND) | {"verb": "update"}
    older["responseObject"]["metadata"]["creationTimestamp"] = format_time(START + SECOND)
    older["responseStatus"]["code"] = 200
    events += [older, created("pods", within("a", pod()), START + 120 * SECOND)]
    succeed(database_url, "import", "-", stdin=b"".join(as_lines(events)))
    assert ask(database_url, "sql", "SELECT sum(amount) AS used FROM postings") == [{"used": 1}]
    assert ask(database_url, "sql", "SELECT used, hard FROM usage") == [{"used": 1, "hard": 8}]
