"""All that the page of a namespace, an object or a finding shows."""

from typing import NamedTuple

from ledger.books.cluster import ClusterBooks
from ledger.books.period import Period
from ledger.books.recent import RecentHistory
from ledger.browsing.timeline import Timeline, read_timeline
from ledger.explain.answers import Explanation, Holder, QuotaState
from ledger.explain.quotas import as_if_in_force, read_quotas


class Story(NamedTuple):
    """`own_holders` has, for each shared quota, who holds this namespace's share.

    Where the subject is a quota that did not exist at the moment, `as_if` is how it would have stood.
    """

    facts: Explanation
    timeline: Timeline | None
    own_holders: dict[str, tuple[Holder, ...]] = {}  # noqa: RUF012
    as_if: QuotaState | None = None


def read_story(books: ClusterBooks, facts: Explanation, period: Period | None) -> Story:
    timeline = read_timeline(books, facts, period) if period else None
    if facts.namespace and timeline and timeline.absent and timeline.absent.hard:
        return Story(
            facts, timeline, as_if=as_if_in_force(RecentHistory(books, facts.namespace, facts.at), timeline.absent)
        )
    if facts.namespace and any(state.shared for state in facts.quotas):
        states = read_quotas(RecentHistory(books, facts.namespace, facts.at), (), [], holds=lambda _: True)
        return Story(facts, timeline, {state.name: state.holders for state in states if state.shared})
    return Story(facts, timeline)
