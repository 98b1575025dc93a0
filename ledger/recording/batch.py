"""One input, recorded chunk by chunk: entries, projections and a source's cursors, all in one transaction."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from msgspec.structs import replace

from ledger.errors import LedgerError
from ledger.journal.batches import Chunk, Damage, Source, Span, as_ranges, current_user
from ledger.journal.chain import seal
from ledger.journal.clusters import Cluster
from ledger.journal.cursors import has_live_source, save_cursors
from ledger.journal.observations import WATCHED, WRITE, Observation
from ledger.journal.prunings import why_closed
from ledger.recording.locked_cluster import SortedOut, Step
from ledger.recording.projector import LongRecount, Reopened
from ledger.store.store import Store
from ledger.store.voiding import has_voided, revive, void, voided_among
from ledger.times import FOREVER, now

if TYPE_CHECKING:
    from ledger.recording.recorder import Recorder

_LONGEST_COMMIT = 200_000
# Counting this many entries again holds the lock for a second or two.
_BRIEF_RECOUNT = 15_000

log = logging.getLogger(__name__)


class _Given(NamedTuple):
    observations: Sequence[Observation]
    digests: Sequence[bytes]
    spans: tuple[Span, ...]
    damage: tuple[Damage, ...]
    cursors: Mapping[str, str]
    more: bool


class Batch:
    """One input. `number` stays None while it has added no evidence and no span.

    Where its entries are so late that much would have to be counted again, it defers them: they are appended, but
    count only once that recount has been built beside the live books. `too_early` counts those for the pruned past.
    """

    def __init__(self, recorder: "Recorder", source: Source, origin: str, join: int | None) -> None:
        origin = origin.encode(errors="replace").decode().replace("\0", "")
        self._recorder, self._chunk = recorder, Chunk(source, origin, current_user(), 0, join=join)
        self.number: int | None = None
        self.added = self.repeated = self.too_early = 0
        self.why_too_early = ""
        self.earliest_added, self._goes_on = FOREVER, False
        # Whoever holds the lock around it can roll back, and so is told of a long recount by LongRecount.
        self.caller_defers = False
        # What earlier chunks held, for as long as they added nothing or were deferred.
        self._repeats: list[tuple[int, int]] = []
        self._damage: list[Damage] = []
        self._spans: tuple[Span, ...] = ()
        self._transaction, self._held = ExitStack(), 0
        # Late entries make the fold go over all that came after them. While they keep coming, folding is put off until
        # as many new entries have been gathered as the last fold had to read again.
        self._reread = self._put_off = 0
        self._reopened = Reopened()
        self._committed: tuple[int | None, int, int, int] = (None, 0, 0, 0)
        # While it defers, the cluster as it was when that began.
        self._deferring: Cluster | None = None

    def go_on_with(self, number: int | None) -> None:
        """For a batch that vouches only later, and so must note now all that it holds. None begins one."""
        self.number, self._committed, self._goes_on = number, (number, 0, 0, 0), True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        if error[0] is None and (self._held or self._put_off or self._deferring):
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
        given = _Given(observations, digests, tuple(spans), tuple(damage), cursors or {}, more)
        try:
            self._commit(given)
        except LongRecount:
            if self._recorder.holds_lock:
                raise
            self._deferring = self._locked.store.cluster
            self._commit(given)
        if self._deferring and not more:
            self._conclude(self._deferring, given.cursors)

    def _commit(self, given: _Given) -> None:
        before = (list(self._repeats), list(self._damage), self._spans)
        # Deferring begins with a rollback, which must undo nothing else.
        may_defer = not self._held and (self.caller_defers or not self._recorder.holds_lock)
        try:
            with ExitStack() as transaction:
                transaction.enter_context(self._transaction.pop_all())
                if not self._held:
                    self._locked = transaction.enter_context(self._recorder.locked())
                    self._is_awaited = has_live_source(self._locked.store.connection, self._locked.store.cluster)
                given = self._after_the_cut(given)
                self._damage += given.damage
                limit = self._recount_limit(len(given.observations)) if may_defer else None
                self._append(given, limit)
                self._held += len(given.observations)
                if self._put_off or (given.more and self.added and self._held < self._worth_a_commit(given)):
                    self._transaction = transaction.pop_all()
                else:
                    self._locked.judge_shared(limit)
                    self._held = 0
        except BaseException:
            self.number, self.added, self.repeated, self.too_early = self._committed
            self._repeats, self._damage, self._spans = before
            self._held, self._put_off, self._reopened = 0, 0, Reopened()
            raise
        if not self._held:
            self._committed = (self.number, self.added, self.repeated, self.too_early)

    def _after_the_cut(self, given: _Given) -> _Given:
        """Writes that are left out count as damage, so that no input is joined across them."""
        store, cut = self._locked.store, self._locked.store.cluster.pruned_before
        if not store.cluster.pruned_position:
            return given
        kept = [index for index, observation in enumerate(given.observations) if observation.at >= cut]
        damage = [one for one in given.damage if one.until >= cut]
        if len(kept) < len(given.observations):
            self.too_early += len(given.observations) - len(kept)
            self.why_too_early = why_closed(store.connection, store.cluster)
            writes = [one.at for one in given.observations if one.at < cut and one.type in (WRITE, WATCHED)]
            if writes and self._chunk.source in ("watch", "sink"):
                log.warning("writes were left out", extra={"count": len(writes), "error": self.why_too_early})
            if writes and (any(span.until >= cut for span in given.spans) or (self._goes_on and kept)):
                damage.append(Damage(max(writes), max(writes), "a write that came too late for the pruned past"))
        return given._replace(
            observations=[given.observations[index] for index in kept],
            digests=[given.digests[index] for index in kept],
            spans=tuple(replace(span, since=max(span.since, cut)) for span in given.spans if span.until >= cut),
            damage=tuple(damage),
        )

    def _recount_limit(self, entries: int) -> int:
        """A deferred batch has the whole cluster counted again. Where nobody waits, that pays only for much of it."""
        cluster = self._locked.store.cluster
        unhurried = max(3 * entries, (cluster.position - cluster.pruned_position) // 10)
        return _BRIEF_RECOUNT if self._is_awaited else max(_BRIEF_RECOUNT, unhurried)

    def _worth_a_commit(self, given: _Given) -> int:
        """A commit rewrites some pages for each namespace that it touched, so one that touches many holds more."""
        namespaces = len({observation.namespace for observation in given.observations})
        return min(namespaces * 400, _LONGEST_COMMIT) if namespaces > 100 and not self._is_awaited else 0

    def _append(self, given: _Given, limit: int | None) -> None:
        locked, store = self._locked, self._locked.store
        if locked.counting_batch(self.number) is None:
            if self._goes_on and self.number:
                raise LedgerError(f"batch {self.number} was retracted or pruned while it was recorded: try again")
            self.number = None
        number = self.number or store.cluster.batches + 1
        new = locked.sort_out(given.observations, given.digests, number)
        position = store.cluster.position + len(new.fresh) + 1
        uncounted = voided_among(store, new.repeats) if new.repeats and has_voided(store) else set()
        self._repeats += as_ranges(new.repeats)
        if self._goes_on:
            self.earliest_added = min([self.earliest_added, *(entry.at for entry in new.fresh)])
        self.added += len(new.fresh) + len(uncounted)
        self.repeated += len(given.observations) - len(new.fresh) - len(uncounted)

        if self._deferring:
            self._spans = tuple(dict.fromkeys(self._spans + given.spans))
            if new.fresh or self.number is None:
                chunk = replace(self._chunk, recorded=now(), entries=len(new.fresh), deferred=True)
                locked.projector.tag(new.fresh, locked.coverage)
                void(store, (entry.position for entry in new.fresh))
                locked.append(new, chunk, locked.foresee(number, chunk, position))
                self.number = number
            return

        self._spans = given.spans or self._spans
        save_cursors(store.connection, store.cluster, given.cursors)
        step = locked.foresee(number, chunk := self._describe(len(new.fresh)), position)
        holds_more = (self.number is not None or self._goes_on) and bool(chunk.repeats or chunk.damage)
        holds_more |= self._goes_on and bool(given.spans)
        if new.fresh or uncounted or holds_more or self._put_off or step.vouches_for_more:
            self._reopened.add([*step.reopened, *revive(store, sorted(uncounted))])
            self._append_and_project(new, chunk, step, given.more, limit)
            self.number, self._repeats, self._damage = number, [], []

    def _describe(self, entries: int) -> Chunk:
        gathered = {"spans": self._spans, "damage": tuple(self._damage), "repeats": tuple(self._repeats)}
        return replace(self._chunk, recorded=now(), entries=entries, **gathered)

    def _append_and_project(self, new: SortedOut, chunk: Chunk, step: Step, more: bool, limit: int | None) -> None:
        locked, fresh = self._locked, new.fresh
        may_put_off = more and fresh and self._put_off + len(fresh) < self._reread and not self._is_awaited
        # Putting off makes the fold read entries back, so for those that come in turn it would feed itself.
        if may_put_off and (self._put_off or min(entry.at for entry in fresh) < locked.store.cluster.latest_at):
            locked.projector.tag(fresh, step.coverage)
            self._reopened.add((entry.namespace, entry.at) for entry in fresh)
            self._put_off += len(fresh)
            locked.append(new, chunk, step)
            return
        reread = locked.append_and_project(new, chunk, step, self._reopened, limit)
        self._reread, self._put_off, self._reopened = reread - self._put_off, 0, Reopened()

    def _conclude(self, began: Cluster, cursors: Mapping[str, str]) -> None:
        def check(live: Store) -> None:
            if live.cluster.pruned_before > began.pruned_before:
                raise LedgerError(f"cluster {began.name} was pruned while late entries were recorded: try again")

        assert self.number is not None
        self._recorder.amend(self._describe(0).as_entry(self.number, 0), check, cursors)
        self._deferring, self._repeats, self._damage, self._spans = None, [], [], ()
