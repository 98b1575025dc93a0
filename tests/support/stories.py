"""A tiny audit log, written as a story. Times are seconds from its start."""

import copy
import json
from unittest.mock import patch

from msgspec.structs import replace

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import read_findings
from ledger.books.usage import read_usage
from ledger.journal.batches import Span
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.observations import WATCHED, observe_object
from ledger.quota.rules import BUILT_IN
from ledger.recording import projector, rebuilding
from ledger.recording.recorder import Recorder
from ledger.sources.audit import decode_event, observe_event
from ledger.sources.listings import observe_objects
from ledger.store.store import Store
from tests.support.simulation import CONTROLLER, SECOND, START, stamp


def moment(seconds):
    return START + round(seconds * SECOND)


def pod(cpu="1", **spec):
    return {"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": cpu}}}], **spec}, "status": {}}


def deleting(obj, ends, grace):
    return changed(obj, "metadata", deletionTimestamp=stamp(moment(ends)), deletionGracePeriodSeconds=grace)


def changed(obj, part, **fields):
    return obj | {part: obj.get(part, {}) | fields}


def _rebuilt(database, read):
    with database.writing() as connection:
        (cluster,) = find_clusters(connection)
        rebuilding.rebuild(Store(connection, cluster), BUILT_IN[cluster.rules])
        return read(ClusterBooks.through(connection, cluster))


class Story:
    """One namespace, `ns`, with one quota, `q`. The log runs from `since` to `until`."""

    def __init__(self, hard, since=0, **spec):
        self.since, self.seen, self.listings, self.version = since, [], [], 0
        self.watches, self.until = [], 100
        self.namespace = self.create(0, "namespaces", "ns", {"spec": {"finalizers": ["kubernetes"]}})
        self.quota = self.create(0.1, "resourcequotas", "q", {"spec": {"hard": dict.fromkeys(hard, "4"), **spec}})

    def stored(self, obj):
        self.version += 1
        return changed(copy.deepcopy(obj), "metadata", resourceVersion=str(self.version))

    def make(self, at, name, obj):
        identity = {"name": name, "namespace": "ns", "uid": f"uid-{self.version}"}
        return self.stored(changed(obj, "metadata", creationTimestamp=stamp(moment(at), whole=True), **identity))

    def create(self, at, resource, name, obj, **more):
        obj = self.make(at, name, obj)
        self.request(at, "create", resource, name, 201, responseObject=obj, **more)
        return obj

    def write(self, at, verb, resource, obj, **more):
        obj = self.stored(obj)
        self.request(at, verb, resource, obj["metadata"]["name"], responseObject=obj, **more)
        return obj

    def report(self, at, used, user=CONTROLLER, agent=""):
        status = {"hard": self.quota["spec"]["hard"], "used": used}
        self.quota = self.write(
            at, "update", "resourcequotas/status", self.quota | {"status": status}, user=user, agent=agent
        )

    def request(self, at, verb, resource, name, code=200, *, user="alice", agent="", took=0.01, result=None, **more):
        resource, _, subresource = resource.partition("/")
        plural, _, group = resource.partition(".")
        namespace = "" if plural == "customresourcedefinitions" else "ns"
        event = {
            "auditID": f"request-{len(self.seen)}",
            "stage": "ResponseComplete",
            "verb": verb,
            "user": {"username": user},
            "userAgent": agent,
            "objectRef": dict(resource=plural, apiGroup=group, namespace=namespace, name=name, subresource=subresource),  # noqa: C408
            "responseStatus": {"code": code, **(result or {})},
            "requestReceivedTimestamp": stamp(moment(at - took)),
            "stageTimestamp": stamp(moment(at)),
        }
        self.seen.append(observe_event(decode_event(json.dumps(event | more))))

    def watched(self, at, operation, resource, obj):
        self.seen.append(observe_object(WATCHED, moment(at), resource, obj, operation=operation, outcome="admitted"))

    def watch_from(self, at, resource, *objects):
        """A watch lists, and then vouches to the end."""
        self.snapshot(at, resource, *objects)
        self.watches.append(Span(moment(at), moment(self.until), ("resourcequotas", resource)))

    def snapshot(self, at, resource, *objects, with_quota=True):
        pairs = [*[("resourcequotas", self.quota)] * with_quota, *((resource, obj) for obj in objects)]
        self.listings.append((moment(at), observe_objects(moment(at), pairs, resources=[resource])))

    def used(self, name, *times):
        """The count at each time, with a question mark where it is incomplete."""

        def read(books):
            rows = ([f for f in read_usage(books, at=moment(at)) if f.resource == name] for at in times)
            return [f"{row[0].used}{'' if row[0].complete else '?'}" if row else None for row in rows]

        return self._answer(read)

    def findings(self):
        """The cause has a question mark where the finding is unconfirmed."""

        def seconds(at):
            return None if at is None else (at - START) / SECOND

        return self._answer(
            lambda books: [
                (f.kind, f.cause + "?" * (not f.confirmed), seconds(f.since), seconds(f.until))
                for f in read_findings(books)
            ]
        )

    def _answer(self, read):
        """Every story must come out the same recorded at once, entry by entry, backwards, and replayed in pages."""
        seen = sorted((one for one in self.seen if one.at >= moment(self.since)), key=lambda one: one.at)
        answers = []
        for chunks in ([seen], [[one] for one in seen], [[one] for one in reversed(seen)]):
            with Database.in_memory() as database:
                recorder = Recorder(database, "c")
                with recorder.batch("log", "story") as batch:
                    for chunk in chunks:
                        until = max([moment(self.since), *(one.at for one in chunk)])
                        batch.record([replace(one) for one in chunk], [Span(moment(self.since), until)])
                    batch.record([], [Span(moment(self.since), moment(self.until))])
                for at, listed in self.listings:
                    with recorder.batch("snapshot", "story") as batch:
                        batch.record([replace(one) for one in listed], [Span(at, at)])
                for span in self.watches:
                    with recorder.batch("watch", "story") as batch:
                        batch.record([], [span])
                with database.reading() as connection:
                    answers.append(read(ClusterBooks.through(connection, *find_clusters(connection))))
                if chunks == [seen]:
                    with patch.object(projector, "PAGE", 1), patch.object(rebuilding, "PAGE", 1):
                        answers.append(_rebuilt(database, read))
        assert all(answer == answers[0] for answer in answers), answers
        return answers[0]
