"""The judge's conclusions as the text that is stored, and that the views read."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256

import msgspec

from ledger.coverage.doubts import Doubt
from ledger.journal.allow_list import to_text
from ledger.judge.accounts import Account, QuotaShape
from ledger.judge.episodes import Vector
from ledger.judge.judge import Judge, Published
from ledger.quota.quantity import UNIT, Notation, Quantity, base_units
from ledger.store.records import StoredFinding
from ledger.times import FOREVER

_number = lru_cache(maxsize=16384)(base_units)


def spell_finding(cluster: str, namespace: str, published: Published) -> StoredFinding:
    quota, key, finding, until, closed_at = published
    identity = "\0".join((cluster, namespace, quota, key, str(finding.since)))
    spelt = {
        name: {figure: str(Quantity(nanos, _notation(name, figures))) for figure, nanos in figures.items()}
        for name, figures in finding.amounts.items()
    }
    numbers = {
        name: {figure: msgspec.Raw(base_units(nanos)) for figure, nanos in figures.items()}
        for name, figures in finding.amounts.items()
    }
    return StoredFinding(
        namespace, sha256(identity.encode()).hexdigest()[:12], quota, finding.kind, finding.cause, finding.since, until,
        closed_at, finding.count, to_text(spelt), to_text(numbers), to_text(sorted(finding.evidence)),
        to_text(finding.subjects), to_text(finding.reasons), int(finding.confirmed),
    )  # fmt: skip


def spell_figures(judge: Judge, undecided: list[Doubt]) -> str:
    """For each quota, a list of what `StoredFigure` reads."""
    disputed = {(doubt.name, doubt.concern.disputed) for doubt in undecided if doubt.until == FOREVER}
    return f"[{','.join([_figures(account, judge, disputed) for account in judge.accounts.values()])}]"


def _notation(name: str, figures: dict[str, int]) -> Notation:
    sized = any(word in name for word in ("memory", "storage", "hugepages")) and not name.endswith("claims")
    return "binary" if sized and all(nanos % (1024 * UNIT) == 0 for nanos in figures.values()) else "decimal"


def _figures(account: Account, judge: Judge, disputed: set[tuple[str, str]]) -> str:
    complete = judge.complete(account)
    if disputed:
        slots = zip(account.shape.names, complete, strict=True)
        complete = tuple([whole and (account.quota.name, name) not in disputed for name, whole in slots])
    counts = (account.used, account.status, complete)
    if account.figures is None or account.figures[0] != counts:
        status = account.status
        reported: list[int | None] = list(status.used) if status else [None] * len(complete)
        for slot in status.absent if status else ():
            reported[slot] = None
        account.figures = (counts, spell_counts(account.shape, account.quota.name, account.used, reported, complete))
    return account.figures[1]


def spell_counts(
    shape: QuotaShape, quota: str, used: Vector, reported: Iterable[int | None], complete: Iterable[bool]
) -> str:
    """One quota's list of what `StoredFigure` reads."""
    quoted = to_text(quota)
    rows = [
        f"[{quoted},{name},{_number(ours)},{hard},{'null' if theirs is None else _number(theirs)},{'01'[whole]}]"
        for (name, hard), ours, theirs, whole in zip(shape.spelt, used, reported, complete, strict=True)
    ]
    return f"[{','.join(rows)}]"
