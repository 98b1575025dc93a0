"""What the writer knows of one kind's watch: how far it may be vouched for, and when to list it."""

from typing import NamedTuple

from ledger.journal.batches import Damage
from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE, Observation
from ledger.quota.objects import AUTOSCALERS
from ledger.quota.quotas import QUOTA_KINDS
from ledger.sources.live.follower import SILENCE, SeenUpTo
from ledger.sources.live.kinds import FAILED_CREATES, Target, counted_by
from ledger.sources.live.listing import Listing
from ledger.times import DAY, FOREVER, MINUTE, SECOND

# Watches do lose events, though rarely, and a listing of a large cluster is dear.
RELIST_EVERY = 30 * MINUTE
_RELIST_AFTER_FAILURE = 5 * SECOND
# However often the watch breaks, listing takes at most a fifth of the time.
_REST_PER_LISTING = 4


def cursor_name(target: Target) -> str:
    return f"watch/{target.namespace or '*'}/{target.resource}"


def resume(cursor: str) -> SeenUpTo:
    """A cursor is a version, then the time up to which the kind was vouched for, if it was."""
    version, _, until = cursor.partition(" ")
    return SeenUpTo(version, int(until), int(until)) if until else SeenUpTo(version)


class _Seen(NamedTuple):
    """An object as last seen. `autoscaling` is all that is stored of an autoscaler, and empty for other kinds."""

    version: int
    at: int
    namespace: str
    autoscaling: str


def _seen(one: Observation) -> _Seen:
    return _Seen(one.version, one.at, one.namespace, one.metadata + one.spec if one.resource == AUTOSCALERS else "")


class Track:
    def __init__(self, target: Target, started: int) -> None:
        self.target, self.progress, self._started = target, SeenUpTo(), started
        self._vouched_since: int | None = None
        self._vouched_until = 0
        # A stretch is a period without a gap. Each needs a listing to be of use, and the horizon waits a little for it.
        self._first_listed = FOREVER
        self._unlisted_since = started
        self._last_listed: int | None = None
        self._list_not_before = self._last_claimed = 0
        self.is_listing = False
        # The objects recorded in this stretch, by uid.
        self._known: dict[str, _Seen] = {}
        # The objects on which the last listing and the watch disagree: namespace, and the version that would settle it.
        self._disputed: dict[str, tuple[str, int]] = {}
        self._disputed_period = (0, 0)
        # The changes that arrived while a listing was under way, by uid.
        self._overtaking: set[str] = set()
        # For a kind of quota: what each one counts, by uid.
        self.counted: dict[str, frozenset[Target]] = {}

    def advance(self, progress: SeenUpTo, change: Observation | None, at: int) -> list[Observation]:
        """What there is to record. Not an autoscaler's status, which changes several times a minute and isn't kept."""
        if progress.since != self.progress.since:
            if self._first_listed != FOREVER:
                self._unlisted_since = at
            self._first_listed, self._last_listed, self._known, self._disputed = FOREVER, None, {}, {}
        if self.progress.refused and not progress.refused:
            self._list_not_before = 0
        self.progress = progress
        if change is None or not change.uid:
            return [change] if change else []
        if change.uid in self._disputed and change.version >= self._disputed[change.uid][1]:
            del self._disputed[change.uid]
        if self.is_listing:
            self._overtaking.add(change.uid)
        if change.operation == "delete":
            self._known.pop(change.uid, None)
            self.counted.pop(change.uid, None)
            return [change]
        before, self._known[change.uid] = self._known.get(change.uid), (seen := _seen(change))
        if change.resource in QUOTA_KINDS:
            self.counted[change.uid] = counted_by(change)
        return [] if before and seen.autoscaling and seen.autoscaling == before.autoscaling else [change]

    def begin_at(self, at: int) -> None:
        """Vouch for nothing earlier, unless this stretch goes on from a cursor."""
        if self.progress.since is not None and self.progress.since >= self._started:
            self._vouched_until = at

    def wants_listing(self, at: int) -> bool:
        if self.is_listing or self.progress.since is None or at < self._list_not_before:
            return False
        return self._last_listed is None or at - self._last_listed >= RELIST_EVERY

    def listing_failed(self, at: int) -> None:
        self._list_not_before = at + (RELIST_EVERY if self.progress.refused else _RELIST_AFTER_FAILURE)
        self.is_listing, self._overtaking = False, set()

    def listed(self, listing: Listing, at: int, *, in_doubt: bool) -> list[Observation]:
        """What there is to record: the claims, and the objects that this stretch has not recorded like this.

        Claims name every object of every namespace. Where they would only bear out the watch, one set a day will do.
        """
        self.is_listing, self._list_not_before = False, at + (at - listing.at) * _REST_PER_LISTING
        overtaking, self._overtaking = self._overtaking, set()
        if self.target.resource in QUOTA_KINDS:
            self.counted = {uid: counted for uid, counted in self.counted.items() if uid in overtaking}
            self.counted |= {quota.uid: counted_by(quota) for quota in listing.items if quota.uid not in overtaking}
        if self.progress.since is None or listing.at < self.progress.since:
            return listing.items + listing.claims()
        known, in_full = self._known, self._last_listed is None
        news = [item for item in listing.items if in_full or not _holds(known.get(item.uid), item)]
        present = {item.uid for item in listing.items}
        if self._last_listed is not None and self.target.resource != FAILED_CREATES:
            disputed = {uid: (held.namespace, 0) for uid, held in known.items() if uid not in present}
            disputed |= {item.uid: (item.namespace, item.version) for item in news if _is_newer(item, known)}
            self._disputed = {uid: dispute for uid, dispute in disputed.items() if uid not in overtaking}
            self._disputed_period = (self._last_listed, listing.at)
        self._known = {uid: held for uid, held in known.items() if uid in present or uid in overtaking}
        for item in news:
            if item.uid and item.uid not in overtaking:
                self._known[item.uid] = _seen(item)
        self._first_listed, self._last_listed = min(self._first_listed, listing.at), listing.at
        is_as_known = not (in_full or news or known.keys() - present)
        if is_as_known and not in_doubt and listing.at - self._last_claimed < DAY:
            return []
        self._last_claimed = listing.at
        return news + listing.claims()

    def losses(self) -> list[Damage]:
        """What a listing showed and the watch has had time to deliver, but didn't, was lost since the one before."""
        since, until = self._disputed_period
        if not self._disputed or self.progress.until < until + SILENCE:
            return []
        namespaces, self._disputed = sorted({namespace for namespace, _ in self._disputed.values()}), {}
        self._known, self._last_listed = {}, None  # That makes a gap, so a listing in full must follow.
        where = "the watch, which lost a change"
        places = (None if namespace in (CLUSTER_WIDE, EVERY_NAMESPACE) else namespace for namespace in namespaces)
        return [Damage(since, until, where, self.target.resource, place) for place in places]

    def is_healthy(self, at: int) -> bool:
        """Whether the common time should wait for this kind."""
        if self.progress.refused or self.target.resource == FAILED_CREATES:
            return False
        return self.progress.since is not None and at - self.progress.until <= SILENCE

    def holds_back(self, common: int, at: int) -> bool:
        """Whether a horizon at `common` would show as incomplete what is about to be listed."""
        if self.progress.refused or self.target.resource == FAILED_CREATES:
            return False
        return common < self._first_listed and at - self._unlisted_since <= SILENCE

    def is_about_to_begin(self, common: int, at: int) -> bool:
        """Whether a stretch has begun, of which nothing can be vouched for just yet."""
        since = self.progress.since
        if since is None or self._vouched_since == since or not self.is_healthy(at):
            return False
        start = max(since, self._vouched_until)
        return min(self.progress.until, common) <= start and at - start <= SILENCE

    def vouch(self, common: int) -> tuple[int, int] | None:
        """The period that is newly vouched for, which touches the one before unless there was a gap."""
        if self.progress.since is None:
            return None
        since, until = max(self.progress.since, self._vouched_until), min(self.progress.until, common)
        if since >= until:
            return None
        self._vouched_since, self._vouched_until = self.progress.since, until
        return since, until

    def cursor(self) -> str:
        version, since = self.progress.version, self.progress.since
        return version if since is None else f"{version} {max(since, self._vouched_until)}"


def _holds(held: _Seen | None, item: Observation) -> bool:
    return held is not None and held.version == item.version != 0 and held.at <= item.at


def _is_newer(item: Observation, known: dict[str, _Seen]) -> bool:
    return item.uid not in known or known[item.uid].version < item.version
