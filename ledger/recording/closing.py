"""Working out the balance with which a cluster's books open once the history before a cut is dropped.

It is folded from the entries, like every other figure, and not copied from the live projections.
"""

from collections.abc import Collection, Iterator

import msgspec

from ledger.books.cluster import ClusterBooks
from ledger.books.excess import excesses_at
from ledger.books.loosenings import loosenings_at
from ledger.coverage.vouching import Summary
from ledger.fold.state import TWIN_WINDOW
from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE
from ledger.quota.objects import NAMESPACES
from ledger.recording.projector import Projection
from ledger.recording.rebuilding import Progress, Rebuild
from ledger.recording.shared.judging import closing_mark
from ledger.store.batches import vouchings_of
from ledger.store.chain import batches_before
from ledger.store.closing import read_balance
from ledger.store.openings import Balance, ClusterBalance
from ledger.store.records import Bookmark
from ledger.store.resuming import StoredPast
from ledger.times import BEGINNING, FOREVER, MINUTE

# Requests that overlap, and sources that date one write differently, are all sorted out within this time.
_LOOKAHEAD = MINUTE
# A late entry from just after the cut can change how those just before it are read.
_BEFORE_THE_CUT = TWIN_WINDOW + 1


def close_namespaces(
    rebuild: Rebuild, cut: int, only: Collection[str] | None, progress: Progress | None
) -> Iterator[tuple[str, Balance | None]]:
    """Each one's balance, or None where that of EVERY_NAMESPACE will do.

    Those named as `only` are folded to their end, since much later evidence has a say in what stood at the cut.
    """
    moment, projection = cut - _BEFORE_THE_CUT, rebuild.projection()
    done, total = 0, sum(rebuild.sizes.values())
    always = {EVERY_NAMESPACE, CLUSTER_WIDE, *(rebuild.opening.namespaces(rebuild.store) if rebuild.opening else ())}
    for namespace in [EVERY_NAMESPACE, *rebuild.sizes] if only is None else only:
        extent = rebuild.extents.get(namespace)
        if only or namespace in always or (extent and extent.since <= moment):
            projection.until = FOREVER if only else moment if namespace == EVERY_NAMESPACE else cut + _LOOKAHEAD
            balance = _close(projection, namespace, moment)
            is_over = extent is None or extent.until < balance.at - _LOOKAHEAD
            yield namespace, None if is_over and _was_deleted(projection, namespace, balance) else balance
        done += rebuild.sizes.get(namespace, 0)
        if progress:
            progress(done, total)


def _close(projection: Projection, namespace: str, moment: int) -> Balance:
    """At the last moment, up to the given one, in which no later entry has a say."""
    bookmark, since = None, BEGINNING
    while True:
        projection.horizon = moment
        judge = projection.refold(namespace, bookmark, since)
        undecided = judge.state.undecided_since(moment)
        if undecided == FOREVER:
            judge.mark(moment)
            projection.saver.take_judged(judge, projection.changed_by)
            projection.saver.flush()
        if undecided == FOREVER or undecided - 1 <= judge.marked_at > BEGINNING:
            return read_balance(StoredPast(projection.store, namespace), judge.marked_at, judge.state.serial)
        bookmark, since, moment = Bookmark(FOREVER, judge.state.serial), undecided, undecided - 1


def _was_deleted(projection: Projection, namespace: str, balance: Balance) -> bool:
    """A cluster that makes a namespace for each test run would otherwise carry them all for ever."""
    if balance.charges or balance.doubts or balance.denials:
        return False
    last = StoredPast(projection.store, namespace).versions([f"{NAMESPACES}/{namespace}"])
    return any(version.gone for version in last.values())


def close_cluster(live: ClusterBooks, cut: int) -> ClusterBalance:
    """With every batch, until `drop_batches` knows which entries go."""
    earlier, batches = live.opening, live.batches
    reaching = {*earlier.reaching, *batches_before(live.store, cut)}
    reaching.update(batch.batch for batch in batches if any(span.since < cut for span in batch.vouches.spans))
    balance = ClusterBalance(live.cluster.position, live.cluster.batches, earlier.dropped, batches, sorted(reaching))
    balance.excesses, balance.loosenings = list(excesses_at(live, cut)), list(loosenings_at(live, cut))
    balance.shared = closing_mark(live, cut - _BEFORE_THE_CUT)
    return balance


def drop_batches(balance: ClusterBalance, cut: int, last_position: int) -> ClusterBalance:
    """Only what they vouch for is kept. Reports go on showing every retraction."""
    dropped = {
        batch.batch: batch
        for batch in balance.batches
        if batch.position <= last_position
        and not batch.retracted_at
        and all(span.until < cut for span in batch.vouches.spans)
    }
    # Under numbers that no batch has, so that nothing can come to replace them.
    summary = balance.dropped.including({-number: one for number, one in vouchings_of(dropped.values()).items()})
    kept = [batch for batch in balance.batches if batch.batch not in dropped]
    reaching = [number for number in balance.reaching if number not in dropped]
    return msgspec.structs.replace(
        balance, dropped=Summary(summary.logs, summary.others), batches=kept, reaching=reaching
    )
