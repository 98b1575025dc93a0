"""A quota's two counts side by side. For speed they are vectors, and a `slot` is the index of one resource name."""

from collections.abc import Iterable
from functools import lru_cache
from operator import gt, itemgetter, sub

import msgspec

from ledger.errors import LedgerError
from ledger.fold.charges import Charge, HoldingKey
from ledger.journal.allow_list import to_text
from ledger.journal.observations import read_part
from ledger.judge.episodes import Episode, InFlight, Vector
from ledger.quota.costs import counted_resource
from ledger.quota.objects import QUOTAS, Object
from ledger.quota.quantity import Quantity, base_units, parse_quantity
from ledger.quota.quotas import Quota
from ledger.quota.refusals import Refusal

_CACHED = 4096

# As a status has them, with None for those that it lacks.
Counts = tuple[int | None, ...]


class QuotaStatus(msgspec.Struct, frozen=True, gc=False):
    """A quota's status. Kubernetes shows nothing for the `absent` resources, which is not the same as zero.

    It `is_current` if its limits, which are the ones that admission enforces, are those of the spec.
    """

    used: Vector
    absent: tuple[int, ...]
    hard: tuple[int | None, ...]
    is_current: bool


class QuotaShape:
    """What quotas with the same spec have in common."""

    def __init__(self, spec: str) -> None:
        self.quota = Quota.of(QUOTAS, "", read_part(spec))
        hard = self.quota.hard
        self.names = tuple(sorted(hard))
        self.hard = tuple(hard[name].nanos for name in self.names)
        # Each name and its limit, as JSON.
        self.spelt = [(to_text(name), base_units(most)) for name, most in zip(self.names, self.hard, strict=True)]
        self.resources = tuple(map(counted_resource, self.names))
        self.predicate = self.quota.scopes
        self.zero = (0,) * len(self.names)
        self.vector = lru_cache(maxsize=_CACHED // 4)(self._vector)
        self.status = lru_cache(maxsize=_CACHED // 8)(self._status)

    def _vector(self, holding: HoldingKey) -> Vector | None:
        """None where the holding counts for nothing here."""
        amounts = self.quota.share(holding.read())
        vector = tuple([amounts[name].nanos if name in amounts else 0 for name in self.names])
        return vector if any(vector) else None

    def counts(self, amounts: Object) -> Counts:
        try:
            return tuple([parse_quantity(amounts[name] or 0).nanos if name in amounts else None for name in self.names])
        except LedgerError:
            return (None,) * len(self.names)

    def _status(self, status_text: str) -> QuotaStatus | None:
        used, hard = (read_part(status_text).get(part) or {} for part in ("used", "hard"))
        try:
            limits = tuple([parse_quantity(hard[name] or 0).nanos if name in hard else None for name in self.names])
            return QuotaStatus(
                tuple([parse_quantity(used.get(name) or 0).nanos for name in self.names]),
                tuple([index for index, name in enumerate(self.names) if name not in used]),
                limits,
                limits == self.hard and len(hard) == len(limits),
            ) if used else None  # fmt: skip
        except LedgerError:
            return None


shape_of = lru_cache(maxsize=512)(QuotaShape)


@lru_cache(maxsize=_CACHED)
def count_changes(
    shapes: tuple[QuotaShape, ...], before: HoldingKey | None, after: HoldingKey | None
) -> list[tuple[int, Vector]]:
    """The index of each quota whose count changes when one holding gives way to another, and the change."""
    changes = []
    for index, shape in enumerate(shapes):
        less, more = before and shape.vector(before), after and shape.vector(after)
        if less != more:
            changes.append((index, tuple(map(sub, more or shape.zero, less or shape.zero))))
    return changes


class Account:
    __slots__ = (
        "bare", "by_hand", "complete", "episode", "figures", "quota", "shape", "status", "sure", "unreconciled", "used",
    )  # fmt: skip

    def __init__(self, quota: Charge, holdings: Iterable[tuple[HoldingKey, int]]) -> None:
        self.quota, self.shape = quota, shape_of(quota.terms.spec)
        vector = self.shape.vector
        held = [[amount * count for amount in one] if count > 1 else one for h, count in holdings if (one := vector(h))]
        self.used: Vector = tuple(map(sum, zip(*held, strict=True))) if held else self.shape.zero
        self.status = self.shape.status(quota.status)
        self.episode: Episode | None = None
        # The position of evidence after which the difference has to be accounted for afresh.
        self.unreconciled: int | None = None
        # The figures that a person has just written into the status.
        self.by_hand: tuple[int, ...] = ()
        # Caches: which figures are complete, which can be compared, and the JSON for the `usage` view. The `bare` ones
        # could be compared but for being counted from bodiless records, so they can be disputed but prove no miscount.
        self.bare: tuple[int, ...] = ()
        self.complete: tuple[bool, ...] | None = None
        self.sure: tuple[bool, ...] | None = None
        self.figures: tuple[object, str] | None = None

    def difference(self) -> Vector:
        return tuple(map(sub, self.status.used, self.used)) if self.status else self.shape.zero

    def may_be_over(self) -> bool:
        """A quick test, which spares nearly every write a closer one."""
        return (self.status is not None and not self.status.is_current) or any(map(gt, self.used, self.shape.hard))

    def may_have_given(self, refusal: Refusal) -> bool:
        """A shared quota of the same name refuses in the same words, by other limits, once this one has charged."""
        status, names = self.status, self.shape.names
        if not (status and status.is_current and self.episode and self.episode.in_flight):
            return True
        return refusal.may_be_by({name: Quantity(hard) for name, hard in zip(names, self.shape.hard, strict=True)})

    def differs_in(self, slots: tuple[int, ...]) -> bool:
        pick = itemgetter(*slots)
        return self.status is not None and pick(self.status.used) != pick(self.used)

    def awaited(self, slot: int) -> list[InFlight]:
        """What admission has added to a figure for requests that haven't been seen to end."""
        in_flight = self.episode.in_flight if self.episode else ()
        return [request for request in in_flight if request.by_admission and request.counted and request.amounts[slot]]
