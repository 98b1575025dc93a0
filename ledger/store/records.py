"""Rows as the records that the fold and the judge work with. A record's fields name its columns."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from ledger.coverage.doubts import Anchor, Doubt
from ledger.fold.charges import Charge, Terms

_OWN_FIELDS = tuple(name for name in Charge.__struct_fields__ if name != "terms")
CHARGE_COLUMNS = (*_OWN_FIELDS, *Terms._fields)
DOUBT_COLUMNS = Doubt.__struct_fields__


class StoredFinding(NamedTuple):
    """`amounts`, `evidence`, `subjects` and `reasons` are JSON. `numbers` repeats the amounts for the views."""

    namespace: str
    id: str
    quota: str
    kind: str
    cause: str
    since: int
    until: int
    closed_at: int
    requests: int
    amounts: str
    numbers: str
    evidence: str
    subjects: str
    reasons: str
    confirmed: int
    shared: str = ""


# A named tuple can't have a field called `count`.
FINDING_COLUMNS = tuple("count" if name == "requests" else name for name in StoredFinding._fields)


class StoredFigure(msgspec.Struct, array_like=True, gc=False):
    """What the judge counted at the horizon, in cores, bytes or objects, and the view `usage` shows."""

    quota: str
    resource: str
    used: Decimal
    hard: Decimal
    reported: Decimal | None
    complete: int


class Bookmark(NamedTuple):
    """How far a namespace has been folded, and the last serial number that it gave out."""

    latest_at: int
    serial: int


class ChargePeriod(NamedTuple):
    """All of a charge that any count depends on."""

    namespace: str
    resource: str
    scopes: str
    cost: str
    since: int
    until: int
    expires: int


_decode_figures = msgspec.json.Decoder(list[list[StoredFigure]]).decode


def charge_from(row: Sequence[Any]) -> Charge:
    values, own = tuple(row), len(_OWN_FIELDS)
    return Charge(*values[:own], Terms._make(values[own:]))  # type: ignore[call-arg]


def charge_values(charge: Charge) -> tuple[Any, ...]:
    return *msgspec.structs.astuple(charge)[:-1], *charge.terms


def anchor_from(row: Any) -> Anchor:
    return Anchor(row.at, tuple(row.resources.split()))


def figures_from(text: str) -> list[StoredFigure]:
    return [figure for of_quota in _decode_figures(text) for figure in of_quota]
