"""Bringing the projections of the namespaces that new evidence touches up to date."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from ledger.coverage.spans import Coverage
from ledger.fold.bodiless import NAMELESS
from ledger.fold.charges import Costing
from ledger.fold.fold import fold, in_fold_order
from ledger.fold.state import FoldState, Past, ScopeTags, between
from ledger.journal.database import make_room
from ledger.journal.inserting import Insert, inserting_meanwhile
from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE, Entry
from ledger.journal.schema import PROJECTION_VERSION
from ledger.judge.judge import Judge
from ledger.judge.marks import Inspector, Mark
from ledger.quota.objects import QUOTAS, RESOURCE_CLAIMS
from ledger.quota.rules import Rules
from ledger.recording.repricing import reprice
from ledger.store.changes import Changes
from ledger.store.matches import Matches
from ledger.store.namespaces import changed_after, read_bookmarks
from ledger.store.openings import Opening, store_balance
from ledger.store.records import Bookmark
from ledger.store.resuming import StoredPast
from ledger.store.saving import NewRows, Saver
from ledger.store.store import Store
from ledger.store.voiding import has_voided
from ledger.times import BEGINNING, FOREVER, SECOND

# Bounds on memory: entries read back at once, rows waiting to be written, and live objects kept between chunks.
PAGE = 50_000
_MOST_UNSAVED = 30_000
_MOST_CACHED = 250_000
_PLAINLY_LATE = 30 * SECOND

CAUGHT_UP = "/"

Append = Callable[[Insert], None]


class LongRecount(Exception):
    """More would have to be counted again than should be under the lock."""


class Reopened(dict[str | None, int]):
    """From when each namespace is to be gone over again. The key None stands for a change of the gaps in all.

    Under CAUGHT_UP is the moment from which a live source that trailed the horizon has come to vouch.
    """

    def add(self, changes: Iterable[tuple[str | None, int]]) -> None:
        for namespace, since in changes:
            if since < self.get(namespace, FOREVER):
                self[namespace] = since


class Projector:
    """Keeps each namespace's judge, with its books, in memory between chunks. All of that is only a cache."""

    def __init__(self, rules: Rules, opening: Opening | None = None, inspector: Inspector | None = None) -> None:
        self.costing, self.opening, self.inspector = Costing(rules), opening, inspector
        self.judges: dict[str, Judge] = {}
        self.matches: Matches | None = None

    def forget_changed(self, store: Store, position: int) -> None:
        """Another writer has appended since `position`."""
        self.matches = None
        for namespace in changed_after(store, position):
            self.judges.pop(namespace, None)

    def open(self, store: Store, namespace: str) -> Bookmark | None:
        """Give a namespace that has no rows its opening balance, if the cluster was pruned."""
        if self.opening is None or self.matches is None:
            return None
        balance, rules, pruning = self.opening.of_namespace(store, namespace), self.costing.rules, self.opening.pruning
        worked_out_by = (pruning.rules, pruning.rules_version, pruning.projection_version)
        if worked_out_by != (rules.name, rules.version, PROJECTION_VERSION):
            reprice(balance, namespace, self.costing)
        for charge in balance.charges:
            self.matches.note(charge.resource, charge.terms.scopes, charge.terms.predicate)
        return store_balance(store, namespace, balance)

    def tag(self, entries: Sequence[Entry], coverage: Coverage) -> None:
        """Give entries whose folding is put off the scope sets that they show among themselves."""
        for namespace, own in _by_namespace(entries).items():
            state = FoldState(namespace, self.costing, coverage)
            _set_scopes(own, fold(state, in_fold_order(own), coverage, Past()))


class Projection:
    """One transaction's work. `reread` counts the stored entries that it had to fold again, which `limit` bounds.

    It notes its `changes` for the shared quotas, if it is given any to add to.
    """

    def __init__(
        self,
        projector: Projector,
        store: Store,
        coverage: Coverage,
        *,
        changed_by: int,
        limit: int | None = None,
        changes: Changes | None = None,
    ) -> None:
        projector.matches = projector.matches or Matches(store)
        self.projector, self.store, self.coverage = projector, store, coverage
        self.saver, self.changed_by = Saver(store, projector.matches), changed_by
        self.any_voided, self.any_broadcast = has_voided(store), False
        self.horizon = BEGINNING if coverage.horizon is None else coverage.horizon
        # Entries that are dated after this are left out.
        self.until = FOREVER
        self.reread, self._reread_and_judged, self._allowance = 0, 0, limit
        self.changes = changes
        self.on_reread: Callable[[int], None] | None = None
        self._unwritten: dict[int, Entry] = {}
        # Namespaces that have been folded, each with the moment up to which it has yet to be judged.
        self._unjudged: deque[tuple[Judge, int]] = deque()

    def advance(self, fresh: Sequence[Entry], reopened: Mapping[str | None, int], append: Append | None = None) -> None:
        """Fold the `fresh` entries, and go over each `reopened` namespace again from its time.

        `append` is called to store those entries, as soon as the fold has given them their scope sets.
        """
        self._unwritten = {entry.position: entry for entry in fresh}
        grouped, reopened = _by_namespace(fresh), dict(reopened)
        broadcast = grouped.pop(EVERY_NAMESPACE, [])
        announces = bool(broadcast) or EVERY_NAMESPACE in reopened
        gaps_differ, announced = reopened.pop(None, FOREVER), reopened.pop(EVERY_NAMESPACE, FOREVER)
        if (regapped := min(gaps_differ, reopened.pop(CAUGHT_UP, FOREVER))) < FOREVER and self.changes:
            self.changes.everyone, self.changes.since = True, min(self.changes.since, regapped)
        names = {*grouped, *map(str, reopened), *([CLUSTER_WIDE] if announces else [])}
        everyone = announces or gaps_differ < FOREVER
        bookmarks = read_bookmarks(self.store, None if everyone else [EVERY_NAMESPACE, *names], self.horizon)
        self.any_broadcast = bookmarks.pop(EVERY_NAMESPACE, None) is not None or announces
        make_room(self.store.connection, len(self.projector.judges))
        self._refuse_long_recount(grouped, bookmarks)
        if announces:
            self.saver.note_broadcast()
        for namespace in sorted(names | bookmarks.keys()):
            own, unread = grouped.get(namespace, []) + broadcast, min(announced, reopened.get(namespace, FOREVER))
            self._advance(namespace, bookmarks.get(namespace), own, unread, gaps_differ)
            if self.reread - self._reread_and_judged > _MOST_UNSAVED or not append:
                self._judge_the_folded()
                if len(self.saver) > _MOST_UNSAVED:
                    self.saver.flush()
        if append:
            # The judge needs no database, so the two can work at once.
            with inserting_meanwhile(self.store.connection, len(fresh)) as insert:
                append(insert)
                self.saver.flush_bulk(insert)
                self._judge_the_folded()
        self.saver.flush()
        self._bound_the_cache()

    def load(self, namespaces: Sequence[str]) -> None:
        """So that the next entries for these needn't wait for that."""
        bookmarks = read_bookmarks(self.store, [EVERY_NAMESPACE, *namespaces], BEGINNING)
        self.any_broadcast = bookmarks.pop(EVERY_NAMESPACE, None) is not None
        for namespace in bookmarks.keys() - self.projector.judges.keys():
            # This may store its last rows anew and appends no entry, so only the serial can tell other writers.
            bookmark = bookmarks[namespace]
            self._advance(namespace, Bookmark(bookmark.latest_at, bookmark.serial + 1), [], FOREVER, FOREVER)
            self._judge_the_folded()
        self.saver.flush()
        self._bound_the_cache()

    def refold(self, namespace: str, bookmark: Bookmark | None, since: int) -> Judge:
        """One namespace alone, from its last mark before a moment. Without a `bookmark`, it has no rows yet."""
        self.any_broadcast = True
        self._advance(namespace, bookmark, [], since, FOREVER)
        self._judge_the_folded()
        self.saver.flush()
        return self.projector.judges.pop(namespace)

    def _bound_the_cache(self) -> None:
        judges = self.projector.judges
        if sum(len(judge.state.charges) + 10 for judge in judges.values()) > _MOST_CACHED:
            for namespace in list(judges)[: len(judges) // 2]:
                del judges[namespace]

    def afresh(self, namespaces: Iterable[str]) -> NewRows:
        """Project namespaces from their first entry, in memory, and touch nothing that is stored."""
        for namespace in namespaces:
            stored = StoredPast(self.store, namespace, any_voided=self.any_voided)
            judge = self._resume(stored, namespace, None, BEGINNING)
            self._fold(stored, judge, self._entries(stored, [], BEGINNING, FOREVER), [], FOREVER)
            self._judge_the_folded()
        return self.saver.hand_over()

    def _advance(
        self, namespace: str, bookmark: Bookmark | None, fresh: list[Entry], unread: int, gaps_differ: int
    ) -> None:
        """Both are times: from which the journal may hold unfolded entries, and from which the gaps have changed."""
        fresh = in_fold_order(fresh)
        since = min(unread, gaps_differ, fresh[0].at if fresh else FOREVER)
        if self.changes:
            self.changes.note(since)
            self.changes.new.update([namespace] * (bookmark is None))
        stored = StoredPast(
            self.store,
            namespace,
            unwritten=self._unwritten,
            any_voided=self.any_voided,
            any_broadcast=self.any_broadcast,
        )
        judge, bookmark = (
            self.projector.judges.pop(namespace, None),
            bookmark or self.projector.open(self.store, namespace),
        )
        is_current = judge is None or bookmark is None or bookmark.serial == judge.state.serial
        is_in_turn = judge is not None and since > max(judge.time, judge.state.time) and unread == FOREVER
        if judge is not None and is_current and is_in_turn and judge.state.can_go_on_with(fresh):
            judge = self._fold(stored, judge, fresh, fresh, FOREVER)
        elif bookmark is None and unread == FOREVER and not self.any_broadcast:
            judge = self._fold(stored, self._resume(stored, namespace, None, since), fresh, fresh, FOREVER)
        else:
            judge = self._resume(stored, namespace, bookmark, since)
            settled = bookmark is not None and unread == FOREVER and bookmark.latest_at <= judge.time
            for start, end in [(FOREVER, FOREVER)] if settled else stored.pages(judge.time + 1, self.until, PAGE):
                entries = fresh if settled else self._entries(stored, fresh, start, end)
                if not judge.state.can_go_on_with(entries):
                    judge, entries = self._go_back(stored, judge, fresh, entries[0].at, end)
                judge = self._fold(stored, judge, entries, fresh, end)
                if end < FOREVER:
                    self._judge_the_folded()
                    self.saver.flush()
        self.projector.judges[namespace] = judge

    def _entries(self, stored: StoredPast, fresh: list[Entry], since: int, until: int) -> list[Entry]:
        entries = stored.entries(since, until)
        self.reread += len(entries)
        if self.on_reread:
            self.on_reread(self.reread)
        return in_fold_order(entries + between(fresh, since, until))

    def _fold(self, stored: StoredPast, judge: Judge, entries: list[Entry], fresh: list[Entry], end: int) -> Judge:
        """Fold the entries up to `end`, and queue them to be judged. Where they revise the past, fold that too."""
        while True:
            state, folded = judge.state, judge.state.time
            known = len(state.revised)
            _set_scopes(fresh, fold(state, entries, self.coverage, stored if folded > BEGINNING else Past()))
            revised = min((since for since, _ in state.revised[known:]), default=FOREVER)
            if self.changes:
                self.changes.note(revised)
            if revised > max(folded, judge.time) or folded == BEGINNING or folded == stored.opened_at:
                break
            judge, entries = self._go_back(stored, judge, fresh, revised, end)
        self.saver.take_folded(judge.state, self.changes)
        self._unjudged.append((judge, min(self.horizon, end)))
        return judge

    def _judge_the_folded(self) -> None:
        self._reread_and_judged = self.reread
        while self._unjudged:
            judge, until = self._unjudged.popleft()
            judge.run(until, self.projector.inspector)
            self.saver.take_judged(judge, self.changed_by)

    def _go_back(
        self, stored: StoredPast, judge: Judge, fresh: list[Entry], before: int, end: int
    ) -> tuple[Judge, list[Entry]]:
        """The judge of the last mark before a moment, and the entries from there up to `end`."""
        judge = self._resume(stored, stored.namespace, Bookmark(latest_at=FOREVER, serial=judge.state.serial), before)
        return judge, self._entries(stored, fresh, judge.time + 1, end)

    def _resume(self, stored: StoredPast, namespace: str, bookmark: Bookmark | None, before: int) -> Judge:
        """The namespace as it stood at its last mark before a moment, with all that came after undone."""
        state = FoldState(namespace, self.projector.costing, self.coverage, bookmark.serial if bookmark else 0)
        found = stored.mark_before(before) if bookmark else None
        state.time, mark = found or (BEGINNING, Mark())
        state.forgotten_until = state.time
        if bookmark and bookmark.latest_at > state.time:
            self._spend(stored, state.time)
            if self.changes:
                stored.note_what_follows(state.time, self.changes)
            stored.wind_back(state.time)
        if not (bookmark and found):
            return Judge(state, self.store.cluster.settle, mark)
        state.past = stored
        for charge in sorted(stored.charges(state.time), key=lambda charge: charge.serial):
            key = charge.key
            state.charges[key] = charge
            if charge.name.startswith(NAMELESS):
                state.nameless[charge.resource].append(key)
            if charge.resource == RESOURCE_CLAIMS:
                state.index_claim(key, None, charge)
        doubts = [doubt for doubt in stored.doubts(state.time) if not doubt.concern.disputed]
        for doubt in doubts:
            state.open_doubts.setdefault(f"{doubt.resource}/{doubt.name}", []).append(doubt)
        state.anchors += stored.anchors(self.coverage.earliest_unbroken(namespace, state.time))
        state.fetch([key for key, charge in state.charges.items() if charge.resource == QUOTAS])
        judge = Judge(state, self.store.cluster.settle, mark, [doubt for doubt in doubts if doubt.until > state.time])
        if bookmark.latest_at > state.time:
            judge.republish()
        return judge

    def _refuse_long_recount(self, fresh: Mapping[str, list[Entry]], bookmarks: Mapping[str, Bookmark]) -> None:
        """Where that shows at once, before any of the allowance is spent on work that would be rolled back."""
        left = self._allowance
        for namespace in fresh.keys() & bookmarks.keys():
            since = min(entry.at for entry in fresh[namespace])
            if left is not None and since < bookmarks[namespace].latest_at - _PLAINLY_LATE:
                left -= StoredPast(self.store, namespace).count_entries(since, left + 1)
                if left < 0:
                    raise LongRecount

    def _spend(self, stored: StoredPast, since: int) -> None:
        if self._allowance is not None:
            self._allowance -= stored.count_entries(since + 1, self._allowance + 1)
            if self._allowance < 0:
                raise LongRecount


def _set_scopes(fresh: Iterable[Entry], tags: Mapping[int, ScopeTags]) -> None:
    """An entry is stored with the scope sets that were known when it was recorded."""
    for entry in fresh:
        if found := tags.get(entry.position):
            entry.old_scopes, entry.new_scopes = found.old, found.new


def _by_namespace(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.namespace].append(entry)
    return grouped
