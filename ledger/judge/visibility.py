"""Whether a namespace's record shows enough for a difference to be Kubernetes' fault.

Each `weigh` method returns whether that may have changed.
"""

import msgspec

from ledger.fold.charges import Charge
from ledger.journal.observations import WRITE, Entry
from ledger.judge.comparison import ADMISSION
from ledger.quota.costs import EXTENDED_CLAIMS_SINCE, costs_by_content, is_extended_request

# How well a kind that is only counted is known. Bodiless records hide dry runs and names, so they prove no miscount.
_BODILESS, _LISTED, _LOGGED_WHOLE = 0, 1, 2


class Visibility(msgspec.Struct, omit_defaults=True):
    """An audit policy can leave out admission's status writes, or the controller's. Then `reported` is stale."""

    kinds: dict[str, int] = {}
    admission_seen: bool = False
    admission_hidden: bool = False
    recounts_hidden: bool = False
    # Of the control plane that last wrote a status, or 0.
    minor_version: int = 0

    def may_count_claims(self, name: str) -> bool:
        """Whether Kubernetes may be counting device claims under this name too."""
        return is_extended_request(name) and not 0 < self.minor_version < EXTENDED_CLAIMS_SINCE

    @property
    def show_status(self) -> bool:
        return not (self.admission_hidden or self.recounts_hidden)

    def suffice_for(self, resource: str) -> bool:
        return costs_by_content(resource) or self.kinds.get(resource, _BODILESS) > _BODILESS

    def weigh_write(self, resource: str, entry: Entry) -> bool:
        known = self.kinds.get(resource, _BODILESS)
        if entry.type != WRITE:
            grade = max(known, _LISTED)
        elif entry.metadata:
            grade = _LOGGED_WHOLE
        else:
            grade = known if known == _LOGGED_WHOLE and entry.operation != "create" else _BODILESS
        self.kinds[resource] = grade
        return grade != known

    def weigh_listing(self, resource: str) -> None:
        self.kinds[resource] = max(self.kinds.get(resource, _BODILESS), _LISTED)

    def weigh_backfill(self, resource: str) -> bool:
        """Until a kind is first written to, a count that a later listing completes is as good as that listing."""
        unknown = resource not in self.kinds
        self.kinds.setdefault(resource, _LISTED)
        return unknown

    def weigh_charged_create(self) -> bool:
        """Admission reports every create that a quota counts, so a record that has never shown it doing so hides it."""
        was, self.admission_hidden = self.admission_hidden, not self.admission_seen
        return was != self.admission_hidden

    def weigh_status(self, quota: Charge, entry: Entry, *, is_first: bool) -> bool:
        was = self.admission_hidden, self.recounts_hidden
        if entry.actor == ADMISSION:
            self.admission_seen = True
            # Admission can only add to a count that the controller has written.
            self.recounts_hidden |= is_first and quota.since == quota.opened_at < entry.at and not quota.status
        elif entry.operation:
            self.recounts_hidden = False
        self.admission_hidden = False
        return was != (self.admission_hidden, self.recounts_hidden)
