"""The moments at which charges begin, change and end, told as events with their postings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from operator import attrgetter

from msgspec.structs import replace

from ledger.books.recent import RecentHistory
from ledger.coverage.doubts import LIMITS
from ledger.explain.answers import Event, Posting
from ledger.explain.origins import actor_of, origin_of
from ledger.fold.charges import Charge, HoldingKey
from ledger.fold.possible_changes import possible_changes
from ledger.journal.allow_list import to_text
from ledger.journal.observations import LISTED, LISTING, WRITE, Entry, read_part
from ledger.quota.kinds import shown
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES, PODS, QUOTAS
from ledger.quota.quantity import ZERO, Quantity
from ledger.quota.quotas import QUOTA_KINDS
from ledger.store.namespace import NamespaceStore
from ledger.store.periods import read_shared_quotas
from ledger.times import FOREVER

_MOST_EDITS = 10


@dataclass
class Move:
    """With the same charge on both sides, its pod passed its deletion time."""

    at: int
    old: Charge | None = None
    new: Charge | None = None

    @property
    def charge(self) -> Charge:
        charge = self.new or self.old
        assert charge is not None
        return charge

    @property
    def position(self) -> int:
        """Of the entry that made it, or 0 where time did or it was inferred."""
        if self.new:
            return self.new.opened_by if self.new is not self.old and self.new.opened_at == self.at else 0
        return self.charge.closed_by if self.charge.closed_at == self.at else 0


def moves_of(charges: Iterable[Charge], since: int, until: int) -> list[Move]:
    """Newest first."""
    moves: dict[tuple[int, str], Move] = {}
    for charge in charges:
        if charge.since == charge.until:
            continue
        sides = [(charge.since, "new"), (charge.until, "old")]
        if charge.since < charge.terms.expires < charge.until:
            sides += [(charge.terms.expires, "new"), (charge.terms.expires, "old")]
        for at, side in sides:
            if since <= at <= until:
                setattr(moves.setdefault((at, charge.key), Move(at)), side, charge)
    return [moves[place] for place in sorted(moves, reverse=True)]


def limit_moves(recent: RecentHistory, quota: Charge) -> Iterator[Move]:
    """The last changes of a quota's charge, newest first, ending with its creation."""
    for _ in range(_MOST_EDITS):
        yield from first_seen_edit(recent, quota)
        stored = NamespaceStore(recent.books.store, quota.namespace)
        closed = stored.charges(quota.opened_at - 1, closed_until=quota.opened_at, resources=[quota.resource])
        before = (
            one for one in closed if (one.name, one.until) == (quota.name, quota.since) and one.serial < quota.serial
        )
        old = max(before, key=lambda charge: charge.serial, default=None)
        yield Move(quota.since, old, quota)
        if old is None or old.uid != quota.uid:
            return
        quota = old


def first_seen_edit(recent: RecentHistory, quota: Charge) -> Iterator[Move]:
    """Where a log first shows a quota being edited, the status in the answer still has the limits from before."""
    if quota.since < quota.opened_at <= recent.at and quota.resource == QUOTAS:
        entry = recent.stored.entries_at([quota.opened_by])[quota.opened_by]
        enforced = read_part(entry.status).get("hard")
        if enforced and entry.type == WRITE and LIMITS in possible_changes(entry):
            old = replace(quota, terms=quota.terms._replace(spec=to_text({"hard": enforced})))
            if old.quota.hard != quota.quota.hard:
                yield Move(quota.opened_at, old, quota)


class EventBuilder:
    """Tells the moves from `since` on."""

    def __init__(self, recent: RecentHistory, since: int) -> None:
        self.recent = recent
        quotas = [quota for quota in recent.stored.charges(since - 1, resources=[QUOTAS]) if not quota.part_of]
        if shared := [count.charge.key for count in recent.shared_at(recent.at) if count.charge]:
            versions = read_shared_quotas(recent.books.store, since - 1)
            quotas += (version for key in shared for version in versions[key])
        self.quotas = sorted((quota for quota in quotas if quota.terms.spec), key=attrgetter("name"))
        self._change = cache(self._change_under)

    def postings(self, move: Move) -> tuple[Posting, ...]:
        before, after = move.old and move.old.holding_at(move.at - 1), move.new and move.new.holding_at(move.at)
        return tuple(
            Posting(quota.name, name, _spelt(move, name, step.nanos))
            for index, quota in enumerate(self.quotas if before != after else ())
            if quota.since <= move.at < quota.until
            for name, step in self._change(index, before, after)
        )

    def _change_under(self, index: int, *sides: HoldingKey | None) -> list[tuple[str, Quantity]]:
        return sorted(self.quotas[index].quota.change(*(side.read() if side else None for side in sides)).items())

    def events(self, moves: list[Move]) -> list[Event]:
        """Those that changed anything that a quota could care about."""
        # An opening balance doesn't hold what stood before each of its charges.
        moves = [move for move in moves if move.at >= self.recent.cluster.pruned_before]
        entries = self.recent.stored.entries_at([position for move in moves if (position := move.position)])
        events = []
        for move in moves:
            entry = entries.get(move.position)
            entry = None if entry and entry.type in (LISTED, LISTING) else entry
            if action := action_of(move, entry):
                events.append(
                    Event(
                        move.at,
                        "limit" if move.charge.resource in (*QUOTA_KINDS, LIMIT_RANGES) else "object",
                        shown(move.charge.key),
                        action,
                        entry.position if entry else None,
                        actor_of(entry) if entry else None,
                        origin_of(self.recent, entry, self.recent.key_of(move.charge.terms.owner)) if entry else None,
                        self.postings(move),
                    )
                )
        return events


def _spelt(move: Move, name: str, nanos: int) -> Quantity:
    costs = (charge.cost_at(0) for charge in (move.new, move.old) if charge)
    return Quantity(nanos, next((cost[name] for cost in costs if name in cost), ZERO).notation)


def action_of(move: Move, entry: Entry | None) -> str | None:
    old, new = move.old, move.new
    if new is None:
        return "deleted" if entry else "gone (no entry shows when)"
    if old is None or old.uid not in ("", new.uid):
        # A charge that was filled in backwards starts at its object's creationTimestamp.
        return "created" if new.since < new.opened_at or (entry and entry.operation == "create") else "first seen"
    if old is new:
        return "passed its deletion time"
    if old.terms.spec != new.terms.spec and old.terms.spec and new.resource != NAMESPACES:
        return "; ".join(_limit_changes(old, new)) or "changed"
    return "; ".join(_object_changes(old, new)) or None


def _limit_changes(old: Charge, new: Charge) -> Iterator[str]:
    before, after = (one.quota.hard if one.resource in QUOTA_KINDS else {} for one in (old, new))
    for name in sorted(before | after):
        if name not in after:
            yield f"{name} no longer limited"
        elif name not in before:
            yield f"{name} limited to {after[name]}"
        elif before[name] != after[name]:
            yield f"{name} {'lowered' if after[name] < before[name] else 'raised'} from {before[name]} to {after[name]}"


def _object_changes(old: Charge, new: Charge) -> Iterator[str]:
    if old.terms.scopes and new.terms.scopes and old.scopes != new.scopes:
        left, entered = (", ".join(sorted({*a.scopes} - {*b.scopes})) for a, b in ((old, new), (new, old)))
        yield "moved" + f" from {left}" * bool(left) + f" to {entered}" * bool(entered)
    before, after = old.cost_at(0), new.cost_at(0)
    if PODS in before and PODS not in after:
        yield "finished"
    elif before != after and old.terms.scopes:
        # The bare names repeat the requests.
        names = [n for n in sorted(before | after) if before.get(n) != after.get(n) and "." in n]
        name = next((name for name in names if name.startswith("requests.")), names[0] if names else None)
        amounts = f" {name} from {before.get(name, ZERO)} to {after.get(name, ZERO)}" if name else ""
        yield ("resized" if new.resource == PODS else "changed") + amounts
    if old.terms.expires != new.terms.expires and new.terms.expires < FOREVER:
        yield "deletion began" if old.terms.expires == FOREVER else "deletion time moved"
