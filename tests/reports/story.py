"""A tiny cluster that writes its own audit log. Times are seconds from midnight."""

import json
from decimal import Decimal

from ledger.times import SECOND, format_time, parse_time
from tests.support.cli import run_ledger
from tests.support.objects import manifest, pod, quota

MIDNIGHT = parse_time("2026-01-31")
PLURALS = {"Namespace": "namespaces", "Pod": "pods", "ResourceQuota": "resourcequotas", "LimitRange": "limitranges"}
PLURALS |= {"ReplicaSet": "replicasets", "ConfigMap": "configmaps", "Deployment": "deployments"}
PLURALS |= {"Job": "jobs", "CronJob": "cronjobs", "StatefulSet": "statefulsets"}
PLURALS |= {"PersistentVolumeClaim": "persistentvolumeclaims"}
PLURALS |= {"HorizontalPodAutoscaler": "horizontalpodautoscalers"}


def at(second):
    return format_time(MIDNIGHT + int(Decimal(str(second)) * SECOND))


def between(since, until):
    return "--since", at(since), "--until", at(until)


def rows(db, section, *flags, command="report", stdin=None):
    done = run_ledger(command, "--db", db, "--section", section, "-o", "json", *flags, stdin=stdin)
    assert done.exit_code == 0, done
    return json.loads(done.stdout, parse_float=Decimal)


def pick(row, keys):
    return tuple(row[key] for key in keys.split())


def owned_by(kind, name):
    return [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}]


class Story:
    def __init__(self, folder, db=None):
        self.folder, self.db, self.namespace = folder, db or folder / "ledger.db", "shop"
        self.events, self.live, self.version = [], {}, 0

    def open(self, second=0, name="shop", **labels):
        self.namespace = name
        return self.write(second, manifest("Namespace", name, labels=labels))

    def limit(self, second, hard, name="q", by="admin", **spec):
        return self.write(second, quota(hard, name, **spec), by=by)

    def status(self, second, hard, used, name="q"):
        current = self.live["ResourceQuota", self.namespace, name]
        return self.write(second, current | {"status": {"hard": hard, "used": used}}, subresource="status")

    def start(self, second, name, cpu="1", by="deployer", memory=None, **metadata):
        requests = {key: value for key, value in (("cpu", cpu), ("memory", memory)) if value}
        return self.write(second, pod(name, requests) | {"metadata": {"name": name, **metadata}}, by=by)

    def write(self, second, obj, by="deployer", subresource=None):
        key = obj["kind"], self.namespace, obj["metadata"]["name"]
        old, self.version = self.live.get(key), self.version + 1
        born = {"uid": f"uid-{self.version}", "creationTimestamp": at(second)[:19] + "Z"}
        metadata = obj["metadata"] | {name: (old["metadata"] if old else born)[name] for name in born}
        stored = (old or {}) | obj | {"metadata": metadata | {"resourceVersion": str(self.version)}}
        self.live[key] = stored
        return self._log(second, "update" if old else "create", stored, by, 200 if old else 201, subresource)

    def delete(self, second, name, kind="Pod", by="deployer"):
        gone, self.version = self.live.pop((kind, self.namespace, name)), self.version + 1
        gone = gone | {"metadata": gone["metadata"] | {"resourceVersion": str(self.version)}}
        return self._log(second, "delete", gone | ({"spec": {}} if kind == "Namespace" else {}), by, 200)

    def terminate(self, second):
        """Ask for the namespace's deletion. It is gone once `delete` names it."""
        spec, since = {"finalizers": ["kubernetes"]}, at(second)[:19] + "Z"
        self.write(second, manifest("Namespace", self.namespace, spec, deletionTimestamp=since))
        self.events[-1]["verb"] = "delete"
        return self

    def refuse(self, second, name, by="deployer", **metadata):
        asked = pod(name, {"cpu": "9"}) | {"metadata": {"name": name, **metadata}}
        event = self._log(second, "create", asked, by, 403).events[-1]
        reason = "exceeded quota: q, requested: cpu=9, used: cpu=0, limited: cpu=2"
        event["responseStatus"]["message"] = f'pods "{name}" is forbidden: {reason}'
        event["requestObject"] = event.pop("responseObject")
        return self

    def read(self, second):
        """It changes nothing, and shows that the log was running."""
        return self._log(second, "get", manifest("ConfigMap", "tick"), "reader", 200)

    def forget(self):
        """What happened so far is in no log."""
        self.events = []
        return self

    def record(self, until=None, *flags):
        """Import what happened since the last time, with an idle write that makes the log last `until`."""
        if until is not None:
            self.write(until, manifest("ConfigMap", "tick"))
        log = self.folder / f"audit-{self.version}.log"
        log.write_text("".join(json.dumps(event) + "\n" for event in self.events))
        done = run_ledger("import", log, "--db", self.db, *flags)
        assert done.exit_code == 0, done
        return self.forget()

    def rows(self, section, *flags):
        return rows(self.db, section, *flags)

    def row(self, section, *flags):
        (only,) = self.rows(section, *flags)
        return only

    def _log(self, second, verb, obj, by, code, subresource=None):
        resource, group = PLURALS[obj["kind"]], obj["apiVersion"].rpartition("/")[0]
        target = {"resource": resource, "namespace": self.namespace, "name": obj["metadata"]["name"], "apiGroup": group}
        self.events.append({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "RequestResponse", "stage": "ResponseComplete",
            "auditID": f"{self.version}-{len(self.events)}", "verb": verb, "user": {"username": by},
            "requestURI": f"/api/v1/namespaces/{self.namespace}/{resource}",
            "objectRef": target | ({"subresource": subresource} if subresource else {}),
            "responseStatus": {"code": code}, "responseObject": obj,
            "requestReceivedTimestamp": at(second), "stageTimestamp": at(second),
        })  # fmt: skip
        return self
