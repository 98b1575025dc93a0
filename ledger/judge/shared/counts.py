"""A shared quota's counts at one moment: ours and the reported one, for each namespace and in total."""

from collections.abc import Iterable, Mapping
from operator import add, sub

import msgspec

from ledger.fold.charges import Charge
from ledger.journal.allow_list import to_text
from ledger.judge.accounts import Counts, QuotaShape, shape_of
from ledger.judge.episodes import Vector
from ledger.judge.shared.inputs import Known, Standing
from ledger.judge.shared.marks import TOTAL
from ledger.quota.objects import Object
from ledger.quota.quotas import Quota


def shape_for(quota: Quota) -> QuotaShape:
    return shape_of(to_text(quota.kind.limits_in(quota.spec)))


class SharedCounts:
    """Under one version of the quota. `held` has what any namespace holds, and `total` what the members do."""

    def __init__(self, quota: Charge) -> None:
        self.quota, self.kind, self.shape = quota, quota.quota.kind, shape_for(quota.quota)
        self.known = Known(0, False, False, False)
        self.held: dict[str, Vector] = {}
        self.members: dict[str, Standing] = {}
        self.total: Vector = self.shape.zero
        self.absent = self.reported = self.enforced = self.shape.counts({})
        self._unsure, self._sum_of_shares = self.shape.zero, self.shape.zero
        self._shares: Mapping[str, Object] | None = None
        self._listed: dict[str, Counts] = {}

    def move(self, namespace: str, delta: Vector) -> None:
        self.held[namespace] = tuple(map(add, self.held.get(namespace, self.shape.zero), delta))
        if namespace in self.members:
            self.total = tuple(map(add, self.total, delta))

    def stand(self, new: Standing) -> bool:
        """Returns whether the namespace joined or left."""
        old, held = self.members.pop(new.namespace, None), self.held.get(new.namespace, self.shape.zero)
        for standing, step in ((old, sub), (new if new.member else None, add)):
            if standing:
                self.total = tuple(map(step, self.total, held))
                self._unsure = tuple(map(step, self._unsure, [not sure for sure in standing.sure]))
        if new.member:
            self.members[new.namespace] = new
        return new.member != bool(old)

    def report(self, text: str, differing: Iterable[str]) -> dict[str, Counts]:
        """Returns what each share that may have changed was before. The `differing` ones needn't be members."""
        # It lists every member and is read once, so `read_part` would only fill its cache with it.
        status, old = msgspec.json.decode(text or "{}"), self._shares or {}
        total, shares = self.kind.total_in(status), self.kind.shares(status)
        reported, enforced = (self.shape.counts(total.get(part) or {}) for part in ("used", "hard"))
        new = shares or {}
        changed = [*(name for name, share in new.items() if old.get(name) != share), *(old.keys() - new.keys())]
        before = {name: self.theirs(name) for name in (TOTAL, *changed)}
        # What a share that is left out stands for depends on these.
        if (shares is None) != (self._shares is None) or _lacks(reported) != _lacks(self.reported):
            before |= {name: self.theirs(name) for name in (*self.members, *differing)}
        were = [self._listed.pop(name) for name in changed if name in old]
        are = {name: self.shape.counts(new[name]) for name in changed if name in new}
        self._listed |= are
        self._sum_of_shares = tuple(map(sub, self._added(self._sum_of_shares, *are.values()), self._added(*were)))
        self.reported, self.enforced, self._shares = reported, enforced, shares
        return before

    def _added(self, *counts: Counts) -> Vector:
        return tuple([sum(filter(None, column)) for column in zip(self.shape.zero, *counts, strict=True)])

    @property
    def has_shares(self) -> bool:
        return self._shares is not None

    def named(self) -> set[str]:
        """The total, and every namespace that either count has."""
        return {TOTAL, *self.members, *(self._shares or ())}

    def joined(self, namespace: str) -> int:
        """When it came under this version of the quota."""
        return max(self.quota.since, self.members[namespace].joined if namespace in self.members else 0)

    def ours(self, namespace: str) -> Vector:
        """A total is held against the sum of its shares, since each of those is held against our count."""
        if namespace == TOTAL:
            return self._sum_of_shares if self.has_shares else self.total
        return self.held.get(namespace, self.shape.zero) if namespace in self.members else self.shape.zero

    def listed(self, namespace: str) -> Counts:
        """Its share, as far as the status has one."""
        return self._listed.get(namespace, self.absent)

    def theirs(self, namespace: str) -> Counts:
        """A share that a status with a total leaves out is zero."""
        if namespace == TOTAL:
            return self.reported
        if (listed := self._listed.get(namespace)) or self._shares is None:
            return listed or self.absent
        return tuple([None if total is None else 0 for total in self.reported])

    def comparable(self, namespace: str, slot: int) -> bool:
        """Not while a namespace is torn down, which takes its generated quota first and its membership last."""
        if not (self.known.spec and self.known.status):
            return False
        if namespace == TOTAL:
            return self.has_shares or self.is_sure(slot)
        member = self.members.get(namespace)
        return member.sure[slot] and not member.terminating if member else self.known.roster

    def is_sure(self, slot: int) -> bool:
        """Of our total."""
        return self.known.spec and self.known.roster and not self._unsure[slot]

    def limit(self, slot: int) -> int | None:
        """The most that admission may have gone by. None until the controller has given the limit to the status."""
        enforced = self.enforced[slot]
        return None if enforced is None else max(enforced, self.shape.hard[slot])


def _lacks(counts: Counts) -> list[bool]:
    return [count is None for count in counts]
