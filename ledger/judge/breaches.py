"""Resizes that were admitted outside a LimitRange."""

from collections.abc import Iterable

from ledger.errors import LedgerError
from ledger.fold.charges import Charge
from ledger.journal.observations import Entry, read_part
from ledger.judge.causes import LIMIT_RANGE_BREACH, RESIZE
from ledger.judge.episodes import DraftFinding
from ledger.quota.limit_ranges import violations
from ledger.quota.objects import LIMIT_RANGES, PODS


def breach_after(
    earlier: DraftFinding | None, limit_ranges: Iterable[Charge], spec: str, resize: Entry
) -> DraftFinding | None:
    """The pod's breach once it has this spec, or None if it is within every range."""
    pod = {"spec": read_part(spec)}
    try:
        broken = [
            (limits, why) for limits in limit_ranges for why in violations(read_part(limits.terms.spec), PODS, pod)
        ]
    except LedgerError:
        return earlier
    if not broken:
        return None
    breach = earlier or DraftFinding(LIMIT_RANGE_BREACH, RESIZE, resize.at, 0, {}, [], [f"{PODS}/{resize.name}"])
    breach.count += 1
    breach.cite([broken[0][0].opened_by, resize.position], [f"{LIMIT_RANGES}/{limits.name}" for limits, _ in broken])
    breach.reasons = list(dict.fromkeys(why for _, why in broken))
    return breach
