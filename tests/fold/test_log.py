"""`ledger log` and its filters."""

import pytest

from tests.support.recordings import ask, log_of, succeed


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "l.db"
    succeed(path, "import", log_of("churn-managed"))
    return path


@pytest.fixture(scope="module")
def everything(db):
    return ask(db, "log")


def test_positions_run_from_one_and_only_writes_have_an_operation(everything):
    assert [entry["position"] for entry in everything] == list(range(1, len(everything) + 1))
    assert {(entry["operation"] is None, entry["outcome"] is None, entry["type"]) for entry in everything} == {
        (False, False, "write"),
        (True, True, "chunk"),
    }


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("namespace", "team-b"),
        ("resource", "deployments"),
        ("name", "pod-12"),
        ("actor", "system:node:node-1"),
        ("operation", "delete"),
        ("outcome", "denied"),
    ],
)
def test_a_filter_keeps_just_the_entries_with_that_value(db, everything, key, value):
    wanted = [entry for entry in everything if entry[key] == value]
    assert ask(db, "log", f"--{key}", value) == wanted != []
    assert ask(db, "log", f"--{key}", value, "--limit", 2) == wanted[-2:]


def test_a_period_includes_both_ends(db, everything):
    assert ask(db, "log", "--since", everything[100]["at"], "--until", everything[200]["at"]) == everything[100:201]


def test_scope_changes_are_the_updates_whose_scope_sets_differ(db, everything):
    moved = [e for e in everything if e["old_scopes"] and e["new_scopes"] and e["old_scopes"] != e["new_scopes"]]
    assert (
        ask(db, "log", "--scope-changes", "--resource", "pods") == [e for e in moved if e["resource"] == "pods"] != []
    )
    claims = ask(db, "log", "--scope-changes", "--resource", "persistentvolumeclaims")
    assert {(e["operation"], e["new_scopes"][0].partition("=")[0]) for e in claims} == {
        ("update", "VolumeAttributesClass")
    }


def test_every_admitted_pod_write_is_tagged(everything):
    writes = [e for e in everything if (e["resource"], e["outcome"]) == ("pods", "admitted") and e["name"]]
    assert all(e["old_scopes"] is not None and e["new_scopes"] is not None for e in writes)
    assert all(e["old_scopes"] == [] != e["new_scopes"] for e in writes if e["operation"] == "create")
    assert any(e["new_scopes"] == [] for e in writes if e["operation"] == "delete")


def test_an_empty_result_says_why(db):
    result = succeed(db, "log", "--name", "nobody", "-o", "json")
    assert (result.json, "entries matches" in result.stderr) == ([], True)
