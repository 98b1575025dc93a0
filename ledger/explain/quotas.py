"""How full each quota is, who holds it, and why one is over its limit."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

from ledger.books.counts import QuotaCount, Share
from ledger.books.findings import Finding
from ledger.books.recent import RecentHistory
from ledger.books.roster import Roster
from ledger.books.shared import ClusterAt
from ledger.books.usage import Figure, figures_of
from ledger.explain.answers import Blocked, Event, Holder, QuotaState, Refused
from ledger.explain.leftovers import read_leftovers
from ledger.explain.moves import EventBuilder, limit_moves
from ledger.explain.origins import actor_of, last_changed_by
from ledger.fold.charges import Charge, HoldingKey, holdings_of
from ledger.judge.causes import OVER_ADMISSION
from ledger.quota.kinds import key_of, shown
from ledger.quota.objects import NAMESPACES, PODS
from ledger.quota.quantity import Amounts, Quantity
from ledger.quota.quotas import Quota

_EXPLAINED_QUOTAS = 3
TRACED_HOLDERS = 8
_JOINS_TRIED = 3


def read_quotas(
    recent: RecentHistory,
    refusals: Sequence[Refused],
    findings: list[Finding],
    blocked: Sequence[Blocked] = (),
    *,
    name: str | None = None,
    holds: Callable[[Charge], bool] | None = None,
) -> list[QuotaState]:
    """The most pressing first. With `holds`, only the quotas that such charges count in, or that refused."""
    refused = {(one.quota, figure.resource) for one in refusals for figure in one.figures[:1]}
    refused |= {(one.quota, resource) for one in blocked for resource in list(one.requested or one.needs)[:1]}
    growing = {quota for one in blocked for quota in one.growth}
    miscounted = {(f.quota, resource) for f in findings if f.until is None for resource in f.amounts}

    def urgency(figure: Figure) -> tuple[bool, bool, bool, Fraction]:
        place = (figure.quota, figure.resource)
        return place in refused, place in miscounted, is_over(figure), fullness(figure)

    holdings = recent.now.holdings_by_owner(holds)

    def state_of(count: QuotaCount) -> QuotaState:
        quota, figures = count.quota, figures_of(recent.cluster, count)
        if quota.shared and not holds:
            holders = [
                Holder(f"namespace/{member}", None, _best_known(share)) for member, share in count.shares.items()
            ]
        else:
            holders = list(_holders(quota, holdings))
        held = [f for f in figures if (f.quota, f.resource) in refused or any(f.resource in h.amounts for h in holders)]
        tightest = max(held if holds and held else figures, key=urgency).resource
        state = QuotaState(quota.name, quota.shared, tightest, tuple(figures), _largest_first(holders, tightest))
        state = replace(state, kind=quota.kind.name, set_in=_set_in(count.charge))
        enforced = recent.enforced(quota)
        is_tight = quota.name in {quota for quota, _ in refused} | growing or any(fullness(f) >= 1 for f in figures)
        leftovers = tuple(read_leftovers(recent, quota)) if is_tight else ()
        return replace(state, enforced=None if enforced == quota.hard else enforced, leftovers=leftovers)

    states = [state_of(count) for count in recent.counts if name in (None, count.quota.name) and count.quota.hard]
    if holds:
        asked = {one.quota for one in refusals}
        states = [state for state in states if state.holders or state.name in {quota for quota, _ in refused} | asked]
    first = blocked[0].quota if blocked else refusals[0].quota if refusals else None
    states.sort(key=lambda state: (state.name == first, urgency(state.figure)), reverse=True)
    keys = {shown(key): key for key in holdings}
    explained = [
        _looked_into(recent, state if state.shared and not holds else _traced(recent, state, keys), findings)
        for state in states[:_EXPLAINED_QUOTAS]
    ]
    return explained + states[_EXPLAINED_QUOTAS:]


def as_if_in_force(recent: RecentHistory, quota: Quota) -> QuotaState:
    """How a quota of the namespace would stand, were it there."""
    figures = figures_of(recent.cluster, QuotaCount(quota, {recent.namespace: recent.now.share(quota)}))
    tightest, holdings = max(figures, key=fullness).resource, recent.now.holdings_by_owner()
    state = QuotaState(quota.name, False, tightest, tuple(figures), _largest_first(_holders(quota, holdings), tightest))
    return _traced(recent, state, {shown(key): key for key in holdings})


def is_over(figure: Figure) -> bool:
    return figure.complete and figure.hard < figure.used


def fullness(figure: Figure) -> Fraction:
    """A limit of zero that nothing uses is a ban, and no shortage."""
    used, hard = figure.used.nanos, figure.hard.nanos
    return Fraction(used, hard) if hard > 0 else Fraction(2 if used else 0)


def _best_known(share: Share) -> Amounts:
    """Of a namespace that is not on record, as to a user of another, there is only the controller's word."""
    return {
        name: share.reported.get(name, used) if name in share.shortfalls else used for name, used in share.used.items()
    }


def _set_in(quota: Charge | None) -> str | None:
    if quota is None:
        return None
    if quota.part_of:
        return shown("/".join(quota.part_of))
    return quota.terms.owner.lower() if quota.quota.shared and quota.terms.owner else shown(quota.key)


def _holders(quota: Quota, holdings: Mapping[str, Counter[HoldingKey]]) -> Iterator[Holder]:
    counts_here = cache(lambda held: any(quota.share(held.read()).values()))
    for key, alike in holdings.items():
        if counting := {held: count for held, count in alike.items() if counts_here(held)}:
            used = sorted(quota.used_by(holdings_of(counting)).items())
            amounts = {name: Quantity(amount.nanos, quota.hard[name].notation) for name, amount in used if amount}
            # A workload may count as an object itself, beside its pods.
            pods = sum(count for held, count in counting.items() if held.resource == PODS)
            yield Holder(shown(key), pods or None, amounts)


def _largest_first(holders: Iterable[Holder], resource: str) -> tuple[Holder, ...]:
    return tuple(sorted(holders, key=lambda h: (-h.amounts[resource].nanos if resource in h.amounts else 0, h.subject)))


def _traced(recent: RecentHistory, state: QuotaState, keys: dict[str, str]) -> QuotaState:
    traced = [replace(h, origin=last_changed_by(recent, keys[h.subject])) for h in state.holders[:TRACED_HOLDERS]]
    return replace(state, holders=(*traced, *state.holders[TRACED_HOLDERS:]))


def _looked_into(recent: RecentHistory, state: QuotaState, findings: list[Finding]) -> QuotaState:
    quota = next(
        one.charge for one in recent.counts if (one.quota.name, one.quota.kind.name) == (state.name, state.kind)
    )
    if not is_over(state.figure) or quota is None:
        return state
    admitted = (
        finding.id
        for finding in reversed(findings)
        if (finding.kind, finding.quota) == (OVER_ADMISSION, state.name)
        and state.tightest in finding.amounts
        and (finding.until is None if state.shared else any(key_of(one) in recent.live for one in finding.subjects))
    )
    return replace(
        state,
        over_admitted=next(admitted, None),
        lowered=_lowering(recent, state, quota),
        joined=_joining(recent, state, quota) if state.shared else None,
    )


def _lowering(recent: RecentHistory, state: QuotaState, quota: Charge) -> Event | None:
    """The last write that tightened the limit, if more than that was in use then."""
    resource = state.tightest
    for move in limit_moves(recent, quota):
        was = move.old.quota.hard.get(resource) if move.old else None
        now = move.charge.quota.hard.get(resource)
        if now is not None and (was is None or now < was):
            if move.position and _was_over(recent, move.charge, resource, move.at):
                return next((event for event in EventBuilder(recent, move.at).events([move]) if event.position), None)
            return None
    return None


def _joining(recent: RecentHistory, state: QuotaState, quota: Charge) -> Event | None:
    """A namespace that came under a shared quota lately, and took it over its limit by that."""
    members = Roster(recent.books, recent.since, recent.at + 1).members([quota])
    holders = {holder.subject for holder in state.holders if holder.amounts.get(state.tightest)}
    joins = [
        (own[-1], name)
        for name, own in members.items()
        if own[-1].since > quota.since and f"namespace/{name}" in holders
    ]
    for join, name in sorted(joins, reverse=True)[:_JOINS_TRIED]:
        if _was_over(recent, quota, state.tightest, join.since) and not _was_over(
            recent, quota, state.tightest, join.since - 1
        ):
            entry = recent.stored.entries_at([join.opened_by]).get(join.opened_by)
            actor = actor_of(entry) if entry and entry.at == join.since else None
            return Event(
                join.since, "limit", shown(f"{NAMESPACES}/{name}"), f"joined quota {quota.name}", join.opened_by, actor
            )
    return None


def _was_over(recent: RecentHistory, quota: Charge, resource: str, at: int) -> bool:
    if quota.quota.shared:
        counts = ClusterAt(recent.books, at).shared_counts(named=[quota.name])
    else:
        counts = [recent.earlier(at).count(quota)]
    return any(figure.resource == resource and is_over(figure) for figure in figures_of(recent.cluster, *counts))
