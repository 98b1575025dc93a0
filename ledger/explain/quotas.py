"""How full each quota is, who holds it, and why one is over its limit."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

from ledger.books.counts import QuotaCount
from ledger.books.findings import Finding
from ledger.books.recent import RecentHistory
from ledger.books.usage import Figure, figures_of
from ledger.explain.answers import Blocked, Event, Holder, QuotaState, Refused
from ledger.explain.leftovers import read_leftovers
from ledger.explain.moves import EventBuilder, limit_moves
from ledger.explain.origins import last_changed_by
from ledger.fold.charges import Charge, HoldingKey, holdings_of
from ledger.judge.causes import OVER_ADMISSION
from ledger.quota.kinds import key_of, shown
from ledger.quota.objects import PODS, QUOTAS
from ledger.quota.quantity import Quantity
from ledger.quota.quotas import Quota

_EXPLAINED_QUOTAS = 3
TRACED_HOLDERS = 8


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
            holders = [Holder(f"namespace/{member}", None, share.used) for member, share in count.shares.items()]
        else:
            holders = list(_holders(quota, holdings))
        held = [f for f in figures if (f.quota, f.resource) in refused or any(f.resource in h.amounts for h in holders)]
        tightest = max(held if holds and held else figures, key=urgency).resource
        state = QuotaState(quota.name, quota.shared, tightest, tuple(figures), _largest_first(holders, tightest))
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
    explained = [_looked_into(recent, state, keys, findings) for state in states[:_EXPLAINED_QUOTAS]]
    return explained + states[_EXPLAINED_QUOTAS:]


def is_over(figure: Figure) -> bool:
    return figure.complete and figure.hard < figure.used


def fullness(figure: Figure) -> Fraction:
    """A limit of zero that nothing uses is a ban, and no shortage."""
    used, hard = figure.used.nanos, figure.hard.nanos
    return Fraction(used, hard) if hard > 0 else Fraction(2 if used else 0)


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


def _looked_into(recent: RecentHistory, state: QuotaState, keys: dict[str, str], findings: list[Finding]) -> QuotaState:
    if state.shared:
        return state
    traced = [replace(h, origin=last_changed_by(recent, keys[h.subject])) for h in state.holders[:TRACED_HOLDERS]]
    state = replace(state, holders=(*traced, *state.holders[TRACED_HOLDERS:]))
    if not is_over(state.figure):
        return state
    admitted = (
        finding.id
        for finding in reversed(findings)
        if (finding.kind, finding.quota) == (OVER_ADMISSION, state.name)
        and state.tightest in finding.amounts
        and any(key_of(subject) in recent.live for subject in finding.subjects)
    )
    return replace(state, over_admitted=next(admitted, None), lowered=_lowering(recent, state))


def _lowering(recent: RecentHistory, state: QuotaState) -> Event | None:
    """The last write that tightened the limit, if more than that was in use then."""
    resource = state.tightest
    for move in limit_moves(recent, recent.live[f"{QUOTAS}/{state.name}"]):
        was = move.old.quota.hard.get(resource) if move.old else None
        now = move.charge.quota.hard.get(resource)
        if now is not None and (was is None or now < was):
            then = figures_of(recent.cluster, recent.earlier(move.at).count(move.charge))
            if move.position and any(figure.resource == resource and is_over(figure) for figure in then):
                return next((event for event in EventBuilder(recent, move.at).events([move]) if event.position), None)
            return None
    return None
