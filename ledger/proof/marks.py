"""Whether the stored marks hold what the judge knew at their moments. Recording goes on from them."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ledger.judge.marks import Mark, decode_mark
from ledger.judge.shared.marks import decode_shared_mark
from ledger.proof.chains import Problem
from ledger.store.comparing import read_marks, with_wrong_last_mark
from ledger.store.namespaces import read_figures
from ledger.store.shares import read_shared_marks
from ledger.store.store import Store
from ledger.times import format_time


class MarkInspector:
    """Where a mark lies depends on how the input was cut into chunks, so a recount is asked for the same moments."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._namespace: str | None = None
        self._states: dict[int, str] = {}
        self._moments: list[int] = []
        self._wrong: set[tuple[str, int]] = set()
        self._shared = read_shared_marks(store)
        self._shared_moments = sorted(self._shared)

    def moments(self, namespace: str, after: int, until: int) -> list[int]:
        if namespace != self._namespace:
            self._namespace, self._states = namespace, read_marks(self._store, namespace)
            self._moments = sorted(self._states)
        return self._moments[bisect_right(self._moments, after) : bisect_right(self._moments, until)]

    def inspect(self, namespace: str, at: int, mark: Mark) -> None:
        """A moment may be judged again, and then the last time counts."""
        self._wrong.discard((namespace, at))
        try:
            if _conclusions(decode_mark(self._states[at])) == _conclusions(mark):
                return
        except (msgspec.DecodeError, TypeError, ValueError):
            pass
        self._wrong.add((namespace, at))

    def shared_moments(self, after: int, until: int) -> list[int]:
        moments = self._shared_moments
        return moments[bisect_right(moments, after) : bisect_right(moments, until)]

    def inspect_shared(self, marks: dict[int, str]) -> None:
        for at in marks.keys() & self._shared.keys():
            with suppress(msgspec.DecodeError, TypeError, ValueError):
                if _shared_conclusions(self._shared[at]) == _shared_conclusions(marks[at]):
                    continue
            self._wrong.add(("the shared quotas", at))

    def problems(self, recounted: Store) -> Iterator[Problem]:
        for namespace in read_figures(recounted) if recounted.cluster.pruned_position else ():
            # A recount begins at the opening balance's mark, and so is never asked for it.
            ours, theirs = (min(read_marks(one, namespace).items(), default=None) for one in (self._store, recounted))
            if theirs and ours != theirs:
                self._wrong.add((namespace, theirs[0]))
        for namespace, at in sorted(self._wrong):
            yield Problem(None, f"the open episodes of {namespace} at {format_time(at)} do not follow from the entries")
        for namespace in with_wrong_last_mark(self._store):
            yield Problem(None, f"the latest mark of {namespace!a} is not the one that was written")


def _conclusions(mark: Mark) -> object:
    """What findings and disputes will come of it. The rest can depend on when each source was heard from."""
    episodes = {
        quota: (episode.suspects, episode.in_flight, episode.findings, episode.blind, episode.borne_out)
        for quota, episode in mark.episodes.items()
        if episode.suspects or episode.in_flight or episode.findings
    }
    return episodes, mark.breaches, mark.disputes, mark.wrong_answers


def _shared_conclusions(text: str) -> object:
    mark = decode_shared_mark(text)
    found = {
        key: (
            {name: share.miscounts for name, share in one.shares.items() if share.miscounts},
            one.stale_limits,
            one.excess,
        )
        for key, one in mark.quotas.items()
    }
    return {key: parts for key, parts in found.items() if any(parts)}, mark.followed.keys()
