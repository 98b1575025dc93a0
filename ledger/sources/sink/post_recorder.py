"""Recording one cluster's posts, and what all of its servers together can vouch for."""

import logging
import socket
from threading import Lock
from typing import NamedTuple

import msgspec

from ledger.coverage.periods import Period
from ledger.journal.batches import Damage, Span
from ledger.journal.chain import seal
from ledger.journal.cursors import read_cursors, save_cursors
from ledger.journal.entries import find_positions, find_stored
from ledger.journal.observations import Observation
from ledger.recording.batch import Batch
from ledger.recording.locked_cluster import LockedCluster
from ledger.recording.projector import LongRecount
from ledger.recording.recorder import Recorder
from ledger.sources.sink.listening import Listening, Timing, is_old, united, vouched, with_post
from ledger.sources.sink.posts import Post
from ledger.store.store import Store
from ledger.times import BEGINNING, FOREVER, MINUTE, format_time, now

_CURSOR = "sink"
# After this long with no server listening, the next one starts a batch of its own.
_NEW_BATCH_AFTER = MINUTE
_MOST_REFUSALS = 1000

log = logging.getLogger(__name__)


class RefusedPost(NamedTuple):
    """A post that this server did not keep. A post commits whole, so its `samples` show whether a retry got in."""

    events: Period
    samples: list[Observation]
    retried_by: int

    def as_damage(self) -> Damage:
        first, last = self.events
        return Damage(first - 1, last + 1, f"a post that was refused, with events from {format_time(first)}")


class _Shared(msgspec.Struct):
    """Each server sees only some posts, so all share a batch: none repairs the damage of another, or goes alone."""

    batch: int | None = None
    listenings: tuple[Listening, ...] = msgspec.field(default=(), name="shifts")


class PostRecorder:
    """For one thread at a time. `awake` is this server's unbroken time up to a post's arrival, or a heartbeat."""

    def __init__(self, recorder: Recorder, timing: Timing) -> None:
        self.recorder, self._timing = recorder, timing
        self._refused: list[RefusedPost] = []
        self._refusing, self._caller_defers = Lock(), False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._batch: Batch = self.recorder.batch("sink", f"audit sink on {socket.gethostname()}")
        self._own: Listening | None = None
        self._vouched: set[Period] = set()

    def note_refusal(self, post: Post | None, at: int) -> None:
        """From any thread. A post that was never read can be the API server's only while the cluster is heard."""
        (delay, silence), own = self._timing, self._own
        if post and (post.observations or post.damage):
            samples = [] if post.damage else [post.observations[0], post.observations[-1]]
            refused = RefusedPost(post.events, samples, at + delay)
        elif not post and own and own.heard and at - own.heard[-1].until <= silence:
            refused = RefusedPost((at - delay, at), [], at)
        else:
            return
        with self._refusing:
            if all(earlier.events != refused.events for earlier in self._refused):
                self._refused.append(refused)
            if len(self._refused) > _MOST_REFUSALS:
                ends = [end for each in self._refused for end in each.events]
                self._refused = [RefusedPost((min(ends), max(ends)), [], at)]

    def beat(self, awake: Period, *, last: bool = False) -> None:
        """Only a post proves that the API server can reach this server, so until then it vouches for nothing."""
        if self._own or self._refused:
            self.record(None, awake, last=last)

    def record_aside(self, post: Post) -> None:
        """From any thread, for a post that raised LongRecount. It takes as long as a replay, and blocks no other."""
        try:
            with self.recorder.another().batch("sink", f"a late post to {socket.gethostname()}") as batch:
                batch.record(post.observations)
        except BaseException:
            self.note_refusal(post, now())
            raise

    def record(self, post: Post | None, awake: Period, *, last: bool = False, briefly: bool = False) -> None:
        """If it is to be done `briefly`, an old post for which much must be counted again raises LongRecount."""
        self._caller_defers = briefly and post is not None and is_old(post.events, awake[1], self._timing)
        try:
            with self.recorder.locked() as locked:
                own, spans, closed = self._record(locked, post, awake, FOREVER if last else awake[1])
        except BaseException as error:
            if post and not isinstance(error, LongRecount):
                self.note_refusal(post, awake[1])
            raise
        self._own, self._vouched = own, spans
        with self._refusing:
            self._refused = [refused for refused in self._refused if refused.events not in closed]

    def _record(
        self, locked: LockedCluster, post: Post | None, awake: Period, now: int
    ) -> tuple[Listening | None, set[Period], set[Period]]:
        """This server's time of listening, all that is vouched for, and the refusals that are no longer awaited."""
        store, cluster = locked.store, locked.store.cluster
        shared, known_damage, is_first = self._read_shared(locked, awake[0])
        own = self._own
        own = own and Listening(*awake, own.heard * (own.since == awake[0]), own.recorded)
        if post:
            own = with_post(own or Listening(*awake), post.events, self._timing)
        if own:
            joining = msgspec.structs.replace(own, since=BEGINNING) if is_first else own
            shared.listenings = united([*shared.listenings, joining], self._timing)

        observations = _not_held(store, post.observations, shared.batch) if post else []
        refusals = list(self._refused)
        others = [refused for refused in refusals if not post or refused.events != post.events]
        missing = [refused for refused in others if not _got_in(store, refused)]
        awaited = [refused for refused in missing if refused.retried_by > now]
        lost = [refused.as_damage() for refused in missing if refused.retried_by <= now]
        damage = [each for each in dict.fromkeys([*lost, *(post.damage if post else ())]) if each not in known_damage]
        for each in damage:
            log.warning("events were lost", extra={"cluster": cluster.name, "where": each.where})

        spans = self._vouched
        # A post with nothing new leaves the passing of time to the heartbeat, so that a retry appends nothing.
        if not post or observations or is_old(post.events, awake[1], self._timing):
            spans = {
                _before(period, awaited)
                for listening in shared.listenings
                for period in vouched(listening, self._timing)
            }
        self._batch.number, self._batch.caller_defers = shared.batch, self._caller_defers
        self._batch.record(observations, [Span(*period) for period in sorted(spans - self._vouched)], damage)
        shared.batch = self._batch.number
        save_cursors(store.connection, cluster, {_CURSOR: msgspec.json.encode(shared).decode()})
        return own, spans, {r.events for r in refusals} - {r.events for r in awaited}

    def _read_shared(self, locked: LockedCluster, since: int) -> tuple[_Shared, set[Damage], bool]:
        text = read_cursors(locked.store.connection, self.recorder.name).get(_CURSOR)
        shared = msgspec.json.decode(text or "{}", type=_Shared)
        if shared.batch is None:
            return shared, set(), text is None
        batch = locked.counting_batch(shared.batch)
        if batch is None or self._batch.number not in (None, shared.batch):
            self._start_afresh()
        deserted = not self._own and all(listening.until < since - _NEW_BATCH_AFTER for listening in shared.listenings)
        if batch is None or deserted:
            return _Shared(), set(), False
        return shared, set(batch.vouches.damage), False


def _before(period: Period, awaited: list[RefusedPost]) -> Period:
    """A span can't be taken back, so it stops short of a post that may never come again."""
    since, until = period
    return since, min([until, *(r.events[0] - 1 for r in awaited if r.events[1] >= since)])


def _positions(store: Store, observations: list[Observation]) -> list[int | None]:
    for observation in observations:
        seal(observation)
    stored = find_stored(store.connection, store.cluster, observations)
    return [stored.get((observation.at, observation.fingerprint)) for observation in observations]


def _got_in(store: Store, refused: RefusedPost) -> bool:
    return bool(refused.samples) and all(_positions(store, refused.samples))


def _not_held(store: Store, observations: list[Observation], batch: int | None) -> list[Observation]:
    """Leave out what the sink's own batch holds, or the recorder would append a note of each retry."""
    positions = _positions(store, observations)
    stored = [position for position in positions if position] if batch else []
    held = set(find_positions(store.connection, store.cluster, among=stored, batch=batch))
    return [observation for observation, position in zip(observations, positions, strict=True) if position not in held]
