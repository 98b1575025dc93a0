"""Situations from public bug reports, recorded on real control planes: the right answer, cause and remedy together."""

import shutil
from functools import cache

import pytest

from ledger.library.backend import Backend
from ledger.server.metrics import Metrics
from tests.support import RECORDINGS
from tests.support.recordings import ask, assert_findings, expected, log_of, succeed

SITUATIONS = sorted(path.name for path in (RECORDINGS / "field").iterdir())

# What the answer says, what the advice says, and what neither may.
TOLD = {
    "broken-conversion": ("did not release", "a restart alone does not help", "force a recount"),
    "claim-refused": ("statefulset/pg has 2 of 3 pods", "raise requests.storage to 300Gi", "data-pg-0"),
    "claim-update": ("pvc/data is being deleted", "InPlacePodVerticalScaling", "really full"),
    "erased-denial": ("the conflict was on quota settings", "One quota in place of several", "lowered"),
    "exists-at-limit": ("it already existed", "get or apply pvc/home-0", "raise"),
    "finished-jobs": ("it will never run again", '"successfulJobsHistoryLimit":1', "delete"),
    "finished-pods": ("3 of the 4 pods that hold count/pods have finished", "status.phase=Succeeded", "pod/build"),
    "held-claims": ("are already deleted", "delete pod/run-0 pod/run-1", "delete pvc"),
    "injected-unsized": ("webhook inject.mesh.example added it", "LimitRange with defaults", "every container"),
    "late-recount": ("last recount raced", "force a recount", "stall"),
    "new-quota-late": ("admitted pod/web-2 and pod/web-3", "wait quota/pod-count", "below what was in use"),
    "new-quota-race": ("before it had a status (pod/two", "wait quota/urgent", "lowered"),
    "priority-scope": ("set the usage to 0", "keep its scopeSelector", "force a recount"),
    "quota-conflict": ("5 pod creates failed with 409", "A higher limit does not help", "No refusal"),
    "recount-overfill": ("over its limit (pods 9 of 8)", "force a recount", "lowered"),
    "recount-remedy": ("Kubernetes kept its charge", "ledger/recount", "annotate quota"),
    "release-secrets": ("7 of the 8 secrets", "--history-max 3", "database-login"),
    "rollout-finished": ("its rollout, which has finished", "Nothing about deployment/checkout", "raise"),
    "scaled-out": ("has 4 of 30 pods", "raise pods to 30 and requests.cpu to 7500m", "pods to 5"),
    "stale-limit": ("is 8, but Kubernetes still enforces 2", "kube-controller-manager", "Retry"),
    "stuck-rollout": ("deadlocked", '"maxUnavailable":1', "delete"),
    "uncovered-scope": ("only under a quota that selects it", "scopeSelector", "No refusal"),
    "zero-cost": ("already over its limit", "1.21", "really full"),
}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")

    @cache
    def database(name):
        succeed(folder / f"{name}.db", "import", log_of(f"field/{name}"))
        return folder / f"{name}.db"

    return database


def told(db, *args):
    (explanation,) = ask(db, "explain", *args)
    return explanation


@pytest.mark.parametrize("name", SITUATIONS)
def test_each_gives_exactly_its_findings_and_the_same_after_a_replay(imported, name, tmp_path):
    assert_findings(imported(name), f"field/{name}")
    copy = shutil.copy(imported(name), tmp_path / "copy.db")
    succeed(copy, "replay")
    assert ask(copy, "findings") == ask(imported(name), "findings")


@pytest.mark.parametrize("name", TOLD)
def test_each_is_told_on_one_screen_with_the_answer_first(ledger, imported, name):
    (right,), (answer, advice, never) = expected(f"field/{name}")["explain"], TOLD[name]
    facts = told(imported(name), "-n", right["namespace"])
    words = " ".join([facts["answer"], *facts["advice"]])
    assert answer in facts["answer"] and advice in " ".join(facts["advice"]) and never not in words
    assert [word for word in right["mentions"] if word not in words] == []
    lines = ledger("explain", "-n", right["namespace"], "--db", imported(name)).stdout.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 100
    assert " ".join(lines).startswith(facts["answer"])


@pytest.mark.parametrize("name", TOLD)
def test_only_those_that_lack_something_are_blocked(imported, name):
    others = {
        "finished-jobs": [("cronjob/sync", 1, 0, "objects", {"count/jobs.batch": "3"})],
        "injected-unsized": [("deployment/cart", 2, 0, "compute", {})],
        "stuck-rollout": [("deployment/web", 2, 0, "compute", {"requests.cpu": "3"})],
        "uncovered-scope": [("deployment/auditor", 2, 0, None, {})],
        "claim-refused": [("statefulset/pg", 3, 2, "storage", {"requests.storage": "300Gi"})],
        "scaled-out": [("deployment/front", 30, 4, "compute", expected("field/scaled-out")["needs"])],
    }
    blocked = told(imported(name), "-n", expected(f"field/{name}")["explain"][0]["namespace"])["blocked"]
    rows = [tuple(one[key] for key in ("subject", "desired", "existing", "quota", "needs")) for one in blocked]
    assert rows == others.get(name, [])
    assert all(one["since"] for one in blocked)


@pytest.mark.parametrize("subject", ["statefulset/pg", "quota/storage", "pvc/data-pg-1"])
def test_a_refused_claim_is_its_stateful_sets_problem(imported, subject):
    assert told(imported("claim-refused"), "-n", "db", subject)["answer"].startswith("statefulset/pg has 2 of 3 pods")


def test_a_rollout_was_blocked_before_it_finished(imported):
    db = imported("rollout-finished")
    (refusal,) = told(db, "-n", "shop")["refusals"]
    (then,) = told(db, "-n", "shop", "--at", refusal["since"])["blocked"]
    assert (refusal["standing"], then["subject"]) == ("satisfied", "deployment/checkout")


@pytest.mark.parametrize(("name", "missing"), [("scaled-out", [26]), ("rollout-finished", [])])
def test_the_metric_has_the_pods_that_are_missing(imported, name, missing):
    with Backend(str(imported(name)), None, ()) as backend:
        samples = [sample for family in Metrics(backend).registry.collect() for sample in family.samples]
    found = [sample for sample in samples if sample.name == "quota_ledger_blocked_pods"]
    labels = {"cluster": "default", "namespace": "web", "quota": "compute", "workload": "deployment/front"}
    assert [(sample.labels, sample.value) for sample in found] == [(labels, count) for count in missing]
