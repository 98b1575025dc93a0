"""Who controls whom in one namespace, as the record shows it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from operator import attrgetter

from ledger.fold.charges import Charge
from ledger.journal.observations import read_part
from ledger.quota.kinds import key_of
from ledger.quota.objects import controller_of
from ledger.quota.owners import Owners
from ledger.quota.quotas import Labels
from ledger.store.namespace import NamespaceStore
from ledger.times import BEGINNING


class Ownership:
    """It goes by the given charges, oldest first, and asks the store about whatever those don't show."""

    def __init__(self, stored: NamespaceStore, charges: Sequence[Charge], until: int) -> None:
        self._stored, self._until = stored, until
        self._resources = {charge.resource for charge in charges}
        self._lives: dict[str, list[Charge]] = defaultdict(list)
        self._labels_under: dict[str, str] = {}
        # A charge with neither may be that of an object which was never seen whole.
        for charge in (charge for charge in charges if charge.terms.owner or charge.terms.labels):
            self._lives[charge.key].append(charge)
            self._labels_under[charge.terms.owner] = charge.terms.labels
        # An owner seldom changes hands: when it is orphaned or adopted.
        lives = (self._lives.get(self.key_of(owner), ()) for owner in self._labels_under)
        turns = {new.since for life in lives for old, new in pairwise(life) if old.terms.owner != new.terms.owner}
        self._turns = [BEGINNING, *sorted(turns)]
        self._owners = [Owners(partial(self._recorded, since), self._labels) for since in self._turns]
        self._last_written = cache(self._read_last_written)

    def at(self, at: int) -> Owners:
        return self._owners[bisect_right(self._turns, at) - 1]

    def workloads_of(self, owner: str) -> list[tuple[int, str]]:
        """From each moment on, the topmost controller above an owner."""
        return [(since, self.at(since).workload_of(owner)) for since in self._turns]

    def key_of(self, owner: str) -> str:
        return key_of(owner, self._resources)

    def _recorded(self, at: int, owner: str) -> str | None:
        if life := self._lives.get(key := self.key_of(owner)):
            return life[max(bisect_right(life, at, key=attrgetter("since")) - 1, 0)].terms.owner
        return self._last_written(key)

    def _read_last_written(self, key: str) -> str | None:
        whole = next((entry for entry in self._stored.writes(key, self._until) if entry.metadata), None)
        return None if whole is None else controller_of(read_part(whole.metadata)) or ""

    def _labels(self, owner: str) -> Labels:
        known = self._labels_under.get(owner)
        return self._stored.labels_under(owner) if known is None else read_part(known)
