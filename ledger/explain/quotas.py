"""How full each quota is, who holds it, and why one is over its limit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from operator import add

from ledger.books.findings import Finding
from ledger.books.quotas import global_figures
from ledger.books.usage import Figure, figures_of
from ledger.explain.answers import Event, Holder, QuotaState, Refused
from ledger.explain.moves import EventBuilder, limit_moves
from ledger.explain.names import key_of, shown
from ledger.explain.origins import last_changed_by
from ledger.explain.recent import RecentHistory
from ledger.fold.charges import Charge, hard_limits
from ledger.journal.allow_list import to_text
from ledger.journal.observations import read_part
from ledger.judge.accounts import Holding, holding_of, shape_of
from ledger.judge.causes import OVER_ADMISSION
from ledger.quota.objects import PODS, QUOTAS
from ledger.quota.quantity import Amounts, Quantity, parse_amounts

_EXPLAINED_QUOTAS = 3
TRACED_HOLDERS = 8


def read_quotas(
    recent: RecentHistory,
    refusals: Sequence[Refused],
    findings: list[Finding],
    *,
    name: str | None = None,
    holds: Callable[[Charge], bool] | None = None,
) -> list[QuotaState]:
    """The most pressing first. With `holds`, only the quotas that such charges count in, or that refused."""
    standing = recent.standing
    refused = {(one.quota, figure.resource) for one in refusals for figure in one.figures[:1]}
    miscounted = {(f.quota, resource) for f in findings if f.until is None for resource in f.amounts}

    def urgency(figure: Figure) -> tuple[bool, bool, bool, Fraction]:
        place = (figure.quota, figure.resource)
        return place in refused, place in miscounted, is_over(figure), fullness(figure)

    holdings = Counter(
        (recent.group_of(charge), holding_of(charge, recent.at))
        for charge in standing.charges
        if holds is None or holds(charge)
    )

    def state_of(figures: list[Figure], spec: str, *, shared: bool) -> QuotaState:
        holders = _holders(spec, holdings)
        held = [f for f in figures if (f.quota, f.resource) in refused or any(f.resource in h.amounts for h in holders)]
        tightest = max(held if holds and held else figures, key=urgency).resource
        return QuotaState(figures[0].quota, shared, tightest, tuple(figures), _largest_first(holders, tightest))

    states = [
        state_of(figures, quota.terms.spec, shared=False)
        for quota in standing.quotas
        if name in (None, quota.name) and (figures := figures_of(standing, [quota]))
    ]
    for wide in recent.shared:
        if name in (None, wide.name) and wide.hard:
            totals = [figure for figure in global_figures(recent.cluster, wide) if figure.namespace is None]
            state = state_of(totals, to_text(wide.spec["quota"]), shared=True)
            shares = (Holder(f"namespace/{member}", None, share.used) for member, share in wide.shares.items())
            states.append(state if holds else replace(state, holders=_largest_first(shares, state.tightest)))
    if holds:
        states = [state for state in states if state.holders or any(state.name == one.quota for one in refusals)]
    first = refusals[0].quota if refusals else None
    states.sort(key=lambda state: (state.name == first, urgency(state.figure)), reverse=True)
    return [_looked_into(recent, state, findings) for state in states[:_EXPLAINED_QUOTAS]] + states[_EXPLAINED_QUOTAS:]


def is_over(figure: Figure) -> bool:
    return figure.complete and figure.hard < figure.used


def fullness(figure: Figure) -> Fraction:
    """A limit of zero that nothing uses is a ban, and no shortage."""
    used, hard = figure.used.nanos, figure.hard.nanos
    return Fraction(used, hard) if hard > 0 else Fraction(2 if used else 0)


def _holders(spec: str, holdings: Counter[tuple[str, Holding]]) -> list[Holder]:
    shape, hard = shape_of(spec), parse_amounts(read_part(spec).get("hard"))
    totals: dict[str, tuple[int, ...]] = defaultdict(lambda: shape.zero)
    objects: Counter[str] = Counter()
    for (group, holding), count in holdings.items():
        if vector := shape.vector(holding):
            totals[group] = tuple(map(add, totals[group], (amount * count for amount in vector)))
            # A workload may count as an object itself, beside its pods.
            objects[group] += count * (holding[0] == PODS)

    def spelt(total: tuple[int, ...]) -> Amounts:
        return {name: Quantity(n, hard[name].notation) for name, n in zip(shape.names, total, strict=True) if n}

    return [Holder(shown(group), objects[group] or None, spelt(total)) for group, total in totals.items()]


def _largest_first(holders: Iterable[Holder], resource: str) -> tuple[Holder, ...]:
    return tuple(sorted(holders, key=lambda h: (-h.amounts[resource].nanos if resource in h.amounts else 0, h.subject)))


def _looked_into(recent: RecentHistory, state: QuotaState, findings: list[Finding]) -> QuotaState:
    if state.shared:
        return state
    keys = {shown(group): group for group in map(recent.group_of, recent.standing.charges)}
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
        was = hard_limits(move.old).get(resource) if move.old else None
        now = hard_limits(move.charge).get(resource)
        if now is not None and (was is None or now < was):
            then = figures_of(recent.standing_at(move.at), [move.charge])
            if move.position and any(figure.resource == resource and is_over(figure) for figure in then):
                return next((event for event in EventBuilder(recent, move.at).events([move]) if event.position), None)
            return None
    return None
