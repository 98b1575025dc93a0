"""Whether the stored marks hold what the judge knew at their moments. Recording goes on from them."""

from bisect import bisect_right
from collections.abc import Iterator

import msgspec
from sqlalchemy import Connection, and_, exists, select

from ledger.journal.clusters import Cluster
from ledger.judge.marks import Mark, decode_mark
from ledger.proof.chains import Problem
from ledger.store import tables
from ledger.times import BEGINNING, format_time

_marks, _spaces = tables.marks.c, tables.namespaces.c


class MarkInspector:
    """Where a mark lies depends on how the input was cut into chunks, so a recount is asked for the same moments."""

    def __init__(self, ledger: Connection, cluster: Cluster) -> None:
        self._ledger, self._cluster = ledger, cluster
        self._namespace: str | None = None
        self._states: dict[int, str] = {}
        self._moments: list[int] = []
        self._wrong: set[tuple[str, int]] = set()

    def moments(self, namespace: str, after: int, until: int) -> list[int]:
        if namespace != self._namespace:
            here = (_marks.cluster_id == self._cluster.id, _marks.namespace == namespace)
            rows = self._ledger.execute(select(_marks.at, _marks.state).where(*here))
            self._namespace, self._states = namespace, {at: state for at, state in rows if type(at) is int}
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

    def problems(self) -> Iterator[Problem]:
        for namespace, at in sorted(self._wrong):
            yield Problem(None, f"the open episodes of {namespace} at {format_time(at)} do not follow from the entries")
        own = and_(_marks.cluster_id == _spaces.cluster_id, _marks.namespace == _spaces.namespace)
        missing = and_(_spaces.marked_at != BEGINNING, ~exists().where(own, _marks.at == _spaces.marked_at))
        planted = exists().where(own, _marks.at > _spaces.marked_at)
        query = select(_spaces.namespace).where(_spaces.cluster_id == self._cluster.id, missing | planted)
        for namespace in self._ledger.execute(query).scalars():
            yield Problem(None, f"the latest mark of {namespace!a} is not the one that was written")


def _conclusions(mark: Mark) -> object:
    """What findings and disputes will come of it. The rest can depend on when each source was heard from."""
    episodes = {
        quota: (episode.suspects, episode.in_flight, episode.findings, episode.blind, episode.borne_out)
        for quota, episode in mark.episodes.items()
        if episode.suspects or episode.in_flight or episode.findings
    }
    return episodes, mark.breaches, mark.disputes
