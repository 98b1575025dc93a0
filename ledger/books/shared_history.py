"""A quota that spans namespaces over a period: its members' histories, each for as long as it was one, taken as one."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import pairwise

from msgspec.structs import replace

from ledger.books.cluster import ClusterBooks
from ledger.books.history import NEVER_SEEN, History, NamespaceHistory, oldest_first
from ledger.books.levels import Delta, level_at
from ledger.books.period import Period
from ledger.books.roster import IN_ANOTHER, Roster
from ledger.books.shared import DISPUTED
from ledger.coverage.over_time import Doubts, Piece, either, everywhere, overlaid, watched
from ledger.coverage.periods import united
from ledger.fold.charges import Charge, Terms
from ledger.fold.memberships import Membership
from ledger.journal.allow_list import to_text
from ledger.journal.observations import CLUSTER_WIDE, read_part
from ledger.quota.quotas import Quota
from ledger.quota.scopes import Predicate
from ledger.quota.shared import SHARED_KINDS
from ledger.store.findings import find_disputes
from ledger.store.namespace import NamespaceStore
from ledger.times import BEGINNING, FOREVER


class SharedQuotas:
    """Those of one cluster in a period, with the given ones in place of any recorded under their names."""

    def __init__(self, books: ClusterBooks, period: Period) -> None:
        self.books, self.period, self.roster = books, period, Roster(books, period.since, period.until)

    @cached_property
    def versions(self) -> list[list[Charge]]:
        """Each quota's, oldest first, from before the period too."""
        recorded, given = defaultdict(list), self.books.given
        for charge in oldest_first(
            NamespaceStore(self.books.store, CLUSTER_WIDE).charges(resources=list(SHARED_KINDS))
        ):
            if charge.name not in given and charge.since < self.period.until:
                recorded[charge.name, charge.resource].append(charge)
        recorded |= {(name, quota.resource): [standing_always(quota)] for name, quota in given.items()}
        return [recorded[key] for key in sorted(recorded)]

    def histories(self, member: str | None = None) -> Iterator["SharedHistory"]:
        """Of all, or of those that had this member. A reader of some namespaces sees one only while they were in it."""
        for versions in self.versions:
            history = SharedHistory(self, versions)
            if member is None or member in history.memberships:
                yield from [history] if self.books.only is None else history.while_a_member(self.books.only)

    def times_under_any(self, namespace: str) -> list[tuple[int, int]]:
        """A quota whose selector is not on record may have selected it."""
        unseen = ((one.since, one.until) for versions in self.versions for one in versions if not one.terms.spec)
        return [*self._times_as_member.get(namespace, ()), *unseen]

    @cached_property
    def _times_as_member(self) -> dict[str, list[tuple[int, int]]]:
        times = defaultdict[str, list[tuple[int, int]]](list)
        for versions in self.versions:
            for name, periods in self.roster.members([one for one in versions if one.terms.spec]).items():
                times[name] += ((one.since, one.until) for one in periods)
        return dict(times)


def standing_always(quota: Quota) -> Charge:
    """For one from a user's file. No entry opened it."""
    terms = Terms("{}", "{}", "[]", spec=to_text(quota.spec))
    return Charge(
        CLUSTER_WIDE, 0, quota.resource, quota.name, "", BEGINNING, FOREVER, BEGINNING, FOREVER, 0, 0, "", terms
    )


class SharedHistory(History):
    """While the quota does not exist, its members are those that it had last, or would have first."""

    def __init__(self, cluster: SharedQuotas, versions: list[Charge]) -> None:
        super().__init__(cluster.books, CLUSTER_WIDE, cluster.period)
        self._roster, self._versions, self._latest = cluster.roster, versions, versions[-1]
        self.name, self.resource, self.is_given = self._latest.name, self._latest.resource, not self._latest.opened_by
        self.memberships: dict[str, list[Membership]] = self._roster.members(_without_pause(versions))
        self._of_members = cache(self._count_in_members)

    @property
    def governing(self) -> list[Charge]:
        return self._versions

    @cached_property
    def quotas(self) -> dict[str, list[Charge]]:
        standing = [one for one in self._versions if max(one.since, self.period.since) < one.until]
        return {self.name: standing} if standing else {}

    @cached_property
    def members(self) -> dict[str, NamespaceHistory]:
        return {name: NamespaceHistory(self.books, name, self.period) for name in self.memberships}

    @cached_property
    def charges(self) -> list[Charge]:
        """Each cut to a membership, so that joining opens it and leaving closes it."""
        cut = []
        for name, history in self.members.items():
            for one in self.memberships[name]:
                for charge in (c for c in history.charges if max(c.since, one.since) < min(c.until, one.until)):
                    if charge.since < one.since and one.since >= self.period.since:
                        charge = replace(charge, since=one.since, opened_by=one.opened_by, opened_at=BEGINNING)
                    if one.until < charge.until:
                        charge = replace(charge, until=one.until, closed_by=one.closed_by)
                    cut.append(charge)
        return oldest_first(cut)

    @cached_property
    def from_the_beginning(self) -> "SharedHistory":
        whole = SharedQuotas(self.books, self.period._replace(since=self.cluster.pruned_before))
        return SharedHistory(whole, self.governing)

    def while_a_member(self, names: Collection[str]) -> Iterator["SharedHistory"]:
        """One for each stretch of the period in which it had any of these."""
        for since, until in united((one.since, one.until) for name in names for one in self.memberships.get(name, ())):
            cut = Period(*(min(max(at, since), until) for at in self.period))
            yield self if cut == self.period else SharedHistory(SharedQuotas(self.books, cut), self._versions)

    def member(self, charge: Charge) -> NamespaceHistory:
        return self.members[charge.namespace]

    def has_joined(self, rise: Delta) -> bool:
        return rise.charge.opened_at == BEGINNING

    def just_brought_in(self, quota: Charge, name: str, at: int) -> int:
        version = self.stored.versions([quota.key], at).get(quota.key)
        counted = quota.quota.kind.shares(read_part(version.status if version else "")) or {}
        return sum(
            level_at(self.members[member].levels(name, quota.quota.scopes), one.since).used
            for member, own in self.memberships.items()
            for one in own
            if at - self.cluster.settle < one.since <= at < one.until and counted.get(member, {}).get(name, "0") == "0"
        )

    def of_count(self, name: str, required: Predicate = ()) -> Doubts:
        pieces = self._of_members(name, required)
        return lambda since, until: overlaid(pieces, since, until)

    def of_figure(self, quota: Charge, name: str) -> Doubts:
        if not quota.terms.spec:
            return everywhere(NEVER_SEEN)
        own = everywhere(None) if self.is_given else self.asking(lambda known, at: known.of_quota(quota, at))
        return either(self.of_count(name, quota.quota.scopes), own) if name in quota.quota.hard else own

    def of_other_quotas(self) -> Doubts:
        return self.asking(watched(self.resource))

    of_quotas_in_force = of_other_quotas

    def _count_in_members(self, name: str, required: Predicate) -> list[Piece]:
        since, until, _ = self.period
        pieces = [*self._roster.pieces(any(one.quota.reads_annotations for one in self.governing))]
        for member, history in self.members.items():
            own, is_shown = history.of_count(name, required), self.books.shows(member)
            for one in self.memberships[member]:
                doubted = (piece for piece in own(max(one.since, since), min(one.until, until)) if piece.doubt)
                pieces += (
                    piece._replace(doubt=f"in namespace {member} {piece.doubt}" if is_shown else IN_ANOTHER)
                    for piece in doubted
                )
        for _, names, start, end in (
            () if self.is_given else find_disputes(self.books.store, self._latest, since, until)
        ):
            pieces += [Piece(start, end, DISPUTED)] * (name in names)
        return [piece for piece in overlaid(pieces, since, until) if piece.doubt]


def _without_pause(versions: list[Charge]) -> list[Charge]:
    """From the beginning of time to its end, and as if all counted alike, so that only a selector cuts a membership."""
    whole = [one for one in versions if one.terms.spec and one.since < one.until]
    bounds = pairwise([BEGINNING, *(one.since for one in whole[1:]), FOREVER])
    return [
        replace(one, since=since, until=until, terms=one.terms._replace(limits="", predicate=""))
        for one, (since, until) in zip(whole, bounds, strict=False)
    ]
