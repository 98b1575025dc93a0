"""A small cluster's log over many days, and a large one's noise. A shorter log is the beginning of a longer one."""

import heapq
import json
import random
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

from ledger.times import DAY, MINUTE, SECOND, format_time, parse_time

START = parse_time("2023-01-01")
NAMESPACES = ("ci", "cron", "web")
_CONTROLLER = "system:serviceaccount:kube-system:resourcequota-controller"
_CPU_LIMIT = 9000

Line = tuple[int, str]


def event(at: int, user: str, verb: str, place: str, code: int = 200, body: Any = None, **more: Any) -> Line:
    """`place` is `NAMESPACE/RESOURCE/NAME`, and may go on with a subresource."""
    target = dict(zip(("namespace", "resource", "name", "subresource"), place.split("/"), strict=False))
    fields = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "RequestResponse" if body else "Metadata",
        "auditID": f"{at:036}",
        "stage": "ResponseComplete",
        "requestURI": f"/api/v1/namespaces/{place}",
        "verb": verb,
        "user": {"username": user, "groups": ["system:authenticated"]},
        "sourceIPs": ["10.0.0.1"],
        "userAgent": "benchmark/1",
        "objectRef": {key: value for key, value in target.items() if value}
        | {"apiVersion": "v1"}
        | more.pop("ref", {}),
        "responseStatus": {"metadata": {}, "code": code} | more.pop("status", {}),
        **({"responseObject": body} if body else {}),
        **more,
        "requestReceivedTimestamp": format_time(at - (3000 if verb == "create" else 500)),
        "stageTimestamp": format_time(at),
        "annotations": {"authorization.k8s.io/decision": "allow", "authorization.k8s.io/reason": ""},
    }
    return at, json.dumps(fields, separators=(",", ":")) + "\n"


def read(at: int) -> Line:
    return event(at, "system:kube-scheduler", "get", "kube-system/configmaps/settings")


class Cluster:
    """Pods come and go, some are refused, and a few creates fail after admission. `used` is the right count of cpu.

    A `rate` of 1 makes about 3,100 entries a day. `fat` pods have as many settings as real ones.
    """

    def __init__(self, rate: int = 1, *, fat: bool = False) -> None:
        self._rate, self._fat, self._draw, self._versions = rate, fat, random.Random(1), count(1)
        self._limit, self.used = _CPU_LIMIT * rate, Counter[str]()

    def log(self, until: int) -> Iterator[Line]:
        return heapq.merge(self._writes(until), map(read, range(START, until, MINUTE)))

    def _writes(self, until: int) -> Iterator[Line]:
        at, ending = START, list[tuple[int, str, str, int]]()
        for name in NAMESPACES:
            yield event(
                at := at + SECOND,
                "admin",
                "create",
                f"/namespaces/{name}",
                201,
                self._object("Namespace", "", name, at),
            )
            yield event(
                at := at + SECOND, "admin", "create", f"{name}/resourcequotas/compute", 201, self._quota(name, at)
            )
            yield self._status(at := at + SECOND, name, _CONTROLLER)
        for number in count():
            arrives = at + SECOND // 10 + int(self._draw.expovariate(620 * self._rate / DAY))
            while ending and ending[0][0] < min(arrives, until - SECOND):
                due, namespace, name, cpu = heapq.heappop(ending)
                at = max(due, at + SECOND // 50)
                yield from self._end(at, namespace, name, cpu)
            if (at := max(arrives, at + SECOND // 50)) >= until - MINUTE:
                return
            namespace, cpu = self._draw.choice(NAMESPACES), self._draw.randrange(100, 2500)
            admitted = self.used[namespace] + cpu <= self._limit and number % 200 > 0
            lines = list(self._start(at, namespace, f"pod-{number}", cpu, admitted))
            yield from lines
            at = lines[-1][0]
            if admitted:
                heapq.heappush(
                    ending, (at + self._draw.randrange(2 * MINUTE, 50 * MINUTE), namespace, f"pod-{number}", cpu)
                )

    def _start(self, at: int, namespace: str, name: str, cpu: int, admitted: bool) -> Iterator[Line]:
        place, asked = f"{namespace}/pods/{name}", self._pod(namespace, name, cpu, at, "Pending")
        if self.used[namespace] + cpu > self._limit:
            figures = f"requested: requests.cpu={cpu}m, used: requests.cpu={self.used[namespace]}m"
            message = (
                f'pods "{name}" is forbidden: exceeded quota: compute, {figures}, limited: requests.cpu={self._limit}m'
            )
            yield event(at, "runner", "create", place, 403, status={"message": message}, requestObject=asked)
            return
        self.used[namespace] += cpu
        yield self._status(at, namespace, "system:apiserver")
        if admitted:
            yield event(at + 1000, "runner", "create", place, 201, asked, requestObject=asked)
            yield event(
                at + 5000, "system:node:a", "patch", f"{place}/status", 200, self._pod(namespace, name, cpu, at)
            )
        else:
            self.used[namespace] -= cpu
            yield event(at + 1000, "runner", "create", place, 409, requestObject=asked)
            yield self._status(at + 30 * SECOND, namespace, _CONTROLLER)

    def _end(self, at: int, namespace: str, name: str, cpu: int) -> Iterator[Line]:
        pod = self._pod(namespace, name, cpu, at)
        del pod["metadata"]["creationTimestamp"]
        pod["metadata"] |= {"deletionTimestamp": _second(at), "deletionGracePeriodSeconds": 0}
        self.used[namespace] -= cpu
        yield event(at, "runner", "delete", f"{namespace}/pods/{name}", 200, pod)
        yield self._status(at + 2000, namespace, _CONTROLLER)

    def _status(self, at: int, namespace: str, user: str) -> Line:
        quota = self._quota(namespace, START)
        quota["status"] = quota["spec"] | {"used": {"requests.cpu": f"{self.used[namespace]}m"}}
        return event(at, user, "update", f"{namespace}/resourcequotas/compute/status", 200, quota)

    def _quota(self, namespace: str, at: int) -> dict[str, Any]:
        return self._object("ResourceQuota", namespace, "compute", at) | {
            "spec": {"hard": {"requests.cpu": f"{self._limit}m"}}
        }

    def _pod(self, namespace: str, name: str, cpu: int, at: int, phase: str = "Running") -> dict[str, Any]:
        settings = [{"name": f"SETTING_{number}", "value": f"value-{number}" * 8} for number in range(100 * self._fat)]
        container = {"name": "main", "image": "app:1", "env": settings, "resources": {"requests": {"cpu": f"{cpu}m"}}}
        pod = self._object("Pod", namespace, name, at) | {
            "spec": {"containers": [container]},
            "status": {"phase": phase},
        }
        pod["metadata"]["labels"] = {"run": name}
        return pod

    def _object(self, kind: str, namespace: str, name: str, at: int) -> dict[str, Any]:
        metadata = {"name": name, "uid": f"{namespace}-{name}", "resourceVersion": str(next(self._versions))}
        metadata |= {"creationTimestamp": _second(at)} | ({"namespace": namespace} if namespace else {})
        return {"kind": kind, "apiVersion": "v1", "metadata": metadata}


def noise(until: int) -> Iterator[Line]:
    """A hundred nodes, at 35 requests a second: mostly reads and lease renewals."""
    draw, images = random.Random(2), [{"names": [f"image-{n}@sha256:{n:064}"], "sizeBytes": n} for n in range(50)]
    for at in range(START + 7, until, SECOND // 35):
        node, roll = f"node-{draw.randrange(100)}", draw.randrange(100)
        user = f"system:node:{node}"
        if roll < 55:
            yield event(at, user, "get", f"kube-system/secrets/secret-{roll}")
        elif roll < 85:
            yield event(at, user, "update", f"kube-node-lease/leases/{node}", ref={"apiGroup": "coordination.k8s.io"})
        elif roll < 92:
            yield event(at, user, "create", "/tokenreviews/", 201, ref={"apiGroup": "authentication.k8s.io"})
        elif roll < 97:
            yield event(at, user, "create", f"kube-system/events/event-{at}", 201)
        elif roll < 99:
            status = {"kind": "Node", "apiVersion": "v1", "metadata": {"name": node}, "status": {"images": images}}
            yield event(at, user, "patch", f"/nodes/{node}/status", 200, status)
        else:
            yield event(at, "autoscaler", "update", "kube-system/configmaps/autoscaler-status")


def _second(at: int) -> str:
    return format_time(at)[:19] + "Z"
