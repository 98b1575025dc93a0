"""One cluster's verdicts on live writes: counted and reserved under the lock that all of its writers take."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection

from ledger.admission.reservations import LONGEST_LAG, Claim, Cost, Reservation, Reservations
from ledger.admission.verdict import Holding, Quota, admit, holding, is_resize
from ledger.journal.allow_list import to_text
from ledger.journal.clusters import find_clusters, lock_cluster
from ledger.journal.database import Database
from ledger.journal.entries import EntryReader
from ledger.journal.observations import CLUSTER_WIDE, read_part
from ledger.projections.books import Version
from ledger.projections.charges import Charge
from ledger.projections.global_quotas import selects
from ledger.projections.loading import Stored
from ledger.projections.rule_choice import rules_for
from ledger.quota.objects import GLOBAL_QUOTAS, LIMIT_RANGES, NAMESPACES, PODS, Object
from ledger.quota.quantity import ZERO, Amounts, add
from ledger.quota.rules import DEFAULT, Rules
from ledger.server.latest import PRESENT, Latest
from ledger.server.reviews import Answer, Write
from ledger.times import format_duration, now

_FIRST_NAMESPACE = "kube-system"


class Gate:
    """For one thread at a time. Unless it is to `enforce`, a write that it would refuse goes ahead, and so reserves."""

    def __init__(
        self,
        database: Database,
        cluster: str,
        *,
        extra_quotas: Mapping[str, Object],
        lifetime: int,
        enforce: bool,
        rules: Rules | None = None,
    ) -> None:
        self._database, self._cluster, self._offered = database, cluster, rules
        self._extra_quotas, self._lifetime, self._enforce = extra_quotas, lifetime, enforce
        self._memory: tuple[Latest, Reservations, EntryReader] | None = None

    def review(self, write: Write | None) -> Answer:
        """With no write, only load the cluster."""
        memory, self._memory = self._memory, None  # It is put back only once the commit has made it true.
        with self._database.writing() as connection:
            if memory is None:
                find_clusters(connection, self._cluster)  # Taking the lock would create an unknown one.
            cluster, at = lock_cluster(connection, self._cluster), now()
            if memory is None or memory[0].rebuilds != cluster.rebuilds:
                memory = Latest(cluster), Reservations(cluster.id), EntryReader(cluster.id)
            latest, reservations, _ = memory
            reservations.catch_up(connection, latest.catch_up(connection, cluster, at))
            count = _Count(connection, *memory, rules_for(cluster, self._offered), at)
            answer = self._judge(count, write) if write else Answer()
        self._memory = memory
        if answer.doubts and (cluster.horizon or 0) < at - LONGEST_LAG:
            lag = f"its record of cluster {cluster.name} is over {format_duration(LONGEST_LAG)} behind"
            return answer._replace(doubts=(lag,))
        return answer

    def _judge(self, count: "_Count", write: Write) -> Answer:
        latest, request, namespace = count.latest, write.request, write.namespace
        recorded = {c.name: c for c in latest.governing(CLUSTER_WIDE, GLOBAL_QUOTAS) if c.terms.spec}
        specs = {name: read_part(charge.terms.spec) for name, charge in recorded.items()} | dict(self._extra_quotas)
        new = holding(request.resource, request.new, count.at, count.rules)
        labels, quotas, may_count = latest.labels.get(namespace), [], False
        for name, spec in sorted(specs.items()):
            quota = Quota.of(name, spec.get("quota") or {}, {}, shared=True)
            if not quota.share(new) and request.resource != PODS:
                continue
            if labels is None:
                count.doubts.append(f"namespace {namespace} is not on record, so quota {name} may or may not apply")
                may_count = True
            elif selects(spec, labels) and count.stands(None if name in self._extra_quotas else recorded[name]):
                quotas.append(count.total(quota, latest.members(name, spec), write, new))

        ranges = {}
        # Kubernetes itself holds creates and claims to a LimitRange.
        if request.resource == PODS and request.old and is_resize(PODS, request.old, request.new):
            ranges = count.limit_ranges(namespace)
        verdict = admit(request, quotas, ranges, count.at, count.rules)
        refusal = verdict.message if verdict.allowed is False else None
        if (verdict.increases or may_count) and not write.dry_run and not (refusal and self._enforce):
            count.reserve(write, new, count.at + self._lifetime)
        count.doubts += [count.why[step.quota.name, name] for step in verdict.increases for name in step.doubted()[:1]]
        return Answer(refusal, () if refusal else tuple(dict.fromkeys(count.doubts)))


def changes_nothing(write: Write, rules: Rules | None) -> bool:
    """Most updates are such, and need no database."""
    request, at, rules = write.request, now(), rules or DEFAULT
    if request.old is None or is_resize(request.resource, request.old, request.new):
        return False
    return holding(request.resource, request.old, at, rules) == holding(request.resource, request.new, at, rules)


class _Count:
    """One transaction's look at charges and reservations. `why` says for a quota's resource why it is incomplete."""

    def __init__(
        self,
        connection: Connection,
        latest: Latest,
        reservations: Reservations,
        reader: EntryReader,
        rules: Rules,
        at: int,
    ) -> None:
        self._connection, self._reservations, self._reader = connection, reservations, reader
        self.latest, self.rules, self.at = latest, rules, at
        self.doubts: list[str] = []
        self.why: dict[tuple[str, str], str] = {}
        self._asked: dict[str, tuple[Version | None, Cost | None]] = {}
        for namespace, pending in list(reservations.pending.items()):
            pending.expire(partial(latest.expiry_clock, namespace), at)
            if not pending.waiting:
                del reservations.pending[namespace]

    def stands(self, charge: Charge | None) -> bool:
        """Whether a recorded quota or LimitRange is known to be still like this."""
        if charge is None:
            return True
        self.latest.load(self._connection, [charge.namespace])
        if shortfall := self.latest.completeness(charge.namespace).of_quota(charge, PRESENT):
            self.doubts.append(f"{charge.resource}/{charge.name} may have changed: {shortfall.reason}")
        return not shortfall

    def limit_ranges(self, namespace: str) -> dict[str, Object]:
        self.latest.load(self._connection, [namespace])
        if shortfall := self.latest.completeness(namespace).of_kind(LIMIT_RANGES, PRESENT):
            self.doubts.append(f"the LimitRanges of namespace {namespace} are not all known: {shortfall.reason}")
        charges = self.latest.governing(namespace, LIMIT_RANGES)
        return {charge.name: read_part(charge.terms.spec) for charge in charges if self.stands(charge)}

    def total(self, quota: Quota, members: list[str], write: Write, new: Holding) -> Quota:
        """The quota with all that its namespaces hold or have reserved, less what already counts of this write."""
        latest, wanted = self.latest, quota.share(new)
        latest.load(self._connection, [*members, _FIRST_NAMESPACE])
        used: Amounts = {}
        doubted: Amounts = {}
        if not self._knows_every_namespace([_FIRST_NAMESPACE, *members]):
            for name in wanted:
                self._doubt(quota, name, "no listing of all namespaces is on record without a gap")
                doubted[name] = ZERO
        for member in members:
            share = latest.contents[member].used(quota, self.at)
            own = self._settle(member, write if member == write.namespace else None)
            if pending := self._reservations.pending.get(member):
                share = add(share, pending.beyond_charges(quota))
            if own:
                share = add(share, self._already_counted(quota, own, write, wanted))
            used = add(used, share)
            known = latest.completeness(member)
            unsure_of_labels = known.of_count(f"count/{NAMESPACES}", (), PRESENT)
            for name in wanted:
                if shortfall := known.of_count(name, quota.scopes, PRESENT) or unsure_of_labels:
                    self._doubt(quota, name, f"in namespace {member} {shortfall.reason}")
                    doubted = add(doubted, {name: max(ZERO, share.get(name, ZERO))})
        return replace(quota.moved(used), doubted=doubted)

    def reserve(self, write: Write, new: Holding, expires: int) -> None:
        resource, scopes, cost = _as_cost(new)
        held = Reservation(write.namespace, resource, write.identity, write.uid, write.version, scopes, cost, expires)
        self._reservations.add(self._connection, held, self.at)
        if held.key in self._asked:
            self._reservations.pending[write.namespace].settle(held.key, *self._asked[held.key])

    def _doubt(self, quota: Quota, name: str, reason: str) -> None:
        self.why[quota.name, name] = f"the count of quota {quota.name} is incomplete: {reason}"

    def _knows_every_namespace(self, some: Iterable[str]) -> bool:
        stretch = self.latest.coverage.stretches(None, NAMESPACES).around(PRESENT)
        return stretch is not None and any(
            anchor.at >= stretch[0] and (NAMESPACES in anchor.resources or name == _FIRST_NAMESPACE)
            for name in some
            for anchor in self.latest.contents[name].anchors
        )

    def _settle(self, namespace: str, write: Write | None) -> Claim | None:
        """Release the reservations whose objects are on record, and give the claim on the write's own name."""
        pending = self._reservations.pending.get(namespace)
        own = f"{write.request.resource}/{write.identity}" if write else None
        keys = {*(pending.unchecked if pending else ()), *([own] if own and own not in self._asked else ())}
        seen = Stored(self._connection, self._reader, namespace).versions(sorted(keys)) if keys else {}
        for key in keys:
            version, charged = seen.get(key), None
            if version and not version.gone:
                charged = _as_cost(holding(key.partition("/")[0], version.as_object(), self.at, self.rules))
            if pending:
                pending.settle(key, version, charged)
            if key == own:
                self._asked[key] = (version, charged)
        if own is None:
            return None
        return (pending.claims.get(own) if pending else None) or Claim(self._asked[own][1], frozenset())

    def _already_counted(self, quota: Quota, own: Claim, write: Write, wanted: Amounts) -> Amounts:
        """Minus the part of the write's increase that an earlier try has reserved, or that its name is charged."""
        old = write.request.old
        before = quota.share(holding(write.request.resource, old, self.at, self.rules) if old else None)
        return {
            name: min(ZERO, before.get(name, ZERO) - min(amount, wanted.get(name, ZERO)))
            for name, amount in own.share(quota).items()
        }


def _as_cost(held: Holding) -> Cost:
    return Cost(held.resource, to_text(held.scopes), to_text({name: str(size) for name, size in held.amounts.items()}))
