"""One pod has one owner, whichever command is asked."""

import pytest

from ledger import Ledger
from ledger.journal.batches import Span
from ledger.journal.database import Database
from ledger.quota.kinds import shown
from ledger.recording.recorder import Recorder
from tests.support.stories import Story, changed, moment, pod

QUOTA = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: 0}}}"
REFUSAL = 'pods "next" is forbidden: exceeded quota: q, requested: pods=1, used: pods=4, limited: pods=4'
RELEASE = {"pod-template-hash": "abc12"}
RESOURCES = {"ReplicaSet": "replicasets.apps", "Job": "jobs.batch", "StatefulSet": "statefulsets.apps"}


def owned(obj, owner, labels):
    kind, _, name = owner.partition("/")
    references = [{"kind": kind, "name": name, "controller": True}] if owner else []
    return changed(obj, "metadata", ownerReferences=references, labels=labels)


def create_owner(story, reference, owner, labels):
    kind, name = reference.split("/")
    return story.create(1, RESOURCES[kind], name, owned({"spec": {}}, owner, labels))


def refuse(story, owner, labels):
    story.request(3, "create", "pods", "", 403, result={"message": REFUSAL}, requestObject=owned(pod(), owner, labels))


def recorded(story, folder):
    with Database(folder / "l.db", create=True) as database, Recorder(database, "c").batch("log", "story") as batch:
        batch.record(story.seen, [Span(moment(0), moment(100))])
    return Ledger(folder / "l.db")


@pytest.mark.parametrize(
    ("controller", "labels", "above", "workload"),
    [
        ("ReplicaSet/web-abc12", RELEASE, None, "Deployment/web"),
        ("ReplicaSet/web-abc12", RELEASE, "Deployment/web", "Deployment/web"),
        ("ReplicaSet/web-abc12", RELEASE, "Rollout/canary", "Rollout/canary"),
        ("ReplicaSet/web-abc12", RELEASE, "", "ReplicaSet/web-abc12"),
        ("ReplicaSet/by-hand", {}, None, "ReplicaSet/by-hand"),
        ("Job/nightly-1", {}, "CronJob/nightly", "CronJob/nightly"),
        ("StatefulSet/db", {}, "StatefulSet/db", "StatefulSet/db"),
    ],
    ids=["unrecorded", "recorded", "custom", "orphan", "no-release", "cron-job", "circle"],
)
def test_explain_the_report_and_what_if_agree(controller, labels, above, workload, tmp_path):
    story = Story(["pods"])
    if above is not None:
        create_owner(story, controller, above, labels)
    story.create(2, "pods", "one", owned(pod(), controller, labels))
    refuse(story, controller, labels)
    (tmp_path / "quota.yaml").write_text(QUOTA)
    with recorded(story, tmp_path) as books:
        (told,), report = books.explain(namespace="ns"), books.report(group_by="owner")
        assert [one.subject for one in (*told.quotas[0].holders, *told.refusals)] == [shown(workload)] * 2
        assert {row.group for row in report.chargeback if row.held_exact} == {workload}
        assert [row.workload for row in (*report.refusals, *books.what_if(tmp_path / "quota.yaml").requests)] == [
            workload
        ] * 2


def test_a_release_whose_every_pod_was_refused_still_leads_to_its_deployment(tmp_path):
    story = Story(["pods"])
    refuse(story, "ReplicaSet/web-abc12", RELEASE)
    with recorded(story, tmp_path) as books:
        assert [one.subject for one in books.explain("deploy/web", namespace="ns")[0].refusals] == ["deployment/web"]
        assert [row.workload for row in books.report().refusals] == ["Deployment/web"]


def test_an_orphan_is_billed_to_its_deployment_only_until_it_is_let_go(tmp_path):
    story = Story(["pods"])
    release = create_owner(story, "ReplicaSet/web-abc12", "Deployment/web", RELEASE)
    story.create(2, "pods", "one", owned(pod(), "ReplicaSet/web-abc12", RELEASE))
    story.write(12, "update", "replicasets.apps", owned(release, "", RELEASE))
    with recorded(story, tmp_path) as books:
        holders = [books.explain(namespace="ns", at=moment(at))[0].quotas[0].holders[0].subject for at in (11, 12)]
        assert holders == ["deployment/web", "replicaset/web-abc12"]
        bills = books.report(group_by="owner", until=moment(42)).chargeback
        seconds = {row.group: row.held_exact for row in bills if row.resource == "pods" and row.group}
        assert seconds == {"Deployment/web": 10, "ReplicaSet/web-abc12": 30}
