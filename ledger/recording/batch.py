"""One input, recorded chunk by chunk: entries, projections and a source's cursors, all in one transaction."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

import msgspec

from ledger.coverage.spans import Coverage
from ledger.journal.batches import Chunk, Damage, Source, Span, current_user
from ledger.journal.chain import seal
from ledger.journal.cursors import save_cursors
from ledger.journal.observations import Entry, Observation
from ledger.recording.locked_cluster import LockedCluster
from ledger.recording.projector import Projection
from ledger.store.batches import coverage_of, revive, with_chunk
from ledger.store.namespaces import waiting_since
from ledger.times import FOREVER, now

Lock = Callable[[], AbstractContextManager[LockedCluster]]

_LONGEST_COMMIT = 100_000


class Batch:
    """One input. `number` stays None while it has added no evidence and no span."""

    def __init__(self, lock: Lock, source: Source, origin: str, join: int | None) -> None:
        origin = origin.encode(errors="replace").decode().replace("\0", "")
        self._lock, self._chunk = lock, Chunk(source, origin, current_user(), 0, join=join)
        self.number: int | None = None
        self.added = self.repeated = 0
        # What earlier chunks held, for as long as they added nothing.
        self._repeats: list[tuple[int, int]] = []
        self._damage: list[Damage] = []
        self._spans: tuple[Span, ...] = ()
        self._transaction, self._held = ExitStack(), 0
        # Late entries make the fold go over all that came after them. While they keep coming, folding is put off until
        # as many new entries have been gathered as the last fold had to read again.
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
                    self._locked = transaction.enter_context(self._lock())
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
        locked, store = self._locked, self._locked.store
        if locked.counting_batch(self.number) is None:
            self.number = None
        number = self.number or store.cluster.batches + 1
        new = locked.sort_out(observations, digests, number)
        revived = revive(store, new.repeats) if locked.any_retracted else []
        self._repeats += _ranges(new.repeats)
        self.added += len(new.fresh) + len(revived)
        self.repeated += len(observations) - len(new.fresh) - len(revived)
        save_cursors(store.connection, store.cluster, cursors)

        chunk = self._describe(len(new.fresh))
        record = with_chunk(locked.batches.get(number), number, chunk, store.cluster.position + len(new.fresh) + 1)
        coverage = coverage_of((locked.batches | {number: record}).values())
        holds_more = self.number is not None and bool(chunk.repeats or chunk.damage)
        if not (new.fresh or revived or holds_more or self._put_off or coverage.adds_to(locked.coverage)):
            return

        changes = coverage.changes_from(locked.coverage, live=chunk.source in ("watch", "sink"))
        self._reopen((namespace, changes.caught_up) for namespace in waiting_since(store, changes.caught_up))
        self._reopen([*changes.reopened.items(), *revived])
        self._project(coverage, new.fresh, record.position, more)
        locked.append(new, chunk, record, coverage)
        self.number, self._repeats, self._damage = number, [], []

    def _describe(self, entries: int) -> Chunk:
        gathered = {"spans": self._spans, "damage": tuple(self._damage), "repeats": tuple(self._repeats)}
        return msgspec.structs.replace(self._chunk, recorded=now(), entries=entries, **gathered)

    def _project(self, coverage: Coverage, fresh: list[Entry], position: int, more: bool) -> None:
        locked = self._locked
        if more and self._put_off + len(fresh) < self._reread and fresh:
            locked.projector.tag(fresh, coverage)
            self._reopen((entry.namespace, entry.at) for entry in fresh)
            self._put_off += len(fresh)
            return
        projection = Projection(
            locked.projector, locked.store, coverage, any_voided=locked.any_retracted, changed_by=position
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


def _ranges(positions: list[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for position in positions:
        if ranges and ranges[-1][1] == position - 1:
            ranges[-1] = (ranges[-1][0], position)
        else:
            ranges.append((position, position))
    return ranges
