"""A tiny cluster with the shared quota `red`, which writes its own audit log. Times are seconds from its start."""

import copy
import json
from unittest.mock import patch

from msgspec.structs import replace

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import read_findings
from ledger.books.usage import read_shared_usage
from ledger.journal.batches import Span
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.proof.recount import recount
from ledger.quota.objects import resource_of
from ledger.recording.recorder import Recorder
from ledger.recording.shared import rebuilding
from ledger.sources.audit import decode_event, observe_event
from ledger.sources.listings import observe_objects
from tests.support.objects import cluster_quota, global_quota, manifest, pod, quota, within
from tests.support.recordings import succeed
from tests.support.simulation import SECOND, START, stamp
from tests.support.stories import changed, moment

OPENSHIFT, CAPSULE = "openshift", "capsule"
RED = {"matchLabels": {"tenant": "red"}}
CONTROLLER, ADMISSION = "system:serviceaccount:infra:quota-controller", "system:apiserver"
PART = "capsule-global-quota-0a1b"


def shared_quota(kind, hard, name="red", **spec):
    return (cluster_quota if kind == OPENSHIFT else global_quota)(hard, RED, name=name, **spec)


def status_of(kind, hard, shares, total):
    """`shares` and `total` are amounts by name."""
    status = {"total": {"hard": hard, "used": total}}
    if kind == OPENSHIFT:
        listed = [{"namespace": name, "status": {"hard": hard, "used": used}} for name, used in shares.items()]
        return status | {"namespaces": listed}
    return status | {"namespaces": sorted(shares), "namespaceUsage": {n: {"used": used} for n, used in shares.items()}}


def refusal_of(kind, name, used, hard, resource="pods", requested=1):
    if kind == OPENSHIFT:
        amounts = f"requested: {resource}={requested}, used: {resource}={used}, limited: {resource}={hard}"
        return f'pods "web" is forbidden: exceeded quota: {name}, {amounts}'
    after = used + requested
    amounts = f"requested={requested}, current={used}, projected={after}, hard={hard}, exceededBy={after - hard}"
    denied = 'admission webhook "capsule.test" denied the request'
    return f'{denied}: resource exceeds GlobalResourceQuota "{name}": {resource} ({amounts})'


def time_of(seconds):
    return stamp(moment(seconds))


class Tenant:
    """Namespaces `a` and `b` are members, and `c` is none. The quota limits one resource. The log runs to `until`."""

    def __init__(self, kind=OPENSHIFT, limit=4, resource="pods", until=100, **spec):
        self.kind, self.resource, self.until = kind, resource, until
        self.events, self.listings, self.live, self.version, self.shares = [], [], {}, 0, {}
        self.put(0, manifest("Namespace", "kube-system"))
        for name, labels in (("a", {"tenant": "red"}), ("b", {"tenant": "red"}), ("c", {})):
            self.put(0.1, manifest("Namespace", name, {"finalizers": ["kubernetes"]}, labels=labels))
        self.quota = self.put(0.2, shared_quota(kind, {resource: str(limit)}, **spec))
        self.report(0.5, a=0, b=0)

    def put(self, at, obj, *, lost=False, **more):
        """A create, or an update of the object of that name."""
        key, self.version = _key(obj), self.version + 1
        old = self.live.get(key)
        identity = {"uid": f"uid-{self.version}", "creationTimestamp": stamp(moment(at), whole=True)}
        identity = {field: old["metadata"][field] for field in identity} if old else identity
        self.live[key] = obj = changed(copy.deepcopy(obj), "metadata", resourceVersion=str(self.version), **identity)
        if not lost:
            self.request(at, "update" if old else "create", obj, 200 if old else 201, **{"responseObject": obj} | more)
        return obj

    def delete(self, at, obj, *, lost=False):
        self.version += 1
        last = changed(self.live.pop(_key(obj)), "metadata", resourceVersion=str(self.version))
        if not lost:
            self.request(at, "delete", last, 200, responseObject=last)

    def request(self, at, verb, obj, code, *, user="alice", subresource="", took=0.01, message=None, **more):
        resource, namespace, name = _key(obj)
        plural, _, group = resource.partition(".")
        target = {"resource": plural, "apiGroup": group, "namespace": namespace, "name": name}
        event = {
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "auditID": f"request-{len(self.events)}",
            "stage": "ResponseComplete",
            "verb": verb,
            "user": {"username": user},
            "objectRef": target | {"subresource": subresource},
            "responseStatus": {"code": code} | ({"message": message} if message else {}),
            "requestReceivedTimestamp": time_of(at - took),
            "stageTimestamp": time_of(at),
        }
        self.events.append(event | {key: value for key, value in more.items() if value is not None})

    def add(self, at, namespace, name, cpu="1", **more):
        return self.put(at, within(namespace, pod(name, {"cpu": cpu})), **more)

    def label(self, at, name, **labels):
        return self.put(at, changed(self.live["namespaces", "", name], "metadata", labels=labels))

    def edit(self, at, hard, **more):
        spec = self.quota["spec"] | {"quota": self.quota["spec"]["quota"] | {"hard": hard}}
        self.quota = self.put(at, self.quota | {"spec": spec}, **more)

    def report(self, at, total=None, user=CONTROLLER, body=True, **shares):
        """The named shares change, and one of None is removed. The total is their sum, unless it is given."""
        self.shares = {name: used for name, used in (self.shares | shares).items() if used is not None}
        total = sum(self.shares.values()) if total is None else total
        amounts = {name: {self.resource: str(used)} for name, used in self.shares.items()}
        status = status_of(self.kind, self.quota["spec"]["quota"]["hard"], amounts, {self.resource: str(total)})
        more = {} if body else {"responseObject": None}
        self.quota = self.put(at, self.quota | {"status": status}, user=user, subresource="status", **more)

    def part(self, at, namespace, hard, used=None, user=CONTROLLER):
        """The ResourceQuota that Capsule generates, and a moment later its status."""
        labels, limits = {"projectcapsule.dev/global-resource-quota": "red"}, {self.resource: str(hard)}
        obj = changed(within(namespace, quota(limits, PART)), "metadata", labels=labels)
        obj = self.put(at, self.live.get(_key(obj), {}) | obj, user=user)
        status = {"hard": limits, "used": {self.resource: str(used or 0)}}
        self.put(at + 0.01, obj | {"status": status}, user="system:kube-controller-manager", subresource="status")

    def refuse(self, at, namespace, used, hard=4, name="red"):
        asked, message = within(namespace, pod("web", {"cpu": "1"})), refusal_of(self.kind, name, used, hard)
        self.request(at, "create", asked, 403, message=message, requestObject=asked)

    def snapshot(self, at):
        pairs = [(resource, obj) for (resource, _, _), obj in self.live.items()]
        self.listings.append((at, observe_objects(moment(at), pairs, resources=["pods"], all_namespaces=True)))

    def log(self, path):
        last = {"auditID": "last", "verb": "get", "stageTimestamp": time_of(self.until)}
        events = sorted([*self.events, self.events[0] | last], key=lambda event: event["stageTimestamp"])
        path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
        return path

    def db(self, folder, url=None):
        succeed(url := url or folder / "ledger.db", "import", self.log(folder / "audit.log"))
        return url

    def findings(self):
        """The cause has a question mark where the finding is unconfirmed."""

        def seconds(at):
            return None if at is None else round((at - START) / SECOND, 2)

        return self._answer(
            lambda books: [
                (f.namespace, f.kind, f.cause + "?" * (not f.confirmed), seconds(f.since), seconds(f.until))
                for f in read_findings(books)
            ]
        )

    def used(self, at):
        """By namespace, with a question mark where a count is incomplete."""

        def read(books):
            return {
                f.namespace: f"{f.used}{'' if f.complete else '?'}" for f in read_shared_usage(books, at=moment(at))
            }

        return self._answer(read, ways=1)

    def _answer(self, read, ways=2):
        """It must come out the same recorded entry by entry, backwards, and replayed in pages."""
        seen = sorted((observe_event(decode_event(json.dumps(event))) for event in self.events), key=lambda one: one.at)
        answers = []
        for chunks in ([[one] for one in seen], [[one] for one in reversed(seen)])[:ways]:
            with Database.in_memory() as database:
                recorder = Recorder(database, "c")
                with recorder.batch("log", "story") as batch:
                    for chunk in chunks:
                        batch.record([replace(one) for one in chunk], [Span(seen[0].at, max(one.at for one in chunk))])
                    batch.record([], [Span(seen[0].at, moment(self.until))])
                for at, listed in self.listings:
                    with recorder.batch("snapshot", "story") as batch:
                        batch.record([replace(one) for one in listed], [Span(moment(at), moment(at))])
                with database.reading() as connection, patch.object(rebuilding, "PAGE", 3):
                    answers.append(read(books := ClusterBooks.through(connection, *find_clusters(connection))))
                    assert list(recount(books.store)) == []
                    assert_stored_as_counted(books)
        assert all(answer == answers[0] for answer in answers), answers
        return answers[0]


def assert_stored_as_counted(books):
    """The totals that the views and the metrics show are those of `usage`."""
    stored = [(f.quota, f.resource, f.used, f.reported, f.complete) for own in books.totals_now().values() for f in own]
    totals = (f for f in read_shared_usage(books) if f.namespace is None)
    counted = [
        (f.quota, f.resource, f.used.to_decimal(), None if f.reported is None else f.reported.to_decimal(), f.complete)
        for f in totals
    ]
    assert sorted(stored) == sorted(counted)


def _key(obj):
    return resource_of(obj["apiVersion"], obj["kind"]), obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
