"""Each time that a limit was raised or taken away, and when it was as tight again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter, itemgetter

from msgspec.structs import replace

from ledger.books.cluster import ClusterBooks
from ledger.books.edits import author_of, goes_on
from ledger.fold.charges import Charge
from ledger.journal.observations import CLUSTER_WIDE
from ledger.quota.costs import full_name, is_tracked
from ledger.quota.objects import NAMESPACES, QUOTAS, dig
from ledger.quota.quantity import Quantity, parse_quantity
from ledger.quota.quotas import QUOTA_KINDS, Quota
from ledger.quota.scopes import Predicate, covers
from ledger.store.namespace import NamespaceStore
from ledger.store.namespaces import with_changed_quotas
from ledger.store.openings import Loosening
from ledger.store.periods import read_shared_quotas
from ledger.times import BEGINNING, FOREVER

RAISED, DELETED, DROPPED, NARROWED = "raised", "quota-deleted", "limit-dropped", "scope-narrowed"
# The namespace was deleted with its quota, and made again without.
RECREATED = "namespace-recreated"


def read_loosenings(books: ClusterBooks, namespace: str, charges: list[Charge], until: int) -> list[Loosening]:
    """Oldest first, as they stood just before `until`. Of the `charges`, those of quotas and the namespace count.

    Shared quotas don't stand in for one another, so give those of one at a time.
    """
    stored, cut = NamespaceStore(books.store, namespace), books.cluster.pruned_before
    names = {charge.name for charge in charges}
    carried = [
        replace(one)
        for one in books.opening.loosenings
        if one.namespace == namespace and (namespace or one.quota in names)
    ]
    walk, has_begun = _Walk(stored), False
    for at, _, charge, begins in sorted(_turns(charges), key=itemgetter(0, 1)):
        if at >= cut and not has_begun:
            # A pruned ledger holds a few charges from before its cut, and its balance holds the rest.
            walk.found, has_begun = carried, True
            walk.open = list(walk.found)
        if at < until:
            walk.take(at, charge, begins=begins)
    found = [one for one in (walk.found if has_begun else carried) if one.since < one.until]
    entries = stored.entries_at(sorted({one.position for one in found if one.since >= cut}))
    for one in (one for one in found if one.since >= cut and one.position in entries):
        made = NAMESPACES if one.how == RECREATED else QUOTAS if namespace else charges[0].resource
        one.actor, one.person = author_of(entries[one.position], made) if one.dated else (None, None)
    return found


def loosenings_since(books: ClusterBooks, since: int) -> Iterator[Loosening]:
    """Those of the whole cluster that began from a moment on."""
    for namespace in with_changed_quotas(books.store, since):
        charges = NamespaceStore(books.store, namespace).charges(since - 1, resources=(QUOTAS, NAMESPACES))
        yield from (one for one in read_loosenings(books, namespace, charges, FOREVER) if one.since >= since)
    for versions in read_shared_quotas(books.store, since - 1).values():
        yield from (one for one in read_loosenings(books, CLUSTER_WIDE, versions, FOREVER) if one.since >= since)


def loosenings_at(books: ClusterBooks, at: int) -> Iterator[Loosening]:
    """For an opening balance: those that last."""
    for namespace in books.namespaces():
        charges = NamespaceStore(books.store, namespace).charges(resources=(QUOTAS, NAMESPACES))
        yield from (one for one in read_loosenings(books, namespace, charges, at) if one.until == FOREVER)
    for versions in read_shared_quotas(books.store).values():
        yield from (one for one in read_loosenings(books, CLUSTER_WIDE, versions, at) if one.until == FOREVER)


def limit_on(quota: Quota, name: str, scopes: Predicate) -> Quantity | None:
    """The tightest that a quota has on a resource, under either of its names, for all that is in these scopes."""
    limits = (hard for own, hard in quota.hard.items() if full_name(own) == full_name(name))
    return min(limits, default=None) if covers(quota.scopes, scopes) else None


def _turns(charges: Iterable[Charge]) -> Iterator[tuple[int, int, Charge, bool]]:
    """Where a life or a version begins or ends, and its rank among those of one instant."""
    lives = defaultdict(list)
    for charge in sorted(charges, key=attrgetter("since", "serial")):
        if charge.resource in (*QUOTA_KINDS, NAMESPACES) and charge.since < charge.until and not charge.part_of:
            lives[charge.key].append(charge)
    for life in lives.values():
        is_quota = life[0].resource != NAMESPACES
        for old, new in zip([None, *life], [*life, None], strict=True):
            if old and not goes_on(old, new) and old.until < FOREVER:
                yield old.until, 0 if is_quota else 1, old, False
            if new and (is_quota or not goes_on(old, new)):
                yield new.since, 3 if is_quota else 2, new, True


class _Walk:
    """Through one namespace's turns, in order."""

    def __init__(self, stored: NamespaceStore) -> None:
        self._stored, self.found, self.open = stored, list[Loosening](), list[Loosening]()
        self._standing: dict[str, Quota] = {}
        # The limits of a deleted namespace, which its next life is expected to have.
        self._owed: list[Loosening] = []

    def take(self, at: int, charge: Charge, *, begins: bool) -> None:
        if charge.resource != NAMESPACES:
            (self._write if begins else self._delete)(at, charge)
        elif begins:
            for one in self._owed:
                self._begin(replace(one, how=RECREATED), at, charge)
            self._owed = []
        else:
            self._owed += (one for one in self.open if one.how != RAISED)
            for one in self.open:
                self._end(one, at, 0)

    def _delete(self, at: int, charge: Charge) -> None:
        if (quota := self._standing.pop(charge.name, None)) is None:
            return
        if self._namespace_is_going(at):
            self._owed += self._limits_of(quota)
            return
        for one in self._limits_of(quota):
            self._remove(replace(one, how=DELETED), at, charge)

    def _write(self, at: int, charge: Charge) -> None:
        old, new = self._standing.get(charge.name), charge.quota
        if not charge.terms.spec:
            for one in (one for one in self.open if one.quota == charge.name and one.how != RAISED):
                self._end(one, at, charge.opened_by)
            return
        self._standing[charge.name] = new
        for one in list(self.open):
            limit = limit_on(new, one.resource, one.scopes)
            if limit is not None and not (old and limit_on(old, one.resource, one.scopes) == limit):
                self._take_back(one, limit, at, charge)
        for one in self._limits_of(old) if old else ():
            if (limit := limit_on(new, one.resource, one.scopes)) is None:
                is_narrower = limit_on(new, one.resource, new.scopes) is not None
                self._remove(replace(one, how=NARROWED if is_narrower else DROPPED), at, charge)
            elif parse_quantity(one.hard) < limit:
                self._begin(replace(one, how=RAISED, raised_to=str(limit)), at, charge)

    def _take_back(self, one: Loosening, limit: Quantity, at: int, charge: Charge) -> None:
        """As far as a quota's new limit does. Under another name, only one that is as tight as the old does."""
        is_successor = one.quota == charge.name or one.how == RECREATED
        if limit <= parse_quantity(one.hard):
            self._end(one, at, charge.opened_by)
        elif is_successor and one.how != RAISED:
            self._end(one, at, charge.opened_by)
            self._begin(replace(one, quota=charge.name, how=RAISED, raised_to=str(limit)), at, charge)
        elif is_successor and limit < parse_quantity(one.raised_to):
            self._end(one, at, charge.opened_by)
            one.lowered_to = str(limit)

    def _remove(self, one: Loosening, at: int, charge: Charge) -> None:
        """Unless another quota keeps as tight a limit. Whoever loosens that one answers for it."""
        limits = (limit_on(quota, one.resource, one.scopes) for quota in self._standing.values())
        if not any(limit is not None and limit <= parse_quantity(one.hard) for limit in limits):
            self._begin(one, at, charge)

    def _limits_of(self, quota: Quota) -> list[Loosening]:
        """Not those that nothing counts toward, such as the one that forces a recount."""
        loosest_first = sorted(quota.hard.items(), key=itemgetter(1, 0), reverse=True)
        tightest = {full_name(name): (name, hard) for name, hard in loosest_first if is_tracked(name)}
        place = self._stored.namespace, quota.name
        return [Loosening(*place, name, str(hard), quota.scopes) for name, hard in sorted(tightest.values())]

    def _begin(self, one: Loosening, at: int, charge: Charge) -> None:
        position, seen_at = (
            (charge.closed_by, charge.closed_at) if one.how == DELETED else (charge.opened_by, charge.opened_at)
        )
        one = replace(one, since=at, until=FOREVER, position=position, dated=seen_at == at, restored_by=0)
        one.actor = one.person = None
        self.found.append(one)
        self.open.append(one)

    def _end(self, one: Loosening, at: int, position: int) -> None:
        self.open = [other for other in self.open if other is not one]
        one.until, one.restored_by = at, position

    def _namespace_is_going(self, at: int) -> bool:
        key = f"{NAMESPACES}/{self._stored.namespace}"
        before, then = (self._stored.versions([key], moment).get(key) for moment in (max(at - 1, BEGINNING), at))
        if then is None:
            return False
        was_replaced = bool(before and before.uid and then.uid and before.uid != then.uid)
        return bool(
            then.gone or then.deleting or was_replaced or dig(then.as_object(), "metadata", "deletionTimestamp")
        )
