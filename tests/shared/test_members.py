"""Who is a member, and what it costs to find out."""

import json

import pytest
from sqlalchemy import Engine, event

from ledger import Ledger
from ledger.library.backend import Backend
from ledger.quota.selectors import ANNOTATION_DIGESTS
from ledger.sources import audit
from tests.shared.tenant import CAPSULE, Tenant, time_of
from tests.support.cli import run_ledger
from tests.support.objects import cluster_quota, global_quota, manifest, pod, within
from tests.support.recordings import ask, succeed

REQUESTER = "openshift.io/requester"


def members(db, name, *flags):
    return {row["namespace"]: row["complete"] for row in ask(db, "usage", "--quota", name, *flags)}


def annotated(tenant):
    tenant.put(1, manifest("Namespace", "x", annotations={REQUESTER: "ann", "notes": "canary-never-stored"}))
    tenant.put(2, manifest("Namespace", "y", annotations={REQUESTER: "bob", "other": "ann"}))
    tenant.put(10, cluster_quota({"pods": "1"}, annotations={REQUESTER: "ann"}, name="anns"))
    return tenant


def test_a_selector_that_is_written_later_selects_by_annotations_that_were_never_stored(tmp_path):
    db = annotated(Tenant()).db(tmp_path)
    assert members(db, "anns") == {None: True, "x": True}
    stored = json.dumps(ask(db, "sql", "SELECT * FROM entries WHERE resource = 'namespaces'"))
    assert not any(text in stored for text in ("canary", "bob", "notes"))
    two = json.dumps([within("x", pod("one")), within("y", pod("two")), within("x", pod("three"))])
    checked = run_ledger("check", "-f", "-", "--db", db, "-o", "json", stdin=two)
    assert [row["allowed"] for row in checked.json] == [True, True, False]


def test_a_namespace_that_was_recorded_without_its_annotations_leaves_only_such_a_total_incomplete(
    tmp_path, monkeypatch
):
    def without_digests(write, body):
        set_object(write, body)
        write.metadata = json.dumps({k: v for k, v in json.loads(write.metadata).items() if k != ANNOTATION_DIGESTS})

    tenant, set_object = annotated(Tenant()), audit.responses.set_object
    with monkeypatch.context() as patch:
        patch.setattr(audit.responses, "set_object", without_digests)
        db = tenant.db(tmp_path)
    assert (members(db, "anns"), members(db, "red")[None]) == ({None: False}, True)
    assert members(tenant.db(tmp_path), "anns") == {None: True, "x": True}
    succeed(db, "verify", "--projections")


@pytest.mark.parametrize(("selector", "count"), [({}, 0), ({"matchLabels": {}}, 4)])
def test_a_bare_selector_matches_nothing_in_a_cluster_and_all_in_a_file(tmp_path, selector, count):
    tenant, empty = Tenant(CAPSULE), global_quota({"pods": "0"}, selector, name="empty")
    tenant.put(5, empty)
    db = tenant.db(tmp_path)
    (file := tmp_path / "quota.json").write_text(json.dumps(empty))
    assert len(members(db, "empty")) == 1 + count
    assert run_ledger("check", "-f", "-", "-n", "c", "--db", db, stdin=json.dumps(pod())).exit_code == bool(count)
    given = succeed(db, "usage", "--quota", "empty", "--global-quota", file, "-o", "json")
    assert (len(given.json), "Capsule matches none" in given.stderr) == (5, not count)


def test_a_snapshot_of_what_one_namespace_sees_says_nothing_of_the_other_quotas(tmp_path):
    tenant = annotated(Tenant())
    db, applied = tenant.db(tmp_path), within("a", tenant.quota) | {"kind": "AppliedClusterResourceQuota"}
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": [applied]})
    succeed(db, "import", "-", "--at", time_of(100), stdin=listing)
    assert {row["quota"] for row in ask(db, "usage")} == {"red", "anns"}
    (file := tmp_path / "applied.json").write_text(listing)
    alone = run_ledger("usage", "--snapshot", file, "-n", "a", "-o", "json").json
    assert [(row["namespace"], row["reported"], row["complete"]) for row in alone] == [
        (None, "0", False),
        ("a", "0", False),
    ]


@pytest.fixture
def charges_read():
    """The namespace of each pod's charge that a query returns."""
    seen = []

    def note(connection, _cursor, statement, parameters, *_):
        if "FROM stored_charges" in statement and statement.startswith("SELECT"):
            rows = connection.connection.driver_connection.execute(statement, parameters)
            seen.extend(row[0] for row in rows if "pods" in row)

    event.listen(Engine, "before_cursor_execute", note)
    yield seen
    event.remove(Engine, "before_cursor_execute", note)


def test_a_question_reads_only_the_members_a_scrape_no_charges_and_a_commit_only_what_moved(tmp_path, charges_read):
    tenant = Tenant(until=400)
    for name in "abc":
        tenant.add(1, name, "web")
    tenant.report(2, a=1, b=1)
    db = tenant.db(tmp_path)
    for question in (Ledger.usage, Ledger.explain):
        charges_read.clear()
        with Ledger(db) as books:
            question(books, namespace="a")
        assert set(charges_read) == {"a", "b"}
    charges_read.clear()
    with Backend(str(db), None, ()) as backend:
        ((statistics, _),) = backend.statistics()
    assert ([(name, one.quota, one.used) for name, one in statistics.figures], charges_read) == ([("", "red", 2)], [])
    tenant.until = 500
    tenant.add(450, "a", "more")
    tenant.report(451, a=2)
    assert ask(tenant.db(tmp_path), "sql", "SELECT used FROM shared_usage WHERE namespace IS NULL") == [{"used": 3}]
    assert set(charges_read) == {"a"}
