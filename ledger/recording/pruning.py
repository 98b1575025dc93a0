"""Dropping a cluster's history before a cut, and opening its books there with a balance."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import msgspec

from ledger.books.cluster import ClusterBooks
from ledger.errors import LedgerError
from ledger.fold.state import TWIN_WINDOW
from ledger.journal.batches import as_ranges, current_user
from ledger.journal.clusters import lock_cluster, save_cluster, save_pruning
from ledger.journal.database import Database
from ledger.journal.dropping import drop_pruned, require_owner
from ledger.journal.entries import append_entries
from ledger.journal.long_work import briefly, give_back_space
from ledger.journal.observations import PRUNE, Entry, in_pages
from ledger.journal.prunings import Pruning, hash_at, identity_of
from ledger.journal.rule_choice import rules_for
from ledger.journal.schema import PROJECTION_VERSION
from ledger.quota.rules import Rules
from ledger.recording.beside import Beside, beside
from ledger.recording.closing import close_cluster, close_namespaces, drop_batches
from ledger.recording.rebuilding import Progress, Rebuild
from ledger.recording.shared.rebuilding import rebuild_shared_in_place
from ledger.store.chain import last_position_before, positions_between
from ledger.store.closing import digest_conclusions
from ledger.store.denials import count_denials
from ledger.store.namespace import NamespaceStore
from ledger.store.namespaces import read_figures
from ledger.store.openings import Opening, balance_entries
from ledger.store.store import Store
from ledger.times import DAY, MINUTE, Moment, format_time, now
from ledger.wording import listed

# Given a store and a cut, it checks that an archive holds that history, and returns the last position that it holds.
Safeguard = Callable[[Store, int], int]


@dataclass(frozen=True)
class Pruned:
    """The books now begin at `before`, and the chain after `position`. `note` says why less went than was asked for."""

    cluster: str
    before: Moment | None
    position: int
    dropped: int
    archive: str
    note: str | None = None


def prune(
    database: Database,
    name: str,
    before: int,
    archive: str,
    safeguard: Safeguard,
    rules: Rules | None = None,
    progress: Progress | None = None,
) -> Pruned:
    """Run again, it finishes a prune that was killed."""
    require_owner(database, "prune it")
    with beside(database, name) as work:
        closing = _Closing(work, before, rules, progress)
        note = closing.run(archive, safeguard)
        with work.live() as live:
            head = live.cluster
        if head.pruned_position:
            drop_pruned(database, head)
    give_back_space(database)
    dropped = head.pruned_position - closing.head.pruned_position
    return Pruned(
        name, head.pruned_before if head.pruned_position else None, head.pruned_position, dropped, archive, note
    )


class _Closing:
    """Everything is worked out for the `head` that stood at the start. What follows it is caught up with at the end."""

    def __init__(self, work: Beside, before: int, rules: Rules | None, progress: Progress | None) -> None:
        self._work, self._before, self._progress = work, before, progress
        self._texts: dict[str | None, list[str]] = {}
        self._closed_at: dict[str, int] = {}
        with work.live() as live:
            books, self.head, self._rules = ClusterBooks(live), live.cluster, rules_for(live.cluster, rules)
            self._cut = cut = min(before, books.delivered_until)
            self._has_work = cut > self.head.pruned_before and last_position_before(live, cut) > 0
            if self._has_work:
                self._own_part = close_cluster(books, cut)
                self._refusals = Counter(count_denials(live)) + Counter(dict(books.opening.refusals))
                self._digests = _digests(live, cut)

    def run(self, archive: str, safeguard: Safeguard) -> str | None:
        """Returns what fell short, if anything did."""
        head, cut = self.head, self._cut
        if head.pruned_position and cut <= head.pruned_before:
            return f"its books already begin at {format_time(head.pruned_before)}"
        if not self._has_work:
            return f"it has no entries from before {format_time(self._before)}"
        with self._work.live() as live:
            archived, differing = safeguard(Store(live.connection, head), cut), dict[str, str]()
        while True:
            folded_to_the_end = set(differing)
            last = min(self._close(folded_to_the_end or None), archived)
            if last <= head.pruned_position:
                return self._why_kept() or f"its oldest entry is still needed for the time from {format_time(cut)} on"
            rebuild = self._reopen(archive, last)
            if not (differing := self._compare(rebuild.store)):
                break
            if folded_to_the_end:
                raise LedgerError(
                    f"cluster {head.name} was not pruned, as that would change {listed(list(differing.values()))}: "
                    "run `ledger replay`, and if that changes nothing, give a later --before"
                )
        self._switch(rebuild)
        return self._why_kept() or ("its data ends there for now" if cut < self._before else None)

    def _close(self, only: Collection[str] | None) -> int:
        """Returns the last position up to which the balances stand in for every entry."""
        rebuild = Rebuild(self._work.workspace(self.head), self._rules)
        for namespace, balance in close_namespaces(rebuild, self._cut, only, self._progress):
            if balance:
                self._texts[namespace], self._closed_at[namespace] = list(balance.as_texts()), balance.at
        # An entry from a clock that was years ahead must not keep all that was recorded after it.
        needed = positions_between(rebuild.store, min(self._closed_at.values()) - TWIN_WINDOW, self.head.present + DAY)
        return needed[0] - 1 if needed else self.head.position

    def _why_kept(self) -> str | None:
        namespace = min(self._closed_at, key=self._closed_at.__getitem__)
        if self._closed_at[namespace] > self._cut - 10 * MINUTE:
            return None
        return (
            f"its entries from {format_time(self._closed_at[namespace])} on are kept, since what happened in namespace "
            f"{namespace} from then on was learnt only after {format_time(self._cut)}"
        )

    def _reopen(self, archive: str, last: int) -> Rebuild:
        """The books as they would be afterwards, in a scratch file."""
        head, cut, rules = self.head, self._cut, self._rules
        store = self._work.workspace(replace(head, pruned_position=last, pruned_before=cut))
        last_hash, identity = (hash_at(store.journal, head, last) or b"").hex(), identity_of(store.journal, head)
        worked_out_by = (rules.name, rules.version, PROJECTION_VERSION)
        pruning = Pruning(cut, last, last_hash, identity, archive, current_user(), now(), *worked_out_by)
        own_part = drop_batches(self._own_part, cut, last)
        self._texts[None] = [msgspec.json.encode(own_part).decode()]
        rebuild = Rebuild(store, rules, opening=Opening(pruning, self._texts))
        for _ in rebuild.run(self._progress):
            pass
        rebuild_shared_in_place(rebuild.books())
        own_part.refusals = sorted((self._refusals - Counter(count_denials(store))).items())
        self._texts[None] = [msgspec.json.encode(own_part).decode()]
        return rebuild

    def _compare(self, reopened: Store) -> dict[str, str]:
        """For each namespace that differs from the live one, what does."""
        old, new = self._digests, _digests(reopened, self._cut)
        differing = sorted({key for key, _ in old.items() ^ new.items()})
        return {namespace: f"the {kind} of namespace {namespace!r}" for namespace, kind in differing}

    def _switch(self, rebuild: Rebuild) -> None:
        assert rebuild.opening is not None
        work, pruning, entries = self._work, rebuild.opening.pruning, list(balance_entries(self._cut, self._texts))
        work.keep_the_rest(rebuild)
        *pages, waiting = in_pages(entries)
        for page in pages:
            with briefly(work.database) as connection:
                append_entries(connection, head := lock_cluster(connection, work.name), page)
                save_cluster(connection, head)

        def finish(store: Store) -> None:
            append_entries(store.connection, store.cluster, waiting)
            balances = tuple(as_ranges(entry.position for entry in entries))
            detail = msgspec.json.encode(msgspec.structs.replace(pruning, balances=balances)).decode()
            append_entries(store.connection, store.cluster, [Entry(PRUNE, now(), actor=pruning.by, detail=detail)])
            store.cluster.pruned_by = store.cluster.position
            save_pruning(store.connection, store.cluster)

        work.switch(rebuild, finish)


def _digests(store: Store, cut: int) -> dict[tuple[str, str], bytes]:
    return {
        (namespace, kind): digest
        for namespace in read_figures(store)
        for kind, digest in digest_conclusions(NamespaceStore(store, namespace), cut).items()
    }
