"""One namespace while it is folded: what stands now, and what has yet to be stored."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import msgspec

from ledger.coverage.doubts import ALL_KINDS, Anchor, Doubt
from ledger.coverage.spans import Coverage, Stretches
from ledger.fold.charges import Charge, Costing, Terms
from ledger.fold.effects import AllKnown, DoubtChanged, Effect, Recharged
from ledger.fold.versions import Version
from ledger.journal.observations import WRITE, Entry
from ledger.quota.objects import DEVICE_CLASSES, LIMIT_RANGES, QUOTAS, RESOURCE_CLAIMS
from ledger.times import BEGINNING, CLOCK_SKEW, FOREVER, SECOND

# How far apart two sources may date one write.
TWIN_WINDOW = 10 * SECOND
# Each namespace's books keep, as the spec under this key, the extended name of every known class ("" for none).
EXTENDED_NAMES = f"{DEVICE_CLASSES}/"
TIME_OF: Callable[[Entry], int] = attrgetter("at")


class ScopeTags(msgspec.Struct, gc=False):
    """An object's scope sets before and after an entry, as JSON, or "" where they are not known."""

    old: str = ""
    new: str = ""


class Lag(NamedTuple):
    """A period in which the charges lag a listing of a kind, until the log shows the same write."""

    resource: str
    since: int
    until: int


class Awaited(NamedTuple):
    """A period in which a write to a `target` could change what was folded, if it is one that `matters`.

    The target is a resource and a name, which is "" for a whole collection.
    """

    since: int
    until: int
    target: tuple[str, str]
    matters: Callable[[Entry], bool]


class Denial(NamedTuple):
    """A request that was answered with 403, or that a quota made fail. `workload` is its object's controller."""

    at: int
    position: int
    type: str
    resource: str
    name: str
    operation: str
    workload: str
    actor: str
    reason: str
    quota: str
    message: str


class Past:
    """What was folded before this state was taken up. This one is empty; the store has another."""

    def versions(self, keys: list[str], at: int = FOREVER) -> dict[str, Version]:
        return {}

    def entries(self, since: int, until: int) -> list[Entry]:
        return []

    def denied_since(self, since: int) -> bool:
        return False


class FoldState:
    """Objects are keyed by `resource/name`."""

    def __init__(self, namespace: str, costing: Costing, coverage: Coverage, serial: int = 0) -> None:
        self.namespace, self.coverage, self.past = namespace, coverage, Past()
        self.namespaced, self.terms_for = bool(namespace), costing.terms
        self.time = BEGINNING
        self.serial = self.stored_serial = serial
        self.versions: dict[str, Version | None] = {}
        # An object that `versions` lacks has not been seen after this moment.
        self.forgotten_until = BEGINNING
        self.charges: dict[str, Charge] = {}
        self.open_doubts: dict[str, list[Doubt]] = {}
        self.anchors: list[Anchor] = []
        self.nameless: dict[str, list[str]] = defaultdict(list)
        # The keys of the live device claims, by owner.
        self.claims: dict[str, set[str]] = {}
        self.effects: list[Effect] = []
        # The scope sets of the entry that is being folded, and of those that have been, by position.
        self.scopes = ScopeTags()
        self.tags: dict[int, ScopeTags] = {}
        # Periods whose judging depends on an entry at their end, so that no mark may lie inside one.
        self.revised: list[tuple[int, int]] = []
        self.awaited: list[Awaited] = []
        self.lagging: list[Lag] = []
        self.folding: list[Entry] = []
        # Entries that are folded before their own time, and those that are folded after it, with that time.
        self.hoisted: set[int] = set()
        self.delayed: dict[int, int] = {}
        # By resource and name, for the resources that were asked about.
        self._writes: dict[str, dict[str, list[Entry]]] = {}
        self._times: list[int] = []
        self._stretches: dict[str, Stretches] = {}
        self.unstored = Unstored()

    def begin(self, entries: list[Entry], coverage: Coverage, past: Past) -> None:
        self.folding, self._writes, self._times, self.past = entries, {}, [], past
        self.hoisted, self.delayed, self.tags = set(), {}, {}
        if coverage is not self.coverage:
            self.coverage, self._stretches = coverage, {}

    def can_go_on_with(self, entries: list[Entry]) -> bool:
        """Whether entries in fold order can simply be folded on top."""
        if entries and entries[0].at <= max([self.time, *(until - 1 for _, until in self.revised)]):
            return False
        by_target = defaultdict(list)
        for one in self.awaited:
            by_target[one.target].append(one)
        return not any(
            entry.at < one.until and one.matters(entry)
            for entry in between(entries, BEGINNING, max((one.until for one in self.awaited), default=BEGINNING))
            for one in by_target.get((entry.resource, entry.name), ())
        )

    def undecided_since(self, at: int) -> int:
        """If later entries have a say in this moment, from when on they have. Or else FOREVER."""
        periods = chain[tuple[int, int] | Awaited](self.revised, self.awaited)
        return min((period[0] for period in periods if period[0] <= at < period[1]), default=FOREVER)

    def forget_until(self, at: int) -> None:
        self.revised = [period for period in self.revised if period[1] > at]
        self.awaited = [period for period in self.awaited if period.until > at]
        self.lagging = [period for period in self.lagging if period.until > at]

    def hand_over(self) -> "Unstored":
        """To the store, which then knows of the objects that have gone."""
        new, self.unstored, self.stored_serial = self.unstored, Unstored(), self.serial
        # Those that have just gone are kept too, or each of the next creates would have to ask the store about them.
        recent = self.time - 2 * TWIN_WINDOW
        for key in self.versions.keys() - self.charges.keys() - {EXTENDED_NAMES}:
            if not (version := self.versions[key]) or (version.gone and version.at <= recent):
                del self.versions[key]
                self.forgotten_until = max(self.forgotten_until, version.at if version else BEGINNING)
        return new

    def stretches(self, resource: str) -> Stretches:
        if (found := self._stretches.get(resource)) is None:
            found = self._stretches[resource] = self.coverage.stretches(self.namespace, resource)
        return found

    def fetch(self, keys: Iterable[str]) -> None:
        if missing := [key for key in keys if key not in self.versions]:
            self.versions |= dict.fromkeys(missing) | self.past.versions(missing)

    def version(self, key: str) -> Version | None:
        if key not in self.versions:
            self.fetch([key])
        return self.versions[key]

    def live(self, wanted: Callable[[str], bool]) -> list[tuple[str, Version]]:
        """The objects of the wanted resources, in an order that doesn't depend on how they were loaded."""
        keys = sorted(key for key, charge in self.charges.items() if wanted(charge.resource))
        self.fetch(keys)
        return [(key, version) for key in keys if (version := self.versions[key])]

    def upcoming(self, entry: Entry) -> list[Entry]:
        """The audit log's other entries on the same object, from this one's time until the twin window ends."""
        others = self.writes_to(entry.resource, entry.name, entry.at, entry.at + TWIN_WINDOW)
        return [other for other in others if other.position != entry.position]

    def writes_to(self, resource: str, name: str, since: int, until: int) -> list[Entry]:
        """The admitted writes among the entries that are being folded."""
        if (by_name := self._writes.get(resource)) is None:
            by_name = self._writes[resource] = defaultdict(list)
            for other in self.folding:
                if other.resource == resource and other.type == WRITE and other.outcome == "admitted":
                    by_name[other.name].append(other)
        return between(by_name.get(name, []), since, until)

    def nearby(self, since: int, until: int) -> list[Entry]:
        earlier = self.past.entries(since, min(until, self.time)) if since <= self.time else []
        self._times = times = self._times or list(map(TIME_OF, self.folding))
        return earlier + self.folding[bisect_left(times, since) : bisect_right(times, until)]

    def keep(self, key: str, version: Version, entry: Entry, *, derived: bool = True) -> None:
        self.versions[key] = version
        encoded = msgspec.json.encode(version).decode() if derived or entry.position in self.delayed else ""
        self.unstored.versions[key][entry.at] = (entry.position, encoded)

    def recharge(
        self, key: str, terms: Terms | None, uid: str, at: int, entry: Entry, *, seen: bool = True, status: str = ""
    ) -> None:
        """Close the object's charge at `at`, and open one on new terms, if any. Unless `seen`, the time is inferred."""
        old, new = self.charges.pop(key, None), None
        resource, _, name = key.partition("/")
        if old is not None:
            at = max(at, old.since)
            old.until, old.closed_at, old.closed_by = at, entry.at, entry.position
            if old.serial <= self.stored_serial:
                self.unstored.closed_charges.append(old)
        if terms is not None:
            self.serial += 1
            new = self.charges[key] = Charge(
                self.namespace, self.serial, resource, name, uid, at, FOREVER, entry.at, FOREVER, entry.position, 0,
                status if resource == QUOTAS else "", terms,
            )  # fmt: skip
            self.unstored.charges.append(new)
        if resource == RESOURCE_CLAIMS:
            self.index_claim(key, old, new)
        self.effects.append(Recharged(at, old, new, entry if seen else None))
        if at < entry.at:
            self.revise(resource, at, entry)

    def index_claim(self, key: str, old: Charge | None, new: Charge | None) -> None:
        if old is not None and (rest := self.claims.pop(old.terms.owner, set()) - {key}):
            self.claims[old.terms.owner] = rest
        if new is not None and new.terms.owner:
            self.claims.setdefault(new.terms.owner, set()).add(key)

    def doubt(
        self,
        key: str,
        aspect: str,
        since: int,
        until: int,
        entry: Entry,
        reason: str,
        *,
        scopes: str = "",
        open: bool = False,
    ) -> None:
        """A doubt that lasts for ever, or is marked `open`, stands until `resolve`."""
        if since >= until:
            return
        resource, _, name = key.partition("/")
        closed_at = FOREVER if open or until == FOREVER else entry.at
        self.serial += 1
        doubt = Doubt(
            self.namespace, self.serial, resource, name, aspect, scopes, reason, since, until, entry.at, closed_at, 0,
            entry.position,
        )  # fmt: skip
        self.unstored.doubts.append(doubt)
        if closed_at == FOREVER:
            self.open_doubts.setdefault(key, []).append(doubt)
        self._tell_doubt(doubt, since, until, +1, entry)

    def resolve(self, key: str, entry: Entry, *, withdraw: bool = False, reason: str = "") -> None:
        """End an object's open doubts now, or `withdraw` them as if they had never been. A `reason` picks some."""
        for doubt in self.open_doubts.pop(key, ()):
            if reason and doubt.reason != reason:
                self.open_doubts.setdefault(key, []).append(doubt)
                continue
            doubt.closed_at, doubt.withdrawn = entry.at, int(withdraw)
            if doubt.serial <= self.stored_serial:
                self.unstored.closed_doubts.append(doubt)
            if doubt.ends < doubt.until:
                self._tell_doubt(doubt, doubt.ends, doubt.until, -1, entry)

    def _tell_doubt(self, doubt: Doubt, since: int, until: int, by: int, entry: Entry) -> None:
        self.effects.append(DoubtChanged(since, doubt.concern, by))
        if until < FOREVER:
            self.effects.append(DoubtChanged(until, doubt.concern, -by))
        if since < entry.at:
            self.revise(doubt.resource, since, entry)

    def await_more(self, entry: Entry, name: str, matters: Callable[[Entry], bool] = lambda _: True) -> None:
        """A write of this kind and name, dated a little later and yet to arrive, could change what an entry means."""
        self.awaited.append(Awaited(entry.at, entry.at + CLOCK_SKEW + 1, (entry.resource, name), matters))

    def anchor(self, resources: tuple[str, ...], entry: Entry) -> None:
        for resource in resources:
            start = self.stretches(resource).unbroken_since(entry.at)
            if resource != ALL_KINDS and start < entry.at and self.last_anchor(resource) < start:
                self.revised.append((start, entry.at))
        self.serial += 1
        self.anchors.append(Anchor(entry.at, resources))
        self.unstored.anchors[self.serial] = self.anchors[-1]
        self.effects.append(AllKnown(entry.at, resources))

    def last_anchor(self, resource: str) -> int:
        anchors = (a.at for a in reversed(self.anchors) if resource in a.resources or ALL_KINDS in a.resources)
        return next(anchors, BEGINNING)

    def revise(self, resource: str, since: int, entry: Entry) -> None:
        """Nothing is judged where no figure can be complete, so only an anchored past needs judging again."""
        latest = (
            self.anchors[-1].at if self.anchors and resource in (QUOTAS, LIMIT_RANGES) else self.last_anchor(resource)
        )
        if latest > BEGINNING and latest >= self.stretches(resource).unbroken_since(since):
            self.revised.append((since, entry.at))


class Unstored:
    """What the store has yet to be given. An anchor goes by its serial number."""

    def __init__(self) -> None:
        # By key and time: the entry's position, and the version as JSON unless it is simply that entry's object.
        self.versions: dict[str, dict[int, tuple[int, str]]] = defaultdict(dict)
        self.charges: list[Charge] = []
        self.closed_charges: list[Charge] = []
        self.doubts: list[Doubt] = []
        self.closed_doubts: list[Doubt] = []
        self.anchors: dict[int, Anchor] = {}
        self.denials: list[Denial] = []
        self.last_denial = BEGINNING


def between(entries: list[Entry], since: int, until: int) -> list[Entry]:
    return entries[bisect_left(entries, since, key=TIME_OF) : bisect_right(entries, until, key=TIME_OF)]
