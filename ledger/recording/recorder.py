"""Recording observations: entries, projections and a source's cursors, all in one transaction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import msgspec
from sqlalchemy import Connection, select

from ledger.coverage.spans import Coverage
from ledger.errors import LedgerError
from ledger.journal import schema
from ledger.journal.batches import Chunk, Damage, Source, Span, current_user
from ledger.journal.chain import seal
from ledger.journal.clusters import Cluster, lock_cluster, save_cluster
from ledger.journal.database import Database, in_slices, insert_rows
from ledger.journal.entries import EntryWriter, find_stored
from ledger.journal.observations import CHUNK, Entry, Observation
from ledger.journal.rule_choice import rules_for
from ledger.quota.rules import Rules
from ledger.recording.projector import Projection, Projector, waiting_namespaces
from ledger.store import tables
from ledger.store.batches import coverage_of, read_batches, save_batches, save_gaps, with_chunk
from ledger.times import FOREVER, format_duration, now

_LONGEST_COMMIT = 100_000


class _Cache:
    """What a writer knew of its cluster when it last committed."""

    def __init__(self, connection: Connection, cluster: Cluster, rules: Rules) -> None:
        self.position, self.rebuilds = cluster.position, cluster.rebuilds
        self.projector, self.writer = Projector(cluster, rules), EntryWriter()
        self.batches = read_batches(connection, cluster)
        self.coverage = coverage_of(self.batches.values())

    def catch_up(self, connection: Connection, cluster: Cluster) -> None:
        if cluster.position != self.position:
            self.projector.forget_changed(connection, cluster, self.position)
            self.batches |= read_batches(connection, cluster, self.position)
            self.position, self.coverage = cluster.position, coverage_of(self.batches.values())

    @property
    def any_retracted(self) -> bool:
        return any(batch.retracted_at for batch in self.batches.values())


class Recorder:
    """One cluster's writer, for one thread at a time. `rules` and `settle` must be the cluster's, unless it is new."""

    def __init__(self, database: Database, cluster: str, rules: Rules | None = None, settle: int | None = None) -> None:
        self.database, self.name, self._rules, self._settle = database, cluster, rules, settle
        self._cache: _Cache | None = None
        self._open: tuple[Connection, Cluster] | None = None

    def batch(self, source: Source, origin: str, join: int | None = None) -> "Batch":
        return Batch(self, source, origin, join)

    def cursors(self) -> dict[str, str]:
        cursors, clusters = schema.cursors.c, schema.clusters.c
        query = select(cursors.name, cursors.value).where(cursors.cluster_id == clusters.id, clusters.name == self.name)
        with self.database.reading() as connection:
            return dict(connection.execute(query).all())

    @contextmanager
    def locked(self) -> Iterator[Connection]:
        """The cluster's write lock. Whatever is recorded inside commits at the end, or not at all."""
        if self._open is not None:
            yield self._open[0]
            return
        try:
            with self.database.writing() as connection:
                cluster = lock_cluster(connection, self.name, self._rules, self._settle)
                self._check_settle(cluster)
                if self._cache is None or self._cache.rebuilds != cluster.rebuilds:
                    self._cache = _Cache(connection, cluster, rules_for(cluster, self._rules))
                self._cache.catch_up(connection, cluster)
                self._open = (connection, cluster)
                yield connection
        except BaseException:
            self._cache = None
            raise
        finally:
            self._open = None

    def warm_up(self) -> None:
        """Load the namespaces now, so that a server's first request doesn't wait for that."""
        with self.locked() as connection:
            assert self._open is not None and self._cache is not None
            self._cache.projector.warm_up(connection, self._open[1], self._cache.coverage)

    def _check_settle(self, cluster: Cluster) -> None:
        if self._settle not in (None, cluster.settle):
            raise LedgerError(
                f"cluster {cluster.name} is judged with a settling time of {format_duration(cluster.settle)}: "
                "change that with `ledger replay --settle DURATION`"
            )


class Batch:
    """One input. `number` stays None while it has added no evidence and no span."""

    def __init__(self, recorder: Recorder, source: Source, origin: str, join: int | None) -> None:
        origin = origin.encode(errors="replace").decode().replace("\0", "")
        self._recorder, self._chunk = recorder, Chunk(source, origin, current_user(), 0, join=join)
        self.number: int | None = None
        self.added = self.repeated = 0
        # What earlier chunks held, for as long as they added nothing.
        self._repeats: list[tuple[int, int]] = []
        self._damage: list[Damage] = []
        self._spans: tuple[Span, ...] = ()
        self._transaction, self._held = ExitStack(), 0
        # Late input makes the fold go over what came after it. Folding is put off so that this stays a fixed share.
        self._reread = self._put_off = 0
        self._reopened: dict[str | None, int] = {}
        self._committed: tuple[int | None, int, int] = (None, 0, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        if error[0] is None and self._put_off:
            self.record(())
        self._transaction.__exit__(*error)

    def record(
        self,
        observations: Sequence[Observation],
        spans: Iterable[Span] = (),
        damage: Iterable[Damage] = (),
        cursors: Mapping[str, str] | None = None,
        more: bool = False,
        digests: Sequence[bytes] = (),
    ) -> None:
        """Commit one chunk. With `more`, another follows at once, and this one may be committed together with it.

        `digests` are those of observations that another process has already sealed.
        """
        digests = digests or [seal(observation) for observation in observations]
        before = (list(self._repeats), list(self._damage), self._spans)
        try:
            with ExitStack() as transaction:
                transaction.enter_context(self._transaction.pop_all())
                if not self._held:
                    transaction.enter_context(self._recorder.locked())
                self._spans = tuple(spans) or self._spans
                self._damage += damage
                self._append(observations, digests, cursors or {}, more)
                self._held += len(observations)
                if self._put_off or (more and self.added and self._held < _worth_a_commit(observations)):
                    self._transaction = transaction.pop_all()
                else:
                    self._held = 0
        except BaseException:
            self.number, self.added, self.repeated = self._committed
            self._repeats, self._damage, self._spans = before
            self._held, self._put_off, self._reopened = 0, 0, {}
            raise
        if not self._held:
            self._committed = (self.number, self.added, self.repeated)

    def _append(
        self, observations: Sequence[Observation], digests: Sequence[bytes], cursors: Mapping[str, str], more: bool
    ) -> None:
        assert self._recorder._open is not None and self._recorder._cache is not None
        (connection, cluster), cache = self._recorder._open, self._recorder._cache
        if self.number is not None and (self.number not in cache.batches or cache.batches[self.number].retracted_at):
            self.number = None
        number = self.number or cluster.batches + 1
        fresh, digests, repeats = _sort_out(connection, cluster, observations, digests, number)
        revived = _revive(connection, cluster, repeats) if cache.any_retracted else []
        self._repeats += _ranges(repeats)
        self.added += len(fresh) + len(revived)
        self.repeated += len(observations) - len(fresh) - len(revived)
        _save_cursors(connection, cluster, cursors)

        chunk = msgspec.structs.replace(
            self._chunk,
            recorded=now(),
            entries=len(fresh),
            spans=self._spans,
            damage=tuple(self._damage),
            repeats=tuple(self._repeats),
        )
        position = cluster.position + len(fresh) + 1
        record = with_chunk(cache.batches.get(number), number, chunk, position)
        coverage = coverage_of((cache.batches | {number: record}).values())
        holds_more = self.number is not None and bool(chunk.repeats or chunk.damage)
        if not (fresh or revived or holds_more or self._put_off or coverage.adds_to(cache.coverage)):
            return

        changes = coverage.changes_from(cache.coverage, live=chunk.source in ("watch", "sink"))
        if coverage.gaps != cache.coverage.gaps:
            save_gaps(connection, cluster, coverage)
        self._reopen(waiting_namespaces(connection, cluster, changes.caught_up))
        self._reopen([*changes.reopened.items(), *((entry.namespace, entry.at) for entry in revived)])
        self._project(connection, cluster, coverage, fresh, position, more)
        closing = Observation(
            CHUNK, _chunk_time(chunk), detail=msgspec.json.encode(chunk).decode(), position=position, batch=number
        )
        cache.writer.append(connection, cluster, [*fresh, closing], [*digests, seal(closing)])
        cluster.batches, cluster.horizon = max(cluster.batches, number), coverage.horizon
        save_batches(connection, cluster, [record])
        save_cluster(connection, cluster)
        cache.batches[number], cache.coverage, cache.position = record, coverage, position
        self.number, self._repeats, self._damage = number, [], []

    def _project(
        self,
        connection: Connection,
        cluster: Cluster,
        coverage: Coverage,
        fresh: list[Entry],
        position: int,
        more: bool,
    ) -> None:
        cache = self._recorder._cache
        assert cache is not None
        if more and self._put_off + len(fresh) < self._reread and fresh:
            cache.projector.tag(fresh, coverage)
            self._reopen((entry.namespace, entry.at) for entry in fresh)
            self._put_off += len(fresh)
            return
        projection = Projection(
            cache.projector, connection, cluster, coverage, any_voided=cache.any_retracted, changed_by=position
        )
        projection.advance(fresh, self._reopened)
        self._reread, self._put_off, self._reopened = projection.reread - self._put_off, 0, {}

    def _reopen(self, changes: Iterable[tuple[str | None, int]]) -> None:
        for namespace, since in changes:
            if since < self._reopened.get(namespace, FOREVER):
                self._reopened[namespace] = since


def _worth_a_commit(observations: Sequence[Observation]) -> int:
    """A commit rewrites some pages for each namespace that it touched, so one that touches many should hold more."""
    namespaces = len({observation.namespace for observation in observations})
    return min(namespaces * 200, _LONGEST_COMMIT) if namespaces > 100 else 0


def _sort_out(
    connection: Connection, cluster: Cluster, observations: Sequence[Observation], digests: Sequence[bytes], batch: int
) -> tuple[list[Entry], list[bytes], list[int]]:
    """The observations that are new, given their places, with their digests; and the positions of those that aren't."""
    stored = find_stored(connection, cluster, observations)
    fresh, fresh_digests, repeats, position = [], {}, set(), cluster.position
    for observation, digest in zip(observations, digests, strict=True):
        if stored and (found := stored.get((observation.at, observation.fingerprint))):
            repeats.add(found)
        elif digest not in fresh_digests:
            fresh_digests[digest] = position = position + 1
            observation.position, observation.batch = position, batch
            fresh.append(observation)
    return fresh, list(fresh_digests), sorted(repeats)


def _revive(connection: Connection, cluster: Cluster, positions: list[int]) -> list[Any]:
    """Entries that only retracted batches held count again, now that another batch holds them."""
    voided, journal = tables.voided, schema.journal.c
    revived: list[Any] = []
    for some in in_slices(positions):
        here = (voided.c.cluster_id == cluster.id, voided.c.position.in_(some))
        same = (journal.cluster_id == voided.c.cluster_id, journal.position == voided.c.position)
        revived += connection.execute(select(journal.namespace, journal.at).where(*here, *same))
        connection.execute(voided.delete().where(*here))
    return revived


def _ranges(positions: list[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for position in positions:
        if ranges and ranges[-1][1] == position - 1:
            ranges[-1] = (ranges[-1][0], position)
        else:
            ranges.append((position, position))
    return ranges


def _chunk_time(chunk: Chunk) -> int:
    return max((span.until for span in chunk.spans), default=chunk.recorded)


def _save_cursors(connection: Connection, cluster: Cluster, cursors: Mapping[str, str]) -> None:
    if cursors:
        table = schema.cursors
        connection.execute(table.delete().where(table.c.cluster_id == cluster.id, table.c.name.in_(list(cursors))))
        insert_rows(connection, table, [(cluster.id, name, value) for name, value in cursors.items()])
