"""What is advised when the quota controller does nothing, carried out on a control plane of its own."""

import time
from concurrent.futures import ThreadPoolExecutor

from ledger import Ledger
from tests.support import free_port
from tests.support.control_plane import ControlPlane
from tests.support.objects import manifest, pod, quota
from tests.support.scenes import MERGE, Space, advice_with, explained

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
MANAGER = "kube-controller-manager"


def break_a_conversion(plane, space):
    """An object is stored as v1, and the controller lists it as v2 through a webhook that nothing serves."""
    schema = {"openAPIV3Schema": {"type": "object"}}
    versions = [{"name": name, "served": True, "storage": name == "v1", "schema": schema} for name in ("v1", "v2")]
    spec = {"group": "lab.example", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}}
    name = "widgets.lab.example"
    definition = manifest("CustomResourceDefinition", name, spec | {"versions": versions}, "apiextensions.k8s.io/v1")
    plane.must("POST", DEFINITIONS, definition)
    widget = manifest("Widget", "one", api_version="lab.example/v1")
    space.until(lambda: plane.call("POST", f"/apis/lab.example/v1/namespaces/{space.name}/widgets", widget)[0] == 201)
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"}}
    conversion = {"strategy": "Webhook", "webhook": webhook}
    plane.must("PATCH", f"{DEFINITIONS}/{name}", {"spec": {"conversion": conversion}}, content_type=MERGE)
    return lambda: plane.must("PATCH", f"{DEFINITIONS}/{name}", {"spec": {"conversion": None}}, content_type=MERGE)


def test_repairing_the_crd_frees_the_controller_where_a_restart_does_not(tmp_path):
    with ControlPlane(controllers="resourcequota") as plane, ThreadPoolExecutor() as pool:
        deleted, raised, new = (Space(plane, name) for name in ("deleted", "raised", "new"))
        for space in (deleted, raised):
            space.limit({"pods": "1"})
            space.create(pod("first"))
        plane.stop(MANAGER)
        repair = break_a_conversion(plane, deleted)
        deleted.delete("pods/first")
        raised.patch("resourcequotas/q", {"spec": {"hard": {"pods": "2"}}})
        new.create(quota({"pods": "1"}))
        for name in ("first", "second"):
            new.create(pod(name))
        for space in (deleted, raised):
            space.create(pod("next"), 403)

        told = explained(plane, ["deleted", "raised", "new"], tmp_path / "l.db")
        assert [told[name].findings[-1].cause for name in told] == ["unreleased-delete", "stale-limit", "new-quota"]
        for name in ("deleted", "raised"):
            suspect = deleted.paste(advice_with(told[name], "conversion webhook"))
            assert "conversion webhook" in deleted.shell(f"kubectl get {suspect} -A", check=False)
        live = Ledger.live(kubeconfig=plane.kubeconfig, settle="0s")
        assert "is 2, but Kubernetes still enforces 1" in live.explain(namespace="raised")[0].answer
        assert "is not enforced yet" in live.explain(namespace="new")[0].answer

        plane.start_controllers()
        deleted.until(
            lambda: (plane.dir / f"{MANAGER}.out").read_text().count("Starting resource quota controller") == 2
        )
        wait = advice_with(told["new"], "wait quota").split("`")[1]
        waiting = pool.submit(new.shell, f"for _ in 1 2 3; do {wait} && exit; done; false")
        time.sleep(5)
        assert deleted.used() == {"pods": "1"} and not waiting.done()

        repair()
        for space in (deleted, raised):
            space.get_admitted(pod("next"))
        waiting.result()
        new.until(lambda: new.create(pod("third"), None, "?dryRun=All") == 403)
