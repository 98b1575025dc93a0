"""The quotas that `recommend` prints are applied to a real control plane."""

from ledger.explain.words.refusals import nudge
from ledger.quota.workloads import revision_of
from tests.support.control_plane import CONTROLLERS, ControlPlane
from tests.support.kubelet import StandInKubelet, placed
from tests.support.objects import autoscaler, claim, workload
from tests.support.recordings import ask, succeed
from tests.support.scenes import Space, explained

PODS = {"deployment/web": 8, "deployment/api": 3, "statefulset/pg": 3}


def test_every_blocked_workload_finishes_and_then_rolls_out(tmp_path):
    with ControlPlane(controllers=f"{CONTROLLERS},statefulset", resync="2s") as plane, StandInKubelet(plane):
        space, db = Space(plane, "shop"), tmp_path / "ledger.db"
        space.limit({"pods": "3", "requests.cpu": "1", "requests.storage": "2Gi", "count/replicasets.apps": "2"})
        space.limit({"requests.cpu": "500m"}, "long-running", scopes=["NotTerminating"])
        no_pause = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        space.create(placed(workload(cpu="250m", replicas=6)))
        space.create(autoscaler("web", 1, 8))
        space.create(placed(workload(name="api", cpu="400m", replicas=3, strategy=no_pause)))
        space.create(
            placed(workload("StatefulSet", "pg", "300m", replicas=3, volumeClaimTemplates=[claim(size="2Gi")]))
        )
        space.create(placed(workload("Job", "batch", "2", parallelism=2, completions=4)))
        (releases := Space(plane, "releases")).limit({"count/replicasets.apps": "2"})
        releases.create(workload(replicas=0, revisionHistoryLimit=3))
        space.wait_for_refusal()
        told = explained(plane, ["shop"], db)["shop"]
        assert {blocked.subject for blocked in told.blocked} == {*PODS, "job/batch"}

        (path := tmp_path / "quotas.yaml").write_text(succeed(db, "recommend", "--headroom=0%", "-o", "yaml").stdout)
        space.shell(f"kubectl apply -f {path}")
        space.let_admission_catch_up()
        for blocked in told.blocked:
            space.paste(nudge(told, blocked.controller))
        space.shell("kubectl -n shop scale deployment/web --replicas=8")
        space.shell("kubectl -n shop wait job/batch --for=condition=complete --timeout=90s")
        for subject, pods in PODS.items():
            space.shell(f"kubectl -n shop wait {subject} --for=jsonpath={{.status.readyReplicas}}={pods} --timeout=90s")
        for subject in PODS:
            space.shell(f"kubectl -n shop set image {subject} app=registry.example/app:2")
            space.shell(f"kubectl -n shop rollout status {subject} --timeout=90s")
        for revision in range(2, 9):
            releases.shell(f"kubectl -n releases set image deployment/web app=registry.example/app:{revision}")
            releases.until(lambda new=revision: revision_of(releases.get("deployments/web")) == new)
        assert space.get("resourcequotas/long-running")["spec"]["scopes"] == ["NotTerminating"]
        assert explained(plane, ["shop"], db)["shop"].blocked == ()
        assert {row["how"] for row in ask(db, "report", "--section", "limit-changes")} == {"raised"}
