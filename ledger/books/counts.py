"""A quota's count: what each of its members holds, and the one total of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ledger.books.roster import IN_ANOTHER
from ledger.coverage.completeness import Shortfall
from ledger.fold.charges import Charge
from ledger.quota.quantity import ZERO, Amounts, add
from ledger.quota.quotas import Quota


class Share(NamedTuple):
    """What a namespace holds under a quota, and why each incomplete count is so.

    For admission, `doubted` has the part of each incomplete count that may be gone by now. `reported` is what a shared
    quota's controller says of it.
    """

    used: Amounts
    shortfalls: Mapping[str, Shortfall]
    doubted: Amounts = {}  # noqa: RUF012
    reported: Amounts = {}  # noqa: RUF012


@dataclass(frozen=True)
class QuotaCount:
    """`shares` are by member. A `shortfall` says why the quota may be otherwise, or may have other members.

    `disputes` are over single names of the total. `charge` is the quota's own, unless it was given in a file, and
    `enforced` are the limits in its status, where admission goes by those and they are on record. The `hidden` shares
    are those of members that the reader may not see.
    """

    quota: Quota
    shares: Mapping[str, Share]
    reported: Amounts = field(default_factory=dict)
    shortfall: Shortfall | None = None
    disputes: Mapping[str, Shortfall] = field(default_factory=dict)
    charge: Charge | None = None
    enforced: Amounts | None = None
    hidden: Sequence[Share] = ()

    @property
    def namespace(self) -> str | None:
        """None for a quota that spans namespaces."""
        return None if self.quota.shared else next(iter(self.shares))

    @cached_property
    def total(self) -> Share:
        used = dict.fromkeys(self.quota.hard, ZERO)
        shortfalls, doubted = (dict.fromkeys(used, self.shortfall), dict(used)) if self.shortfall else ({}, {})
        for share in self.hidden:
            used = add(used, share.used)
            shortfalls |= {name: why._replace(reason=IN_ANOTHER) for name, why in share.shortfalls.items()}
        for member, share in self.shares.items():
            used, doubted = add(used, share.used), add(doubted, share.doubted)
            place = f"in namespace {member} " if self.quota.shared else ""
            shortfalls |= {name: why._replace(reason=place + why.reason) for name, why in share.shortfalls.items()}
        return Share(used, {**self.disputes, **shortfalls}, doubted)
