"""The shared quotas of a whole history, a page at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from ledger.books.cluster import ClusterBooks
from ledger.judge.marks import Inspector
from ledger.recording.shared.judging import judge_shared
from ledger.store.chain import nth_time
from ledger.store.changes import Changes
from ledger.store.shares import SharedRows
from ledger.times import BEGINNING

# In entries, which bounds the memory.
PAGE = 100_000


def rebuild_shared(
    reading: Callable[[], AbstractContextManager[ClusterBooks]],
    save: Callable[[SharedRows], None],
    inspector: Inspector | None = None,
) -> None:
    """Into a store that has every namespace's rows, and none of these."""
    judged = BEGINNING
    while True:
        with reading() as books:
            horizon = books.cluster.present
            until = min(nth_time(books.store, judged + 1, PAGE), horizon)
            stops = inspector.shared_moments(judged, until) if inspector else ()
            rows = judge_shared(books, Changes(judged + 1, everyone=True), until, stops)
        if rows is None:
            return
        save(rows)
        if inspector:
            inspector.inspect_shared(rows.marks)
        if (judged := until) == horizon:
            return


def rebuild_shared_in_place(books: ClusterBooks, inspector: Inspector | None = None) -> None:
    rebuild_shared(lambda: nullcontext(books), lambda rows: rows.save(books.store), inspector)
