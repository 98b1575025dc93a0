"""A bucket's logs as one batch for each cluster, which goes on from run to run.

An object may be one shard of its minutes, so its entries are recorded at once, but it vouches for nothing by itself.
The batch vouches at the end of a run that has read every object. So no shard repairs the damage of another, and
no retraction can take entries away and leave their time vouched for.

An object is remembered only after its entries are committed. A run that is killed in between reads it again.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from ledger.coverage.vouching import DEFAULT_JOIN
from ledger.errors import LedgerError
from ledger.journal.batches import Damage, Span
from ledger.journal.buckets import read_bucket, save_stamps, swap_state
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.recording.batch import Batch
from ledger.recording.recorder import Recorder
from ledger.sources.bucket.settling import LONGEST_OBJECT, Delivered, arrived_until, widened
from ledger.sources.chunks import ParsedChunk
from ledger.store.batches import read_batch
from ledger.store.store import Store
from ledger.times import BEGINNING, FOREVER


class _State(msgspec.Struct):
    """`listed_at` is of the last run that read every object. `saves` lets two runs notice each other."""

    clusters: dict[str, Delivered] = {}
    listed_at: int | None = None
    saves: int = 0


@dataclass
class _Log:
    """One cluster's part of one log."""

    batch: Batch
    spans: list[Span] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    is_cut: bool = False


class Feed:
    """For one run. `key` names what is remembered, and `listed_at` is a moment before the listing began."""

    def __init__(
        self,
        database: Database,
        recorder: Callable[[str], Recorder],
        url: str,
        key: str,
        listed_at: int,
        delay: int,
        join: int | None,
    ) -> None:
        self._database, self._recorder, self._url, self._key = database, recorder, url, key
        self._listed_at, self._delay, self._stated_join = listed_at, delay, join
        self._join, self._arrived = DEFAULT_JOIN if join is None else join, arrived_until(listed_at, delay)
        self._logs: list[tuple[str, _Log]] = []
        self._open: dict[str, _Log] = {}
        self._is_refused = False
        # The objects that brought entries for a time that had been vouched for.
        self.too_late: list[str] = []
        # And those that are whole now, though their damage has been recorded.
        self.mended: list[str] = []
        with database.reading() as connection:
            self._saved, self.stamps = read_bucket(connection, key)
            self._state = msgspec.json.decode(self._saved or "{}", type=_State)
            stores = {cluster.name: Store(connection, cluster) for cluster in find_clusters(connection)}
            batches = [read_batch(stores[name], one.batch) for name, one in self.clusters.items() if one.batch]
        self._cuts = {name: store.cluster.pruned_before for name, store in stores.items()}
        if any(batch is None or batch.retracted_at for batch in batches):
            self._start_afresh()

    @property
    def clusters(self) -> dict[str, Delivered]:
        return self._state.clusters

    def _start_afresh(self) -> None:
        self._state = _State(saves=self._state.saves)
        self.remember({}, list(self.stamps))
        self.stamps = {}

    def begin(self, cluster: str) -> Batch:
        self._open[cluster] = log = _Log(self._batch(cluster))
        self._logs.append((cluster, log))
        return log.batch

    def withhold(self, cluster: str, chunk: ParsedChunk) -> ParsedChunk:
        """The chunk without what it would vouch for."""
        log = self._open[cluster]
        log.spans += chunk.spans
        log.damage += chunk.damage
        # Before the horizon there are marks to go back to. Past it, each late entry has all the others counted again.
        # So a long backlog moves the horizon along, with a span that holds for no kind.
        known = self.clusters[cluster]
        since = min((span.since for span in (*known.spans, *chunk.spans)), default=FOREVER)
        until = max((span.until for span in chunk.spans), default=BEGINNING)
        until = min(until, self._listed_at - self._delay - self._join - LONGEST_OBJECT)
        is_backlog = since <= until and until > (known.vouched_until or BEGINNING)
        return replace(chunk, spans=[Span(since, until, resources=())] * is_backlog, damage=[])

    def end(self, is_cut: bool) -> None:
        """Of one log, whose batches are committed. A tar or zip file has several."""
        for cluster, log in self._open.items():
            log.is_cut, self.clusters[cluster].batch = is_cut, log.batch.number
        self._open = {}

    def refuse(self) -> None:
        """The rest of the object is not recorded, whatever of it has been."""
        self._is_refused = True

    def close_object(self, name: str, stamp: str, is_read: bool) -> bool:
        """Whether it is done with. If not, the next run tries it again."""
        is_read &= not self._is_refused
        logs, self._logs, self._is_refused = self._logs, [], False
        for cluster, log in logs:
            self._note_lateness(name, self.clusters[cluster], log.batch.earliest_added)
        if is_read:
            for known in self.clusters.values():
                known.damage.pop(name, None)
            for cluster, log in logs:
                self._count(name, cluster, log)
        self.remember({name: stamp} if is_read else {})
        return is_read

    def _count(self, name: str, cluster: str, log: _Log) -> None:
        known, cut = self.clusters[cluster], self._cuts.get(cluster, BEGINNING)
        if damage := widened(name, log.damage, log.spans, log.is_cut):
            known.damage.setdefault(name, []).extend(damage)
        elif name in known.damaged:
            known.damaged.remove(name)
            self.mended.append(name)
        # An export that lacks events shows that only at its end. And what a prune kept out stays out if that is undone.
        if all(span.resources is None for span in log.spans):
            known.cover((replace(one, since=max(one.since, cut)) for one in log.spans if one.until >= cut), self._join)

    def _note_lateness(self, name: str, known: Delivered, earliest: int) -> None:
        """An entry that the last run should have found shows that delivery is behind, so more may follow."""
        if self._delay and self._state.listed_at is not None and earliest < self._state.listed_at - self._delay:
            known.holds.append((earliest, self._listed_at + self._delay))
        if any(span.since <= earliest <= span.until for span in known.vouched):
            self.too_late.append(name)

    def settle(self, has_read_all: bool) -> None:
        """Vouch for what has arrived. If an object is unread, nobody knows which time it holds."""
        self.remember({})
        for cluster, known in self.clusters.items():
            known.holds = [hold for hold in known.holds if self._delay and hold[1] > self._listed_at]
            settled = known.settled(self._arrived, self._join) if has_read_all else []
            spans, damage = [one for one in settled if one not in known.vouched], known.take_damage(self._arrived)
            if spans or damage:
                with self._batch(cluster) as batch:
                    batch.record([], spans, damage)
                known.batch = batch.number
            if max((span.until for span in settled), default=BEGINNING) >= (known.vouched_until or BEGINNING):
                known.vouched = settled
        if has_read_all:
            self._state.listed_at = self._listed_at
        self.remember({})

    def remember(self, stamps: Mapping[str, str], forgotten: Iterable[str] = ()) -> None:
        self._state.saves += 1
        state = msgspec.json.encode(self._state).decode()
        with self._database.writing() as connection:
            if not swap_state(connection, self._key, self._saved, state):
                raise LedgerError(f"another import of {self._url} is running, so this one stops")
            save_stamps(connection, self._key, stamps, forgotten)
        self._saved = state

    def _batch(self, cluster: str) -> Batch:
        batch = self._recorder(cluster).batch("log", self._url, self._stated_join)
        batch.go_on_with(self.clusters.setdefault(cluster, Delivered()).batch)
        return batch
