import pytest

from tests.support.objects import claim, limit_range, manifest, new_release, pod, quota, workload


def rolling(surge, unavailable):
    return {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}


def needs_exactly(sandbox, wanted, amount, name="cpu"):
    """Admitted under a quota of this amount, and refused under one less."""
    answers = [sandbox.verdict("check", quota({name: hard}), wanted)["allowed"] for hard in (amount, amount - 1)]
    return answers == [True, False]


@pytest.mark.parametrize(
    ("new", "peak"),
    [
        (workload(), 1),
        (workload(replicas=3), 3),
        (workload("ReplicaSet", replicas=3), 3),
        (workload("StatefulSet", replicas=3), 3),
        (workload("Job", parallelism=4), 4),
        (workload("Job", parallelism=4, completions=2), 2),
        (workload("CronJob", parallelism=2), 2),
    ],
)
def test_a_new_workload_costs_its_pods(sandbox, new, peak):
    sandbox.apply(quota({"cpu": 0}))
    assert needs_exactly(sandbox, new, peak)


def test_a_workload_that_makes_no_pods_is_free(sandbox):
    sandbox.apply(
        quota({"cpu": 0}), workload(replicas=0), workload("Job", suspend=True), workload("CronJob", suspend=True)
    )


@pytest.mark.parametrize(
    ("old", "new", "peak"),
    [
        (workload(replicas=1), workload(replicas=1), 2),
        (workload(replicas=8), workload(replicas=8, **rolling(1, 0)), 8 + 1 + 1),
        (workload(replicas=8), workload(replicas=8, **rolling(0, 1)), 8 + 0 + 1),
        (workload(replicas=8), workload(replicas=8, **rolling("100%", 0)), 16),
        (workload(replicas=8), workload(replicas=8), 8 + 2 + 4),
        (workload(replicas=8, grace=0), workload(replicas=8), 8 + 2),
        (workload(replicas=4), workload(replicas=4, cpu=3, **rolling(1, 0)), 4 * 3 + 2),
        (workload(replicas=4, cpu=3), workload(replicas=4, **rolling(1, 0)), 4 * 3 + 2),
        (workload(replicas=4), workload(**rolling(1, 0)), 6),
        (workload(replicas=1, cpu=3), workload(replicas=4, **rolling(1, 0)), 4 * 3 + 2),
        (workload(replicas=4), workload(replicas=4, cpu=2, strategy={"type": "Recreate"}), 8),
        (workload("StatefulSet", replicas=3), workload("StatefulSet", replicas=4, cpu=2), 8),
        (
            workload("StatefulSet", replicas=3),
            workload("StatefulSet", replicas=3, cpu=2, updateStrategy={"rollingUpdate": {"partition": 2}}),
            4,
        ),
        (
            workload("StatefulSet", replicas=3),
            workload("StatefulSet", replicas=4, cpu=2, updateStrategy={"type": "OnDelete"}),
            5,
        ),
        (workload("Job", parallelism=2), workload("Job", parallelism=3), 3),
        (workload("CronJob", parallelism=2), workload("CronJob", parallelism=2), 4),
        (workload("CronJob"), workload("CronJob", cpu=2, concurrencyPolicy="Forbid"), 2),
        (workload("DaemonSet"), workload("DaemonSet", cpu=2), 2),
    ],
)
def test_an_update_is_checked_at_its_peak(sandbox, old, new, peak):
    sandbox.apply(old)
    assert needs_exactly(sandbox, new if new["kind"] == "Job" else new_release(new), peak)


def test_a_refusal_is_that_of_the_first_pod_that_does_not_fit(sandbox):
    sandbox.apply(quota({"cpu": "4500m"}), pod("other", {"cpu": 1}))
    row = sandbox.verdict("check", workload(replicas=1_000_000_000))
    assert (
        row["message"]
        == 'pods "web-" is forbidden: exceeded quota: q, requested: cpu=1, used: cpu=4, limited: cpu=4500m'
    )
    assert row["hint"] == "Quota q needs 999999996500m more cpu. 3 of 1000000000 replicas would fit."


def test_a_workloads_pods_get_defaults_and_checks(sandbox):
    sandbox.apply(quota({"memory": "3Gi"}), limit_range(default={"memory": "1Gi"}, max={"cpu": 2}))
    assert "3 of 4 replicas" in sandbox.verdict("check", workload(replicas=4))["hint"]
    assert "maximum cpu usage per Container is 2" in sandbox.verdict("check", workload(cpu=3))["hint"]


def test_only_the_claims_that_are_missing_are_made(sandbox):
    sandbox.apply(claim("data-db-1", "7"), claim("data-db-9", "100"))
    database = workload("StatefulSet", "db", replicas=3, volumeClaimTemplates=[claim("data", "10")])
    assert needs_exactly(sandbox, database, 107 + 2 * 10, "requests.storage")
    row = sandbox.verdict("check", quota({"requests.storage": 120}), database)
    assert row["message"].startswith('persistentvolumeclaims "data-db-2" is forbidden') and "2 of 3" in row["hint"]


def test_the_objects_between_a_workload_and_its_pods_count_too(sandbox):
    sandbox.apply(workload())
    assert needs_exactly(sandbox, new_release(workload()), 2, "count/replicasets.apps")
    assert needs_exactly(sandbox, workload("CronJob"), 1, "count/jobs.batch")
    assert needs_exactly(sandbox, workload(name="other"), 2, "count/deployments.apps")


def test_a_workload_beyond_the_limit_is_an_error(sandbox):
    result = sandbox.run("apply", workload(replicas=20_001))
    assert result.exit_code == 2 and "at most 20,000 pods" in result.stderr


@pytest.mark.parametrize(
    ("new", "outlook", "hint"),
    [
        (workload(replicas=4), "unchanged", ""),
        (workload(replicas=3), "fits", ""),
        (new_release(workload(replicas=4)), "slow", "get through slowly"),
        (new_release(workload(replicas=4, **rolling(1, 0))), "stuck", "deadlock"),
        (workload(replicas=4, cpu=2), "refused", "0 of 4 replicas would fit at that peak."),
    ],
)
def test_the_outlook_in_a_namespace_that_is_full(sandbox, new, outlook, hint):
    sandbox.apply(quota({"cpu": 4}), workload(replicas=4))
    row, lenient = sandbox.verdict("check", new), sandbox.verdict("check", new, flags=["--fail-on", "stuck"])
    assert (row["outlook"], lenient["outlook"]) == (outlook, outlook) and hint in (row["hint"] or "")
    assert (row["allowed"], lenient["allowed"]) == (
        outlook in ("unchanged", "fits"),
        outlook not in ("stuck", "refused"),
    )


def autoscaler(least, most):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": least, "maxReplicas": most}
    return manifest("HorizontalPodAutoscaler", "web", spec, "autoscaling/v2")


@pytest.mark.parametrize("order", [1, -1])
def test_an_autoscalers_minimum_must_fit_and_its_maximum_gets_a_hint(sandbox, order):
    sandbox.apply(quota({"pods": 10}))
    assert sandbox.verdict("check", *[workload(), autoscaler(30, 40)][::order])["outlook"] == "refused"
    row = sandbox.verdict("check", *[workload(), autoscaler(2, 40)][::order])
    assert row["allowed"] and "may ask for 40 replicas, and only 10 would fit" in row["hint"]


def test_each_pods_ephemeral_volumes_and_device_claims_count(sandbox):
    devices = {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu", "count": 2}}]}}
    sandbox.apply(manifest("ResourceClaimTemplate", "two-gpus", {"spec": devices}, "resource.k8s.io/v1"))
    trainer = workload(replicas=3)
    trainer["spec"]["template"]["spec"] |= {
        "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim(size="5")["spec"]}}}],
        "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "two-gpus"}],
    }
    assert needs_exactly(sandbox, trainer, 3 * 5, "requests.storage")
    assert needs_exactly(sandbox, trainer, 3 * 2, "gpu.deviceclass.resource.k8s.io/devices")


def test_each_workload_with_a_generated_name_has_pods_of_its_own(sandbox):
    job = workload("Job") | {"metadata": {"generateName": "migrate-"}}
    sandbox.apply(quota({"cpu": 2}), job)

    assert [row["allowed"] for row in sandbox.run("check", job, job).json] == [True, False]
