"""Stand-ins for OpenShift's and Capsule's controllers and admission, on a real API server. They count pods alone.

Each acts on the events that the real one does, and keeps its total in the same way. A tenant's namespaces have the
label `tenant`, whose value is the name of its quota.
"""

import threading
from contextlib import contextmanager

from tests.shared.tenant import ADMISSION, CAPSULE, CONTROLLER, OPENSHIFT, PART, refusal_of, status_of
from tests.support import eventually
from tests.support.objects import manifest, quota
from tests.support.webhooks import answering

USERS = (CONTROLLER, ADMISSION)
PATHS = {
    OPENSHIFT: "/apis/quota.openshift.io/v1/clusterresourcequotas",
    CAPSULE: "/apis/capsule.clastix.io/v1beta2/globalresourcequotas",
}
_GENERATED_BY = "projectcapsule.dev/global-resource-quota"


def define(plane, api_version, kind, scope="Cluster"):
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    served |= {"subresources": {"status": {}}} if scope == "Cluster" else {}
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [served]}
    definition = manifest("CustomResourceDefinition", f"{plural}.{group}", spec, "apiextensions.k8s.io/v1")
    plane.must("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    eventually(lambda: plane.call("GET", f"/apis/{api_version}/{plural}")[0] == 200)


def total_of(obj):
    return int(((obj.get("status", {}).get("total") or {}).get("used") or {}).get("pods", 0))


def shares_of(obj):
    status = obj.get("status", {})
    if "namespaceUsage" in status:
        return {name: int(share["used"]["pods"]) for name, share in status["namespaceUsage"].items()}
    return {one["namespace"]: int(one["status"]["used"]["pods"]) for one in status.get("namespaces") or ()}


class Controllers:
    """The faults are sets of quotas' names: the `stalled` get no attention, and the `deaf` miss namespaces' events.

    Those that are `racing` have two requests checked against the same total.
    """

    def __init__(self, plane):
        self.plane, self.stalled, self.deaf, self.racing = plane, set(), set(), {}
        self._seen, self._pods, self._lock, self._stop = {}, {}, threading.Lock(), threading.Event()

    @contextmanager
    def running(self):
        self.plane.kubectl(
            "create",
            "clusterrolebinding",
            "quotas",
            "--clusterrole=cluster-admin",
            *(f"--user={u}" for u in USERS),
            check=True,
        )
        define(self.plane, "quota.openshift.io/v1", "ClusterResourceQuota")
        define(self.plane, "capsule.clastix.io/v1beta2", "GlobalResourceQuota")
        (thread := threading.Thread(target=self._run)).start()
        try:
            with answering(self.plane, "Validating", "quotas.test.example", {}, self._admit):
                yield self
        finally:
            self._stop.set()
            thread.join()

    def quota(self, name):
        kind = name.partition("-")[0]
        return self.plane.must("GET", f"{PATHS[kind]}/{name}")

    def write_status(self, obj, shares, total, user=CONTROLLER):
        """Returns whether nothing came between."""
        name = obj["metadata"]["name"]
        kind, amounts = name.partition("-")[0], {one: {"pods": str(used)} for one, used in shares.items()}
        status = status_of(kind, obj["spec"]["quota"]["hard"], amounts, {"pods": str(total)})
        path = f"{PATHS[kind]}/{name}/status"
        return status == obj.get("status") or self.plane.call("PUT", path, obj | {"status": status}, user)[0] == 200

    def _run(self):
        connection = self.plane.connect()
        while not self._stop.wait(0.25):
            paths = (*PATHS.values(), "/api/v1/namespaces", "/api/v1/pods", "/api/v1/resourcequotas")
            openshift, capsule, namespaces, pods, quotas = (
                self.plane.must("GET", p, conn=connection)["items"] for p in paths
            )
            for obj, reconcile, inside in [
                *((o, self._openshift, pods) for o in openshift),
                *((o, self._capsule, quotas) for o in capsule),
            ]:
                name = obj["metadata"]["name"]
                members = [n["metadata"]["name"] for n in namespaces if n["metadata"]["labels"].get("tenant") == name]
                if name not in self.stalled:
                    reconcile(obj, members, inside)

    def _is_woken(self, obj, members, *others):
        name = obj["metadata"]["name"]
        old, self._seen[name] = self._seen.get(name, (None, None)), (members, others)
        return others != old[1] or (members != old[0] and name not in self.deaf)

    def _openshift(self, obj, members, pods):
        """A share is counted when it is missing or a pod has gone, and the total only ever moves by the difference."""
        name, shares, total = obj["metadata"]["name"], shares_of(obj), total_of(obj)
        held = {one: {pod["metadata"]["uid"] for pod in pods if pod["metadata"]["namespace"] == one} for one in members}
        emptier = {one for one in members if self._pods.get((name, one), set()) - held[one]}
        if not (self._is_woken(obj, members, obj["metadata"]["resourceVersion"]) or emptier):
            self._pods |= {(name, one): uids for one, uids in held.items()}
            return
        for one in shares.keys() - set(members):
            total -= shares.pop(one)
        for one in emptier | (set(members) - shares.keys()):
            total, shares[one] = total - shares.get(one, 0) + len(held[one]), len(held[one])
        if self.write_status(obj, shares, total):
            self._pods |= {(name, one): uids for one, uids in held.items()}

    def _capsule(self, obj, members, quotas):
        """It adds up its generated quotas afresh, and gives each its own use plus what is left."""
        name, hard = obj["metadata"]["name"], int(obj["spec"]["quota"]["hard"]["pods"])
        parts = {
            q["metadata"]["namespace"]: q for q in quotas if q["metadata"].get("labels", {}).get(_GENERATED_BY) == name
        }
        used = {one: int(part.get("status", {}).get("used", {}).get("pods", 0)) for one, part in parts.items()}
        if not self._is_woken(obj, members, obj["metadata"]["generation"], obj["metadata"].get("annotations"), used):
            return
        shares = {one: used.get(one, 0) for one in members}
        for one in parts.keys() - shares.keys():
            self.plane.call("DELETE", f"/api/v1/namespaces/{one}/resourcequotas/{PART}", user=CONTROLLER)
        for one, own in shares.items():
            part, path = (
                quota({"pods": str(own + max(hard - sum(shares.values()), 0))}, PART),
                f"/api/v1/namespaces/{one}/resourcequotas",
            )
            part["metadata"]["labels"] = {_GENERATED_BY: name}
            if one not in parts:
                self.plane.call("POST", path, part, CONTROLLER)
            elif parts[one]["spec"] != part["spec"]:
                self.plane.call("PATCH", f"{path}/{PART}", part, CONTROLLER)
        if not self.write_status(obj, shares, sum(shares.values())):
            del self._seen[name]

    def _admit(self, request):
        place = request["namespace"]
        if not (name := self.plane.must("GET", f"/api/v1/namespaces/{place}")["metadata"]["labels"].get("tenant")):
            return {"allowed": True}
        kind, obj = name.partition("-")[0], self.quota(name)
        used, hard = total_of(obj), int(obj["spec"]["quota"]["hard"]["pods"])
        if used >= hard:
            message = refusal_of(kind, name, used, hard).rpartition("denied the request: ")[2]
            return {"allowed": False, "status": {"code": 403, "message": message}}
        if name in self.racing:
            self.racing[name].wait()
        while kind == OPENSHIFT and not request["dryRun"]:
            shares = shares_of(obj := self.quota(name))
            if self.write_status(obj, shares | {place: shares.get(place, 0) + 1}, total_of(obj) + 1, ADMISSION):
                break
        return {"allowed": True}
