"""What a transaction has changed in the namespaces' rows, which the shared quotas then have to follow."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ledger.coverage.doubts import Doubt
from ledger.fold.charges import Charge
from ledger.fold.state import Unstored
from ledger.quota.objects import NAMESPACES
from ledger.quota.shared import SHARED_KINDS
from ledger.times import BEGINNING, FOREVER


@dataclass
class Changes:
    """Nothing before `since` has changed. The gaps change for `everyone`.

    Of the `namespaces`, those that are `new` had no rows, and the `relabelled` have other charges of their own.
    `quotas` are the keys of the shared ones that have.
    """

    since: int = FOREVER
    everyone: bool = False
    namespaces: set[str] = field(default_factory=set)
    new: set[str] = field(default_factory=set)
    relabelled: set[str] = field(default_factory=set)
    quotas: set[str] = field(default_factory=set)

    def note(self, at: int) -> None:
        self.since = min(self.since, at)

    def note_rows(self, namespace: str, new: Unstored) -> None:
        self.namespaces.add(namespace)
        self.note(min(map(min, new.versions.values()), default=FOREVER))
        self.note(min([FOREVER, *(one.at for one in new.denials), *(one.at for one in new.anchors.values())]))
        self.note_charges(new.charges, BEGINNING)
        self.note_charges(new.closed_charges, FOREVER)
        self.note_doubts(new.doubts, BEGINNING)
        self.note_doubts(new.closed_doubts, FOREVER)

    def note_charges(self, charges: Iterable[Charge], after: int) -> None:
        """Each was opened or closed by an entry from `after` a moment on, which may have spoken of an earlier time."""
        for charge in charges:
            if (at := charge.since if charge.opened_at > after else charge.until) < self.since:
                self.since = at
            if charge.resource == NAMESPACES:
                self.relabelled.add(charge.namespace)
            elif charge.resource in SHARED_KINDS:
                self.quotas.add(charge.key)

    def note_doubts(self, doubts: Iterable[Doubt], after: int) -> None:
        for doubt in doubts:
            if not doubt.concern.disputed:
                self.note(doubt.since if doubt.opened_at > after or doubt.withdrawn else doubt.closed_at)
