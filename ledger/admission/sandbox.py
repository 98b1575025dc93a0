"""The cluster `sandbox`: writes that are admitted and recorded with no Kubernetes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from ledger.admission.checker import Outcome, check
from ledger.admission.cluster import ClusterState, ObjectWrite
from ledger.admission.manifests import Manifest
from ledger.admission.namespace import Key, Namespace
from ledger.admission.recorded import read_state
from ledger.admission.verdict import is_resize
from ledger.books.cluster import ClusterBooks
from ledger.errors import LedgerError
from ledger.journal.allow_list import SPEC_AT_TOP, to_text
from ledger.journal.batches import Span, current_user
from ledger.journal.clusters import SANDBOX
from ledger.journal.database import Database
from ledger.journal.observations import WRITE, Observation, observe_object
from ledger.quota.deletion import after_delete
from ledger.quota.objects import DEFINITIONS, NAMESPACES, PODS, WORKLOADS, Object, controller_of, dig
from ledger.quota.rules import Rules
from ledger.recording.recorder import Recorder
from ledger.times import format_time, now

CONTROLLER = "system:sandbox-controller"

_DELETION = ("deletionTimestamp", "deletionGracePeriodSeconds")


class Sandbox:
    """One command's writes, all at one moment."""

    def __init__(self, state: ClusterState, last_version: int) -> None:
        self.state, self.observations = state, list[Observation]()
        self._version, self._user = last_version, current_user()
        self._uids: dict[tuple[str, str, str], str] = {}

    def apply(self, manifest: Manifest, namespace: str | None = None) -> Outcome:
        outcome = check(self.state, manifest, namespace, applying=True)
        self._observe_changes()
        if outcome.refused:
            request, verdict = outcome.refused
            code = 422 if verdict.reason == "invalid" else 403
            change = ObjectWrite(
                outcome.namespace or "", request.resource, request.name, request.old, request.new, False
            )
            refusal = self._observe(change, request.new, {}, "failed" if code == 422 else "denied", code)
            refusal.detail = to_text({"message": verdict.message}) if verdict.reason and code == 403 else ""
        return outcome

    def delete(self, manifest: Manifest, namespace: str | None = None, grace: int | None = None) -> Outcome:
        resource, place = self.state.locate(manifest, namespace)
        named = None if resource == NAMESPACES else place.name or None
        outcome = Outcome(manifest.kind, named, manifest.name, True, "deleted")
        key = (resource, manifest.name)
        if place.get(key) is None:
            outcome.allowed, outcome.action = False, "not found"
            outcome.message = f'{resource} "{manifest.name}" not found'
        elif resource == NAMESPACES:
            for held in sorted(place.holdings, key=key.__eq__):
                self.state.remove(place, held, by_controller=held != key)
        else:
            dependants = place.dependants(key)
            self._delete(place, key, grace, by_controller=False)
            for dependant in dependants:
                self._delete(place, dependant, grace, by_controller=True)
            if resource == DEFINITIONS:
                self._delete_all(manifest.name)
            if metadata := dig(place.get(key), "metadata"):
                lasts = f"It holds its resources until {metadata['deletionTimestamp']}."
                held_back = "It stays until it is applied without its finalizers."
                outcome.hints += [lasts] * bool(metadata["deletionGracePeriodSeconds"])
                outcome.hints += [held_back] * bool(metadata.get("finalizers"))
        self._observe_changes()
        return outcome

    def _delete(self, place: Namespace, key: Key, grace: int | None, *, by_controller: bool) -> None:
        deleted = after_delete(key[0], place.get(key) or {}, self.state.at, {"gracePeriodSeconds": grace})
        self.state.put(place, key, deleted, by_controller=by_controller)

    def _delete_all(self, resource: str) -> None:
        for place in (self.state.wide, *map(self.state.namespace, self.state.known_namespaces())):
            for name in list(place.objects(resource)):
                self.state.remove(place, (resource, name), by_controller=True)

    def _observe_changes(self) -> None:
        for change in self.state.changes:
            key = change[:3]
            self._uids[key] = (change.old and self._uid(key, change.old)) or str(uuid4())
            self._version += 1
            obj = change.new or _as_removed(change.resource, change.old or {}, self.state.at)
            identity = {"uid": self._uids[key], "resourceVersion": str(self._version)}
            self._observe(change, obj, identity, "admitted", 201 if change.old is None else 200)
        self.state.changes.clear()

    def _uid(self, key: tuple[str, str, str], obj: Object | None) -> str | None:
        return self._uids.get(key) or dig(obj, "metadata", "uid")

    def _observe(
        self, change: ObjectWrite, obj: Object, identity: Mapping[str, str], outcome: str, code: int
    ) -> Observation:
        metadata = obj["metadata"] | {"name": change.name, **identity}
        if not identity:
            metadata.pop("uid", None)
        kind, _, name = (controller_of(metadata) or "").partition("/")
        if kind in WORKLOADS and not (owner := metadata["ownerReferences"][0]).get("uid"):
            key = (WORKLOADS[kind], name)
            if uid := self._uid((change.namespace, *key), self.state.namespace(change.namespace).get(key)):
                metadata["ownerReferences"] = [owner | {"uid": uid}]
        parts = obj["spec"] if change.resource in SPEC_AT_TOP else {"spec": obj["spec"]}
        fields: dict[str, Any] = {
            "received": self.state.at,
            "source_id": str(uuid4()),
            "namespace": change.namespace,
            "operation": _operation(change),
            "subresource": "resize" * bool(change.resource == PODS and change.old and is_resize(PODS, change.old, obj)),
            "actor": CONTROLLER if change.by_controller else self._user,
        }
        body = parts | {"metadata": metadata}
        write = observe_object(WRITE, self.state.at, change.resource, body, outcome=outcome, code=code, **fields)
        if not identity:
            # A refusal leaves no version, but the fold needs one to keep it in its place among writes of one moment.
            write.version = self._version = self._version + 1
        self.observations.append(write)
        return write


@contextmanager
def open_sandbox(
    database: Database, command: str, paths: Sequence[str], at: int | None = None, rules: Rules | None = None
) -> Iterator[Sandbox]:
    """Holds the sandbox's lock from the first verdict to the record. After an error nothing is recorded."""
    recorder = Recorder(database, SANDBOX, rules)
    with recorder.locked() as locked:
        cluster = locked.store.cluster
        last = cluster.horizon
        if at is None:
            at = now() if last is None else max(now(), last)
        elif last is not None and at < last:
            raise LedgerError(f"--at {format_time(at)} is before the sandbox's last write, at {format_time(last)}")
        # Each write is one entry, so the position is never below the last version that was handed out.
        sandbox = Sandbox(read_state(ClusterBooks(locked.store), at, rules), cluster.position)
        yield sandbox
        if sandbox.observations:
            with recorder.batch("sandbox", " -f ".join([command, *paths])) as batch:
                batch.record(sandbox.observations, spans=[Span(at if last is None else last, at)])


def _as_removed(resource: str, obj: Object, at: int) -> Object:
    last = after_delete(resource, obj, at, {"gracePeriodSeconds": 0})
    metadata = {key: value for key, value in last["metadata"].items() if key != "finalizers"}
    return last | {"metadata": metadata, "spec": {} if resource == NAMESPACES else last["spec"]}


def _operation(change: ObjectWrite) -> str:
    if change.old is None:
        return "create"
    marks = [[dig(obj, "metadata", key) for obj in (change.old, change.new)] for key in _DELETION]
    return "delete" if change.new is None or any(before != after for before, after in marks) else "update"
