"""A shared quota over a period: verdicts, proposals and trials."""

import json

import pytest
import yaml

from tests.reports.story import pick, rows
from tests.shared.tenant import CAPSULE, OPENSHIFT, PART, RED, Tenant, shared_quota, time_of
from tests.support.cli import run_ledger
from tests.support.objects import global_quota, pod
from tests.support.recordings import ask, succeed
from tests.support.stories import changed

both = pytest.mark.parametrize("kind", [OPENSHIFT, CAPSULE])


def filled(kind=OPENSHIFT, **counts):
    tenant = Tenant(kind)
    for name, count in counts.items():
        for n in range(count):
            tenant.add(1 + n / 10, name, f"web-{n}")
    tenant.report(3, **{name: count for name, count in counts.items() if name != "c"})
    return tenant


def verdicts(db, *flags):
    return [pick(row, "namespace quota verdict causes") for row in rows(db, "verdicts", *flags)]


@both
def test_a_quota_that_held_is_said_to_and_only_members_count(kind, tmp_path):
    db = filled(kind, a=2, b=2, c=3).db(tmp_path)
    assert verdicts(db) == verdicts(db, "-n", "a") == [(None, "red", "held", [])]
    assert (verdicts(db, "-n", "c"), [row["namespace"] for row in rows(db, "no-quota")]) == ([], ["c"])
    assert pick(rows(db, "quotas")[0], "peak complete") == ("4", True)
    assert "(shared)" in succeed(db, "report", "-o", "html").stdout


def test_a_namespace_that_joins_exceeds_it_until_it_leaves_and_before_the_period_too(tmp_path):
    tenant = filled(a=2, c=3)
    tenant.label(10, "c", tenant="red")
    tenant.report(11, c=3)
    tenant.label(40, "c")
    tenant.report(41, c=None)
    db = tenant.db(tmp_path)
    for since, seconds in ((0, 30), (20, 20)):
        (row,) = rows(db, "quotas", "--since", time_of(since))
        assert pick(row, "verdict peak over_seconds over_joined_seconds") == ("exceeded", "5", seconds, seconds)


def test_what_came_in_before_a_newcomer_was_counted_is_not_put_down_to_admission(tmp_path):
    tenant = filled(a=2, c=3)
    tenant.label(20, "c", tenant="red")
    tenant.add(20.2, "a", "late")
    tenant.report(21, a=3, c=3)
    assert verdicts(tenant.db(tmp_path)) == [(None, "red", "exceeded", ["joined"])]


def test_a_quota_that_was_logged_without_its_body_may_select_any_namespace(tmp_path):
    tenant = filled(CAPSULE, a=3, b=1)
    for event in tenant.events:
        if event["objectRef"]["resource"] == "globalresourcequotas":
            del event["responseObject"]
    db = tenant.db(tmp_path)
    checked = run_ledger("check", "--db", db, "-n", "a", "-f", "-", stdin=json.dumps(pod("web")))
    assert (checked.exit_code, "GlobalResourceQuota red may select it" in checked.stdout) == (2, True)
    assert rows(db, "no-quota") == []


def test_a_refusal_is_not_judged_by_a_file_and_a_file_is_not_proposed_to_the_cluster(tmp_path):
    tenant = filled(a=3, b=1)
    tenant.refuse(20, "a", used=4)
    db, file = tenant.db(tmp_path), tmp_path / "red.json"
    file.write_text(json.dumps(global_quota({"pods": "1"}, RED, name="red")))
    (answer,) = ask(db, "explain", "-n", "a", "--global-quota", file)
    assert [one["judgement"] for one in answer["refusals"]] == ["unknown"]
    proposed = succeed(db, "recommend", "-o", "yaml", "--global-quota", file).stdout
    assert ("# pods: 1 -> " in proposed, yaml.safe_load(proposed)) == (True, None)


def test_a_file_with_no_selector_gets_a_warning(tmp_path):
    (file := tmp_path / "all.json").write_text(
        json.dumps(changed(shared_quota(OPENSHIFT, {"pods": 1}), "spec", selector={}))
    )
    assert "every namespace counts" in succeed(filled().db(tmp_path), "usage", "--global-quota", file).stderr


def test_a_refusal_by_capsule_that_fitted_is_explained_by_its_reservations(tmp_path):
    tenant = filled(CAPSULE, a=2, b=1)
    tenant.refuse(90, "a", used=4)
    (answer,) = ask(tenant.db(tmp_path), "explain", "-n", "a")
    assert "for up to two minutes" in answer["answer"]


def test_a_quota_that_is_deleted_while_its_tenant_overfills_it_is_lifted(tmp_path):
    tenant = filled(a=3, b=1)
    tenant.delete(10, tenant.quota)
    extra = tenant.add(20, "b", "extra")
    tenant.delete(30, extra)
    tenant.put(40, shared_quota(OPENSHIFT, {"pods": "4"}))
    db = tenant.db(tmp_path)
    assert verdicts(db) == [(None, "red", "lifted", [])]
    assert pick(rows(db, "limit-changes")[0], "namespace how actor peak") == (None, "quota-deleted", "alice", "5")


def test_a_lost_write_in_one_member_leaves_the_verdict_unknown(tmp_path):
    tenant = filled(a=1)
    tenant.add(10, "b", "unlogged", lost=True)
    tenant.report(10.5, b=1)
    assert verdicts(tenant.db(tmp_path)) == [(None, "red", "unknown", [])]


def test_generated_quotas_are_parts_and_never_limits(tmp_path):
    tenant = Tenant(CAPSULE)
    tenant.part(0.6, "a", hard=4)
    for n in range(4):
        tenant.add(1 + n, "a" if n else "b", f"web-{n}")
        tenant.part(1.1 + n, "a", hard=3, used=n)
        tenant.report(1.2 + n, a=n, b=1)
    message = f'pods "x" is forbidden: exceeded quota: {PART}, requested: pods=1, used: pods=3, limited: pods=3'
    tenant.request(20, "create", changed(tenant.live["pods", "a", "web-1"], "metadata", name="x"), 403, message=message)
    tenant.delete(90, tenant.live["resourcequotas", "a", PART])
    db = tenant.db(tmp_path)
    report = [row for row in ask(db, "report") if row["section"] != "refusals"]
    assert PART not in json.dumps(report) + succeed(db, "recommend", "-o", "yaml").stdout
    assert {row["unused_hours"] for row in report if row["section"] == "chargeback"} == {None}
    assert [row["part_of"] for row in ask(db, "usage", "-n", "a", "--at", time_of(50))] == ["red", None, None]
    (explained,) = ask(db, "explain", "-n", "a", "--at", time_of(50))
    assert [(one["quota"], one["judgement"]) for one in explained["refusals"]] == [("red", "full")]
    assert explained["advice"] == ["To fit pod/x, raise pods to 5: `kubectl edit globalresourcequota red`"]
    assert PART not in explained["answer"] + json.dumps([explained["events"], explained["quotas"]])


def test_a_part_whose_shared_quota_is_not_on_record_is_never_said_to_have_held(tmp_path):
    tenant = Tenant(CAPSULE)
    tenant.events = [event for event in tenant.events if event["objectRef"]["resource"] != "globalresourcequotas"]
    tenant.part(1, "a", hard=1)
    tenant.add(2, "a", "web")
    tenant.part(2.1, "a", hard=1, used=1)
    db = tenant.db(tmp_path)
    assert pick(rows(db, "summary")[0], "verdict held") == ("unknown", 0) and rows(db, "no-quota") == []
    assert ask(db, "explain", "-n", "a")[0]["advice"][0].endswith("`kubectl edit globalresourcequota red`")


@both
def test_a_proposal_counts_every_members_refusals_and_then_refuses_nothing(kind, tmp_path):
    tenant = filled(kind, a=3, b=1, c=5)
    tenant.refuse(10, "a", used=4)
    tenant.refuse(11, "b", used=4)
    db = tenant.db(tmp_path)
    (row,) = ask(db, "recommend", "--headroom", "0%")
    assert pick(row, "namespace quota peak demand proposed verdict") == (None, "red", "4", "6", "6", "too-small")
    proposal = succeed(db, "recommend", "--headroom", "0%", "-o", "yaml").stdout
    assert yaml.safe_load(proposal) == shared_quota(kind, {"pods": "6"})
    assert [
        pick(row, "verdict demand") for row in rows(db, "quotas", "-f", "-", command="what-if", stdin=proposal)
    ] == [("held", "6")]


def test_a_quota_that_a_tenant_object_generates_is_changed_there(tmp_path):
    tenant = filled(CAPSULE, a=4)
    owner = {"kind": "Tenant", "name": "solar", "controller": True}
    tenant.quota = tenant.put(5, changed(tenant.quota, "metadata", ownerReferences=[owner]))
    db = tenant.db(tmp_path)
    proposal = succeed(db, "recommend", "-o", "yaml").stdout
    assert yaml.safe_load(proposal) is None and "Tenant/solar" in proposal
    assert ask(db, "explain", "-n", "a")[0]["advice"][0].endswith("`kubectl edit tenant solar`")


def test_what_if_names_the_requests_of_each_namespace_that_would_have_crossed(tmp_path):
    db, proposal = filled(a=2, b=2, c=5).db(tmp_path), json.dumps(global_quota({"pods": 2}, RED))
    crossed = rows(db, "requests", "-f", "-", command="what-if", stdin=proposal)
    assert [pick(row, "namespace object used") for row in crossed] == [
        ("a", "pods/web-1", "2"),
        ("b", "pods/web-1", "3"),
    ]
    assert "refused 2 admitted requests" in succeed(db, "what-if", "-f", "-", stdin=proposal).stdout


def test_a_quota_from_a_file_has_all_that_a_recorded_one_has_but_findings(database_url, tmp_path):
    tenant = filled(a=2, b=2, c=1)
    tenant.label(10, "c", tenant="red")
    tenant.delete(20, tenant.live["pods", "a", "web-0"])
    db = tenant.db(tmp_path, database_url)
    (file := tmp_path / "given.json").write_text(json.dumps(shared_quota(CAPSULE, {"pods": 3}, "given")))
    given = ("--global-quota", file)
    assert verdicts(db, *given)[0] == (None, "given", "exceeded", ["admitted", "joined"])
    assert f"--global-quota {file}" in rows(db, "summary", *given)[0]["command"]
    assert "nothing in the cluster enforces it" in succeed(db, "report", *given).stdout
    assert {row["quota"] for row in rows(db, "findings", *given)} == {"red"}
    assert pick(ask(db, "recommend", *given)[0], "quota demand") == ("given", "5")
    for columns, view in (
        ("namespace, used", "shared_usage"),
        ("namespace, amount, at, position, object_name", "shared_postings"),
    ):
        query = f"SELECT {columns} FROM {view} WHERE quota LIKE '{{}}%' ORDER BY {columns};"
        assert ask(db, "sql", query.format("giv"), *given) == ask(db, "sql", query.format("red")) != []
