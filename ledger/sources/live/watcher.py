"""Recording a live cluster: a thread follows each kind, and one writer commits for all of them."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ledger.errors import DatabaseError, LedgerError
from ledger.journal.observations import Observation
from ledger.quota.objects import QUOTAS
from ledger.quota.quotas import QUOTA_KINDS
from ledger.recording.batch import Batch
from ledger.recording.recorder import Recorder
from ledger.sources.live.api import Api, ClusterError
from ledger.sources.live.follower import BRIEF, SILENCE, Follower, SeenUpTo
from ledger.sources.live.kinds import FAILED_CREATES, Target, counted_by, locate, standard_targets, targets_for
from ledger.sources.live.listing import Listing, list_target, spans_of
from ledger.sources.live.track import Track, cursor_name, resume
from ledger.times import SECOND, now

# When it is full, the followers stop reading. What they miss meanwhile becomes a gap.
QUEUE_SIZE = 50_000
_COMMIT_EVERY = SECOND
_HEARTBEAT_EVERY = 5 * SECOND
_TICK_SECONDS = 0.1
_PARALLEL_LISTS = 6
_LONGEST_RETRY_SECONDS = 5
# Within Kubernetes' default grace period of 30 s.
_LAST_COMMIT_WITHIN = 20 * SECOND

log = logging.getLogger(__name__)


class Watcher:
    """`run` lasts until `stop`. All state belongs to its thread: the others hand it work through the queue."""

    def __init__(self, api: Api, recorder: Recorder, batch: Batch, namespace: str | None) -> None:
        self._api, self._recorder, self._batch, self._namespace = api, recorder, batch, namespace
        self._cursors = recorder.cursors()
        self._inbox: queue.Queue[Callable[[], None]] = queue.Queue(QUEUE_SIZE)
        self._followers: dict[Target, Follower] = {}
        self._tracks: dict[Target, Track] = {}
        self._counted: frozenset[Target] | None = None
        self._pending: list[Observation] = []
        self._horizon = self._newest = self._committed_at = 0
        self._created, self._begun = now(), False
        self._stopped_at: int | None = None

    def stop(self) -> None:
        """Safe in a signal handler. `run` ends once the horizon has passed this moment."""
        self._stopped_at = self._stopped_at or now()

    def run(self) -> None:
        try:
            self._foresee_counted_kinds()
            while not self._is_done():
                time.sleep(_TICK_SECONDS)
                self._take_deliveries()
                self._follow_quotas()
                if self._has_begun():
                    self._start_listings()
                if now() - self._committed_at >= _COMMIT_EVERY:
                    self._commit()
            self._take_deliveries()
            self._commit(last=True)
        finally:
            for follower in self._followers.values():
                follower.stopping.set()

    def _foresee_counted_kinds(self) -> None:
        """So that they begin together with the others. The quotas' own watch takes over from its first listing."""
        target = Target(QUOTAS, self._namespace)
        self._follow_quotas()
        with suppress(ClusterError):
            quotas = list_target(self._api, target, locate(self._api, target), now()).items
            self._tracks[target].counted = {quota.uid: counted_by(quota) for quota in quotas}

    def _is_done(self) -> bool:
        if self._stopped_at is None:
            return False
        nothing_to_wait_for = not any(track.is_healthy(now()) for track in self._tracks.values())
        return nothing_to_wait_for or self._common_time() >= self._stopped_at or now() > self._stopped_at + SILENCE

    def _take_deliveries(self) -> None:
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()
        for target, follower in self._followers.items():
            if not follower.is_alive():
                raise LedgerError(f"the watch of {target} ended on an unexpected error")

    def _deliver(self, follower: Follower, progress: SeenUpTo, change: Observation | None) -> None:
        self._inbox.put(partial(self._on_progress, follower, progress, change))

    def _on_progress(self, follower: Follower, progress: SeenUpTo, change: Observation | None) -> None:
        if self._followers.get(follower.target) is follower:
            self._pending += self._tracks[follower.target].advance(progress, change, now())

    def _follow_quotas(self) -> None:
        counted = frozenset(t for track in self._tracks.values() for ts in track.counted.values() for t in ts)
        if counted == self._counted:
            return
        self._counted = counted
        wanted = targets_for(counted, self._namespace)
        wanted |= standard_targets(self._namespace) | {Target(FAILED_CREATES, self._namespace)}
        for target in self._followers.keys() - wanted:
            log.info("no longer counted", extra={"resource": str(target)})
            self._followers.pop(target).stopping.set()
            del self._tracks[target]
        for target in wanted - self._followers.keys():
            start = resume(self._cursors.pop(cursor_name(target), ""))
            self._tracks[target] = Track(target, now())
            self._followers[target] = Follower(self._api, target, start, self._deliver)
            self._followers[target].start()

    def _has_begun(self) -> bool:
        """The kinds begin together, or each would leave a gap of the milliseconds by which it trailed the first."""
        if not self._begun:
            tracks, at = self._tracks.values(), now()
            self._begun = at > self._created + BRIEF or all(track.progress != SeenUpTo() for track in tracks)
            for track in tracks if self._begun else ():
                track.begin_at(at)
        return self._begun

    def _start_listings(self) -> None:
        room = _PARALLEL_LISTS - sum(track.is_listing for track in self._tracks.values())
        due = [track for track in self._tracks.values() if track.wants_listing(now())]
        # Quotas first, since they say what else to follow.
        for track in sorted(due, key=lambda track: track.target.resource not in QUOTA_KINDS)[:room]:
            track.is_listing = True
            threading.Thread(target=self._list, args=(track,), name=f"list {track.target}", daemon=True).start()

    def _list(self, track: Track) -> None:
        listing, in_doubt = None, True
        try:
            listing = list_target(self._api, track.target, locate(self._api, track.target), now())
            with suppress(DatabaseError):
                in_doubt = self._recorder.has_doubts()
        except ClusterError as error:
            log.warning("cannot list", extra={"resource": str(track.target), "error": str(error)})
        finally:
            self._inbox.put(partial(self._on_listing, track, listing, in_doubt))

    def _on_listing(self, track: Track, listing: Listing | None, in_doubt: bool) -> None:
        if listing is None:
            track.listing_failed(now())
            return
        log.info("listed", extra={"resource": str(track.target), "objects": len(listing.items)})
        self._pending += track.listed(listing, now(), in_doubt=in_doubt)

    def _common_time(self) -> int:
        """The latest moment up to which every healthy kind has been seen."""
        at, tracks = now(), self._tracks.values()
        common = min((track.progress.until for track in tracks if track.is_healthy(at)), default=0)
        return self._horizon if any(track.holds_back(common, at) for track in tracks) else max(common, self._horizon)

    def _commit(self, *, last: bool = False) -> None:
        common = self._common_time()
        # Until a span shows the gap, new entries would be taken to follow on from the input before, however old.
        if not last and any(track.is_about_to_begin(common, now()) for track in self._tracks.values()):
            return
        damage = [loss for track in self._tracks.values() for loss in track.losses()]
        heartbeat_is_due = last or self._newest > self._horizon or now() - self._committed_at >= _HEARTBEAT_EVERY
        if not (self._pending or damage or (common > self._horizon and heartbeat_is_due)):
            return
        for loss in damage:
            log.warning("the watch lost a change", extra={"resource": loss.resource, "namespace": loss.namespace})
        spans = spans_of({target: new for target, track in self._tracks.items() if (new := track.vouch(common))})
        cursors = {
            cursor_name(target): track.cursor() for target, track in self._tracks.items() if track.progress.version
        }
        observations, self._pending = sorted(self._pending, key=lambda observation: observation.at), []
        self._keep_trying(partial(self._batch.record, observations, spans, damage, cursors))
        if spans and not self._horizon:
            log.info("recording", extra={"batch": self._batch.number})
        self._horizon, self._committed_at = common, now()
        self._newest = max(self._newest, observations[-1].at if observations else 0)

    def _keep_trying(self, record: Callable[[], None]) -> None:
        pause = _TICK_SECONDS
        while True:
            try:
                return record()
            except DatabaseError as error:
                if self._stopped_at is not None and now() > self._stopped_at + _LAST_COMMIT_WITHIN:
                    raise
                log.warning("cannot commit", extra={"error": str(error), "waiting": self._inbox.qsize()})
            time.sleep(pause := min(pause * 2, _LONGEST_RETRY_SECONDS))
