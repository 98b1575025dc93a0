"""One cluster's verdicts on live writes: counted and reserved under a lock that all of its servers take."""

import itertools
from typing import NamedTuple

from ledger.admission.verdict import admit, is_resize
from ledger.admission.webhook.count import Count
from ledger.admission.webhook.reservations import Reservations
from ledger.admission.webhook.reviews import Answer, Write
from ledger.books.latest import LONGEST_LAG, LatestState
from ledger.books.shared import shared_quotas
from ledger.journal.clusters import lock_cluster, read_cluster
from ledger.journal.database import Database
from ledger.journal.entries import EntryReader
from ledger.journal.observations import CLUSTER_WIDE
from ledger.journal.rule_choice import rules_for
from ledger.quota.holdings import Holding, holding
from ledger.quota.objects import PODS
from ledger.quota.quotas import GivenQuotas
from ledger.quota.rules import DEFAULT, Rules
from ledger.quota.shared import SHARED_KINDS
from ledger.store.reservations import lock_reservations
from ledger.store.store import Store
from ledger.times import format_duration, now

_TRIES_BESIDE_RECORDERS = 2


class _Memory(NamedTuple):
    latest: LatestState
    reservations: Reservations
    reader: EntryReader


class Reviewer:
    """For one thread at a time. Unless it is to `enforce`, a write that it would refuse goes ahead, and so reserves."""

    def __init__(
        self,
        database: Database,
        cluster: str,
        *,
        given: GivenQuotas,
        lifetime: int,
        enforce: bool,
        rules: Rules | None = None,
    ) -> None:
        self._database, self._cluster, self._offered = database, cluster, rules
        self._given, self._lifetime, self._enforce = given, lifetime, enforce
        self._memory: _Memory | None = None

    def review(self, write: Write | None) -> Answer:
        """With no write, only load the cluster."""
        memory, self._memory = self._memory, None  # It is put back only once the commit has made it true.
        with self._database.writing() as connection:
            cluster = lock_reservations(connection, self._cluster)
            # Recorders go on meanwhile, so a count stands only if the head has not moved while it was read.
            for attempt in itertools.count():
                if memory is None or memory.latest.rebuilds != cluster.rebuilds:
                    memory = _Memory(LatestState(cluster), Reservations(), EntryReader(cluster.id))
                latest, store, at = memory.latest, Store(connection, cluster, reader=memory.reader), now()
                memory.reservations.catch_up(store, latest.catch_up(store, at))
                count = Count(store, latest, memory.reservations, rules_for(cluster, self._offered), at)
                answer, held = self._judge(count, write) if write else (Answer(), None)
                if write and answer.refusal:
                    count.exact = True
                    answer, held = self._judge(count, write)
                head = read_cluster if attempt < _TRIES_BESIDE_RECORDERS else lock_cluster
                counted, cluster = cluster, head(connection, self._cluster) if latest.has_read else cluster
                if counted == cluster:
                    break
            if write and held:
                count.reserve(write, held, at + self._lifetime)
        self._memory = memory
        if answer.doubts and (cluster.horizon or 0) < at - LONGEST_LAG:
            lag = f"its record of cluster {cluster.name} is over {format_duration(LONGEST_LAG)} behind"
            return answer._replace(doubts=(lag,))
        return answer

    def _judge(self, count: Count, write: Write) -> tuple[Answer, Holding | None]:
        """The answer, and what to reserve."""
        latest, request, namespace = count.latest, write.request, write.namespace
        new = holding(request.resource, request.new, count.at, count.rules)
        traits, quotas, may_count = latest.traits.get(namespace), [], False
        for quota, charge in shared_quotas(latest.governing(CLUSTER_WIDE, *SHARED_KINDS), self._given):
            if not quota.share(new) and request.resource != PODS:
                continue
            if traits is None or (traits.annotations is None and quota.reads_annotations):
                count.doubts.append(
                    f"namespace {namespace} is not on record, so quota {quota.name} may or may not apply"
                )
                may_count = True
            elif quota.selects(traits) and count.stands(charge):
                quotas.append(count.total(quota, write, new))

        ranges = {}
        # Kubernetes itself holds creates and claims to a LimitRange.
        if request.resource == PODS and request.old and is_resize(PODS, request.old, request.new):
            ranges = count.limit_ranges(namespace)
        verdict = admit(request, quotas, ranges, count.at, count.rules)
        refusal = verdict.message if verdict.allowed is False else None
        reserves = (verdict.increases or may_count) and not write.dry_run and not (refusal and self._enforce)
        count.doubts += [count.why[step.quota.name, name] for step in verdict.increases for name in step.doubted()[:1]]
        return Answer(refusal, () if refusal else tuple(dict.fromkeys(count.doubts))), new if reserves else None


def changes_nothing(write: Write, rules: Rules | None) -> bool:
    """Most updates are such, and need no database."""
    request, at, rules = write.request, now(), rules or DEFAULT
    if request.old is None or is_resize(request.resource, request.old, request.new):
        return False
    return holding(request.resource, request.old, at, rules) == holding(request.resource, request.new, at, rules)
