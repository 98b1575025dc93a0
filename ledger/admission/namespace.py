"""One namespace in memory, so that each manifest can count on top of those before it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from ledger.admission.verdict import CountedQuota
from ledger.books.counts import Share
from ledger.coverage.completeness import Shortfall
from ledger.quota.costs import counted_resource
from ledger.quota.holdings import Holding, Holdings
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES, PODS, QUOTAS, WORKLOADS, Object, controller_of, dig
from ledger.quota.owners import deployment_behind
from ledger.quota.quantity import ZERO, Amounts
from ledger.quota.quotas import Quota, parent_of
from ledger.quota.scopes import Predicate
from ledger.quota.selectors import Traits

_OWNERS = WORKLOADS | {"Pod": PODS}

Key = tuple[str, str]
"""A resource and a name."""

WhyIncomplete = Callable[[str, Predicate], str | None]
"""Why the count of a name under a predicate is incomplete, or None where it is complete."""


class Namespace:
    def __init__(self, name: str, why_incomplete: WhyIncomplete = lambda _name, _scopes: None) -> None:
        self.name, self.why_incomplete = name, why_incomplete
        # Why each of these quotas may have been changed or deleted since it was last seen.
        self.stale_quotas: dict[str, str] = {}
        self.labels_may_differ = False
        self.is_current: Callable[[Key], bool] = lambda _key: True
        self.holdings: dict[Key, Holding] = {}
        self._objects: defaultdict[str, dict[str, Object]] = defaultdict(dict)
        self._totals, self._recorded = Holdings(), Holdings()
        self._dependants: defaultdict[Key, dict[Key, None]] = defaultdict(dict)

    def get(self, key: Key) -> Object | None:
        return self._objects[key[0]].get(key[1])

    def objects(self, resource: str) -> dict[str, Object]:
        return self._objects[resource]

    def traits(self) -> Traits | None:
        """None where the Namespace object was never seen whole."""
        metadata = dig(self.get((NAMESPACES, self.name)), "metadata")
        return Traits.of(metadata) if metadata else None

    def knows_labels(self, quota: Quota) -> bool:
        """And its annotations, if this quota selects by those."""
        traits = self.traits()
        is_kept = traits is not None and (traits.annotations is not None or not quota.reads_annotations)
        return is_kept and not self.labels_may_differ and not self.why_incomplete(f"count/{NAMESPACES}", ())

    def put(self, key: Key, obj: Object, held: Holding) -> None:
        if key in self.holdings:
            self._release(key)
        self._objects[key[0]][key[1]], self.holdings[key] = obj, held
        self._totals.add(held)
        for owner in _owners(obj):
            self._dependants[owner][key] = None

    def remove(self, key: Key) -> None:
        self._release(key)
        del self._objects[key[0]][key[1]], self.holdings[key]

    def end_of_record(self) -> None:
        """All that was put so far came from the ledger. What follows comes from manifests."""
        self._recorded = self._totals.copy()

    def dependants(self, owner: Key) -> list[Key]:
        """What an object controls, directly or not, oldest first."""
        found, pending = {owner: None}, [owner]
        for key in pending:
            pending += [child for child in self._dependants.get(key, ()) if child not in found]
            found |= self._dependants.get(key, {})
        return sorted(pending[1:], key=lambda key: dig(self.get(key), "metadata", "creationTimestamp") or "")

    def ordinals(self, resource: str, prefix: str) -> set[int]:
        """The numbers that follow this prefix in the names of one kind."""
        endings = (name.removeprefix(prefix) for name in self._objects[resource] if name.startswith(prefix))
        return {int(ending) for ending in endings if ending.isdecimal() and ending == str(int(ending))}

    def limit_ranges(self) -> dict[str, Object]:
        return {name: obj["spec"] for name, obj in self._objects[LIMIT_RANGES].items()}

    def share(self, quota: Quota) -> Share:
        """What it holds under a quota, which need not be one of its own. Only what the ledger recorded is in doubt."""
        reasons = {name: reason for name in quota.hard if (reason := self.why_incomplete(name, quota.scopes))}
        shortfalls = {name: Shortfall(reason, counted_resource(name)) for name, reason in reasons.items()}
        recorded = quota.used_by(self._recorded) if reasons else {}
        return Share(quota.used_by(self._totals), shortfalls, {name: recorded[name] for name in reasons})

    def added(self, quota: Quota) -> Amounts:
        """What the manifests have changed of its count."""
        before, now = self._recorded.used(quota.scopes), self._totals.used(quota.scopes)
        return {name: now.get(name, ZERO) - before.get(name, ZERO) for name in before | now}

    def quotas(self, shared: Collection[tuple[str, str]]) -> Iterator[tuple[CountedQuota, CountedQuota]]:
        """Each ResourceQuota twice, as from `as_enforced`, but for those that only repeat one of the `shared` ones."""
        for name, obj in sorted(self._objects[QUOTAS].items()):
            quota, parent = Quota.of(QUOTAS, name, obj["spec"]), parent_of(obj["metadata"].get("labels") or {})
            if parent not in shared:
                ours = replace(CountedQuota.counting(quota, self.share(quota)), part_of=parent)
                yield ours.as_enforced(obj["status"], self.added(quota))

    def _release(self, key: Key) -> None:
        self._totals.add(self.holdings[key], -1)
        for owner in _owners(self._objects[key[0]][key[1]]):
            del self._dependants[owner][key]


def _owners(obj: Object) -> list[Key]:
    """Its controller, and the Deployment behind that one, even where ReplicaSets were not recorded."""
    owner = controller_of(obj["metadata"]) or ""
    named = (one.partition("/") for one in (owner, deployment_behind(owner, obj["metadata"].get("labels") or {})))
    return [(_OWNERS[kind], name) for kind, _, name in named if kind in _OWNERS]
