"""All that an explanation reads about one namespace. Each query runs along an index, from `at` backwards."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, bindparam, exists, select

from ledger.books.moment import NamespaceAt, present, read_standing
from ledger.books.quotas import GlobalQuota, read_global_quotas
from ledger.coverage.completeness import Completeness
from ledger.coverage.spans import Coverage
from ledger.explain.names import key_of
from ledger.fold.charges import Charge
from ledger.fold.state import Version
from ledger.journal.clusters import Cluster
from ledger.journal.entries import ENTRY_ROWS
from ledger.journal.observations import Entry, read_part
from ledger.journal.schema import journal
from ledger.quota.objects import PODS, WORKLOADS, Object, controller_of
from ledger.store import tables
from ledger.store.namespace import charge_from
from ledger.times import DAY

LOOK_BACK = DAY
LONGEST_CHAIN = 6

_REPLICA_SETS = WORKLOADS["ReplicaSet"]
_MOST_WRITES = 50

_charges, _versions, _voided = tables.charges.c, tables.versions.c, tables.voided.c
_WRITES = (
    ENTRY_ROWS.join_from(
        tables.versions,
        journal,
        (journal.c.cluster_id == _versions.cluster_id) & (journal.c.position == _versions.position),
    )
    .where(_versions.cluster_id == bindparam("cluster"), _versions.namespace == bindparam("here"))
    .where(_versions.object == bindparam("key"), _versions.at <= bindparam("until"), journal.c.subresource != "status")
    .order_by(_versions.at.desc())
    .limit(_MOST_WRITES)
)


class RecentHistory:
    """`extra` are the specs of quotas across namespaces that the cluster itself doesn't hold.

    Where there is no database to import into, `remedy` says how else to complete a figure.
    """

    def __init__(
        self,
        connection: Connection,
        cluster: Cluster,
        namespace: str,
        at: int | None,
        coverage: Coverage,
        extra: Mapping[str, Object] | None = None,
        remedy: str | None = None,
    ) -> None:
        self.connection, self.cluster, self.namespace, self.extra = connection, cluster, namespace, extra
        self.standing = read_standing(connection, cluster, namespace, at, coverage)
        self.at, self.coverage, self.remedy = self.standing.at, coverage, remedy
        self.since = min(self.at, present(cluster)) - LOOK_BACK
        self.live = {key(charge): charge for charge in self.standing.charges}
        self.resources = {charge.resource for charge in self.standing.charges}
        self._owners: dict[str, str | None] = {}
        self._writes: dict[tuple[str, int], list[Entry]] = {}

    def here(self, table: Any) -> Any:
        return (table.c.cluster_id == self.cluster.id) & (table.c.namespace == self.namespace)

    def charges(self, *conditions: Any) -> list[Charge]:
        query = select(*list(tables.charges.columns)[1:]).where(self.here(tables.charges), *conditions)
        return [charge_from(row) for row in self.connection.execute(query).all()]

    def standing_at(self, at: int) -> NamespaceAt:
        """An earlier moment, for the price of what has ended since."""
        if at == self.at:
            return self.standing
        stored = self.standing.stored
        ended = self.charges(_charges.closed_at > at, _charges.since <= at, _charges.until.between(at + 1, self.at))
        charges = [charge for charge in self.standing.charges if charge.since <= at] + ended
        doubts = [doubt for doubt in stored.doubts_closed_after(at) if doubt.since <= at < doubt.ends]
        anchors = stored.anchors_since(self.coverage.earliest_unbroken(self.namespace, at))
        completeness = Completeness(self.coverage, self.namespace, anchors, doubts)
        return replace(self.standing, at=at, charges=charges, completeness=completeness)

    def shared_at(self, at: int) -> list[GlobalQuota]:
        return read_global_quotas(self.connection, self.cluster, self.namespace, at, self.extra)

    @cached_property
    def shared(self) -> list[GlobalQuota]:
        return self.shared_at(self.at)

    def start_of_last(self, count: int) -> int:
        """When the namespace's last so many entries began, within the look-back."""
        times = select(journal.c.at).where(self.here(journal), journal.c.at.between(self.since, self.at))
        found = self.connection.execute(times.order_by(journal.c.at.desc()).offset(count).limit(1)).scalar()
        return self.since if found is None else int(found)

    def entries(self, since: int, *conditions: Any, most: int) -> list[Entry]:
        """Newest first, without those that were retracted."""
        retracted = exists().where(_voided.cluster_id == journal.c.cluster_id, _voided.position == journal.c.position)
        query = ENTRY_ROWS.where(self.here(journal), journal.c.at.between(since, self.at), *conditions, ~retracted)
        rows = self.connection.execute(query.order_by(journal.c.at.desc()).limit(most)).all()
        return self.standing.stored.reader.entries(self.connection, rows)

    def at_positions(self, positions: list[int]) -> dict[int, Entry]:
        return {e.position: e for e in self.standing.stored.reader.at_positions(self.connection, positions)}

    def writes(self, key: str, until: int) -> list[Entry]:
        """The entries that the fold took for an object, less status writes: newest first, and each write once."""
        if (key, until) not in self._writes:
            values = {"cluster": self.cluster.id, "here": self.namespace, "key": key, "until": until}
            rows = self.connection.execute(_WRITES, values).all()
            self._writes[key, until] = self.standing.stored.reader.entries(self.connection, rows)
        return self._writes[key, until]

    def version(self, key: str, at: int) -> Version | None:
        return self.standing.stored.versions([key], at).get(key)

    def owner_of(self, key: str) -> str | None:
        """As last known, even of an object that has gone."""
        if key in self.live:
            return self.owner_in(self.live[key])
        if key not in self._owners:
            whole = next((entry for entry in self.writes(key, self.at) if entry.metadata), None)
            self._owners[key] = self.owner_named(whole.metadata) if whole else None
        return self._owners[key]

    def owner_in(self, charge: Charge) -> str | None:
        return self._owner(charge.terms.owner, read_part(charge.terms.labels)) if charge.terms.owner else None

    def owner_named(self, metadata: str) -> str | None:
        owner = controller_of(read_part(metadata))
        return self._owner(owner, read_part(metadata).get("labels") or {}) if owner else None

    def _owner(self, owner: str, labels: Object) -> str:
        found = key_of(owner, self.resources)
        # A snapshot of pods alone holds no ReplicaSet, but a Deployment names each of its own after this label.
        suffix = f"-{labels.get('pod-template-hash')}"
        unseen = found.startswith(_REPLICA_SETS) and found.endswith(suffix) and found not in self.live
        if unseen and not self.owner_of(found):
            self._owners[found] = f"{WORKLOADS['Deployment']}/{found.partition('/')[2].removesuffix(suffix)}"
        return found

    def lineage(self, key: str | None) -> Iterator[str]:
        """The object, and then its owners. Kubernetes lets them form a circle."""
        for _ in range(LONGEST_CHAIN):
            if key is None:
                return
            yield key
            key = self.owner_of(key)

    def workload_of(self, owner: str) -> str:
        """What people call the owner of a pod: its Deployment, and not the ReplicaSet between."""
        return (self.owner_of(owner) or owner) if owner.startswith(_REPLICA_SETS) else owner

    def group_of(self, charge: Charge) -> str:
        owner = self.owner_in(charge) if charge.resource == PODS else None
        return self.workload_of(owner) if owner else key(charge)

    def belongs_to(self, charge: Charge, subject: str) -> bool:
        return key(charge) == subject or subject in self.lineage(self.owner_in(charge))


def key(thing: Charge | Entry) -> str:
    return f"{thing.resource}/{thing.name}"
