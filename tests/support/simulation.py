"""A seeded history of a small cluster: its audit events, its watch events, and a plain recount at any moment.

The model shares no code with the product. It holds each live object, and sums them when asked.
"""

import copy
import json
import random
from bisect import bisect_right
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
START = 1_800_000_000 * SECOND
NAMESPACES = ("red", "blue")
QUOTAS = {
    "all": {
        "hard": {"pods": "1k", "count/pods": "1k", "requests.cpu": "1k", "services.nodeports": "1k", "secrets": "1k"}
    },
    "jobs": {"hard": {"pods": "1k", "requests.cpu": "1k"}, "scopes": ["Terminating"]},
}
KINDS = {"pods": "Pod", "services": "Service", "secrets": "Secret", "resourcequotas": "ResourceQuota"}
CONTROLLER = "system:serviceaccount:kube-system:resourcequota-controller"


def stamp(at, *, whole=False):
    moment = datetime.fromtimestamp(at // SECOND, UTC) + timedelta(microseconds=0 if whole else at % SECOND)
    return moment.isoformat().replace("+00:00", "Z")


def recount(objects, namespace, quota, at, *, twice=False):
    """In milli-units. Kubernetes itself counts a pod's grace period `twice`."""
    used = dict.fromkeys(QUOTAS[quota]["hard"], 0)
    for (where, resource, _), obj in objects.items():
        spec, costs = obj.get("spec", {}), {}
        if where != namespace or ("scopes" in QUOTAS[quota] and "activeDeadlineSeconds" not in spec):
            continue
        if resource == "pods":
            costs["count/pods"] = 1000
            ends = obj["metadata"].get("deletionTimestamp")
            extra = twice * obj["metadata"].get("deletionGracePeriodSeconds", 0) * SECOND
            if obj["status"]["phase"] != "Succeeded" and not (ends and ends <= stamp(at - extra, whole=True)):
                costs |= {"pods": 1000, "requests.cpu": int(spec["containers"][0]["resources"]["requests"]["cpu"][:-1])}
        elif resource == "services":
            costs["services.nodeports"] = 1000 * len(spec["ports"])
        elif resource == "secrets":
            costs["secrets"] = 1000
        for name in used.keys() & costs.keys():
            used[name] += costs[name]
    return used


class NamespaceHistory:
    """Kubernetes counts rightly here, but for the failed writes in `incidents`, each left standing for 15 s."""

    def __init__(self, seed, steps=120, *, managed=False):
        self.random, self.managed = random.Random(seed), managed
        self.now, self.version = START, 100
        self.objects, self.events, self.changes, self.states, self.incidents = {}, [], [], [], []
        for namespace in NAMESPACES:
            self._open(namespace)
        actions = [self._create_pod] * 5 + [self._change_pod] * 9 + [self._other] * 3 + [self._rare]
        for _ in range(steps):
            self._wait(self.random.randrange(20_000, 1_500_000))
            self.random.choice(actions)(self.random.choice(NAMESPACES))
            self._recount_all()
        self._wait(SECOND)
        self._request("get", "", "nodes", "", 200)

    def objects_at(self, at):
        index = bisect_right(self.states, at, key=lambda state: state[0])
        return self.states[index - 1][1] if index else {}

    def usage_at(self, at):
        objects = self.objects_at(at)
        quotas = [(namespace, name) for namespace, resource, name in objects if resource == "resourcequotas"]
        return {(*quota, name): used for quota in quotas for name, used in recount(objects, *quota, at).items()}

    def _wait(self, length):
        end = self.now + length
        while (tick := self.now - self.now % SECOND + SECOND) < end:
            self.now = tick
            self._recount_all()
        self.now = max(self.now, end)

    def _request(
        self, verb, namespace, resource, name, code, *, sub="", user="alice", sent=None, answer=None, since=None
    ):
        self.now += self.random.randrange(200, 2000)
        status = {"code": code}
        if answer is None and verb == "delete" and code == 200:
            status["details"] = {"uid": self.objects[namespace, resource, name]["metadata"]["uid"]}
        event = {
            "kind": "Event",
            "auditID": f"request-{len(self.events)}",
            "stage": "ResponseComplete",
            "verb": verb,
            "user": {"username": user},
            "objectRef": {"resource": resource, "namespace": namespace, "name": name, "subresource": sub},
            "responseStatus": status,
            "requestReceivedTimestamp": stamp(since or self.now - 100),
            "stageTimestamp": stamp(self.now),
        }
        if resource != "secrets":
            event |= {key: body for key, body in (("requestObject", sent), ("responseObject", answer)) if body}
        self.events.append((self.now, json.dumps(event).encode()))

    def _store(self, key, obj, *, removed=False):
        """Called just after the request that did it."""
        operation = "delete" if removed else "update" if key in self.objects else "create"
        self.objects = {other: held for other, held in self.objects.items() if other != key}
        self.objects |= {} if removed else {key: obj}
        self.changes.append((self.now, key[1], operation, obj))
        self.states.append((self.now, self.objects))

    def _next(self, obj):
        self.version += 1
        obj = copy.deepcopy(obj)
        obj["metadata"]["resourceVersion"] = str(self.version)
        return obj

    def _create(self, namespace, resource, name, body, *, fails=False):
        if self.now % SECOND > SECOND - 20_000:
            self._wait(25_000)
        since, key = self.now + 1, (namespace, resource, name)
        identity = {"name": name, "namespace": namespace, "uid": f"uid-{self.version}", "generation": 1}
        metadata = body.get("metadata", {}) | identity | {"creationTimestamp": stamp(self.now, whole=True)}
        obj = body | {"kind": KINDS.get(resource, "Namespace"), "metadata": metadata}
        self._admit(self.objects | {(namespace, resource, "new"): obj}, namespace)
        if fails:
            self._request("create", *key, 409, sent=obj, since=since)
            return
        obj = self._next(obj)
        self._request("create", *key, 201, sent=body, answer=obj, since=since)
        self._store(key, obj)

    def _admit(self, objects, namespace):
        for quota in QUOTAS:
            if (namespace, "resourcequotas", quota) in self.objects:
                before, after = (recount(held, namespace, quota, self.now) for held in (self.objects, objects))
                self._report(
                    namespace, quota, {name: max(before[name], after[name]) for name in after}, "system:apiserver"
                )

    def _report(self, namespace, quota, used, user):
        key = (namespace, "resourcequotas", quota)
        status = {"hard": QUOTAS[quota]["hard"], "used": {name: f"{amount}m" for name, amount in used.items()}}
        if self.objects[key].get("status") != status:
            obj = self._next(self.objects[key]) | {"status": status}
            self._request("update", *key, 200, sub="status", user=user, answer=obj)
            self._store(key, obj)

    def _recount_all(self):
        if not self.incidents or self.now > self.incidents[-1][0] + 15 * SECOND:
            for namespace, resource, quota in list(self.objects):
                if resource == "resourcequotas":
                    self._report(namespace, quota, recount(self.objects, namespace, quota, self.now), CONTROLLER)

    def _open(self, namespace):
        self._create(namespace, "namespaces", namespace, {"spec": {"finalizers": ["kubernetes"]}})
        for name, spec in QUOTAS.items():
            self._create(namespace, "resourcequotas", name, {"spec": spec})
        self._recount_all()

    def _pod(self):
        container = {"name": "c", "resources": {"requests": {"cpu": f"{self.random.randrange(1, 40) * 50}m"}}}
        spec = {"containers": [container], "terminationGracePeriodSeconds": self.random.choice([2, 5, 600])}
        metadata = {"labels": {"app": self.random.choice("ab")}}
        metadata |= {"finalizers": ["example.com/hold"]} if self.random.random() < 0.2 else {}
        return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}

    def _create_pod(self, namespace):
        if (namespace, "pods", name := f"pod-{self.random.randrange(12)}") not in self.objects:
            self._create(namespace, "pods", name, self._pod())

    def _live(self, namespace, resource):
        return sorted(key for key in self.objects if key[:2] == (namespace, resource))

    def _change_pod(self, namespace):
        if pods := self._live(namespace, "pods"):
            actions = ["bind", "bind", "resize", "deadline", "finish", "evict", "delete", "force", "release"]
            self._write_pod(self.random.choice(pods), self.random.choice(actions))

    def _write_pod(self, key, action, containers=None):
        pod, since = self._next(self.objects[key]), self.now + 1
        spec, metadata = pod["spec"], pod["metadata"]
        if action == "bind" and "nodeName" not in spec and "deletionTimestamp" not in metadata:
            spec["nodeName"] = "node-1"
            self._request("create", *key, 201, sub="binding", sent={"metadata": {}, "target": {"name": "node-1"}})
        elif action in ("resize", "deadline") and (action == "resize" or "activeDeadlineSeconds" not in spec):
            patch = (
                {"containers": containers or self._pod()["spec"]["containers"]}
                if action == "resize"
                else {"activeDeadlineSeconds": 9}
            )
            spec |= patch
            metadata["generation"] += 1
            self._admit(self.objects | {key: pod}, key[0])
            pod = self._next(pod)
            self._request(
                "patch", *key, 200, sub="resize" * (action == "resize"), sent={"spec": patch}, answer=pod, since=since
            )
        elif action == "finish":
            pod["status"]["phase"] = "Succeeded"
            sent, answer = {"status": {"phase": "Succeeded"}}, None if self.managed else pod
            self._request("patch", *key, 200, sub="status", user="system:node:node-1", sent=sent, answer=answer)
        elif action == "release" and metadata.pop("finalizers", None):
            self._request("patch", *key, 200, sent={"metadata": {"finalizers": None}}, answer=pod)
        elif action in ("evict", "delete", "force"):
            self._avoid_a_new_second()
            self._delete_pod(pod, 0 if action == "force" else None)
            if action == "evict":
                self._request("create", *key, 201, sub="eviction", sent={"metadata": {}})
            else:
                self._request(
                    "delete", *key, 200, sent={"gracePeriodSeconds": 0} if action == "force" else None, answer=pod
                )
        else:
            return
        self._store_pod(key, pod)

    def _avoid_a_new_second(self):
        if self.now % SECOND > SECOND - 5000:
            self._wait(6000)

    def _delete_pod(self, pod, asked):
        metadata, spec = pod["metadata"], pod["spec"]
        if "deletionTimestamp" not in metadata:
            running = "nodeName" in spec and pod["status"]["phase"] != "Succeeded"
            grace = spec["terminationGracePeriodSeconds"] if running and asked is None else 0
            metadata["generation"] += 1
        elif asked is not None and metadata["deletionGracePeriodSeconds"]:
            grace = 0
        else:
            return
        metadata |= {
            "deletionTimestamp": stamp(self.now + grace * SECOND, whole=True),
            "deletionGracePeriodSeconds": grace,
        }

    def _store_pod(self, key, pod):
        metadata = pod["metadata"]
        self._store(
            key, pod, removed=metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers")
        )

    def _other(self, namespace):
        resource = self.random.choice(["services", "secrets"])
        key = (namespace, resource, f"x-{self.random.randrange(4)}")
        spec = {"type": "NodePort", "ports": [{"port": port} for port in range(self.random.randrange(1, 4))]}
        if key not in self.objects:
            self._create(*key, {"spec": spec} if resource == "services" else {})
        elif resource == "services" and self.random.random() < 0.5:
            self._update_service(key, spec)
        else:
            self._request("delete", *key, 200)
            self._store(key, self._next(self.objects[key]), removed=True)

    def _update_service(self, key, spec):
        service, since = self.objects[key] | {"spec": spec}, self.now + 1
        self._admit(self.objects | {key: service}, key[0])
        self._request("update", *key, 200, answer=(service := self._next(service)), since=since)
        self._store(key, service)

    def _rare(self, namespace):
        if self.random.random() < 0.4 and not any(
            self._in_grace(key) for n in NAMESPACES for key in self._live(n, "pods")
        ):
            self._create(namespace, "pods", "twice", self._pod(), fails=True)
            self.incidents.append((self.now, namespace))
            self._wait(16 * SECOND)
            return
        self._delete_collection(namespace)

    def _delete_collection(self, namespace):
        self._avoid_a_new_second()
        victims = [
            key for key in self._live(namespace, "pods") if self.objects[key]["metadata"]["labels"]["app"] == "a"
        ]
        answer = None if self.managed else {"kind": "PodList", "items": [self.objects[key] for key in victims]}
        self._request("deletecollection", namespace, "pods", "", 200, answer=answer)
        event = json.loads(self.events[-1][1]) | {"requestURI": "/pods?labelSelector=app%3Da"}
        self.events[-1] = (self.now, json.dumps(event).encode())
        for key in victims:
            pod = self._next(self.objects[key])
            self._delete_pod(pod, None)
            self._store_pod(key, pod)

    def _in_grace(self, key):
        ends = self.objects[key]["metadata"].get("deletionTimestamp", "")
        return stamp(self.now - SECOND, whole=True) <= ends <= stamp(self.now + 20 * SECOND, whole=True)
