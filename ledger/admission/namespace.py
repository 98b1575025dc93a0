"""One namespace in memory, so that each manifest can count on top of those before it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from ledger.admission.verdict import CountedQuota
from ledger.books.counts import Share
from ledger.coverage.completeness import Shortfall
from ledger.quota.costs import counted_resource
from ledger.quota.holdings import Holding, Holdings
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES, PODS, QUOTAS, WORKLOADS, Object, controller_of, dig
from ledger.quota.owners import deployment_behind
from ledger.quota.quantity import ZERO, parse_amounts
from ledger.quota.quotas import Quota
from ledger.quota.scopes import Predicate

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
        self.is_current: Callable[[Key], bool] = lambda _key: True
        self.holdings: dict[Key, Holding] = {}
        self._objects: defaultdict[str, dict[str, Object]] = defaultdict(dict)
        self._totals, self._recorded = Holdings(), Holdings()
        self._dependants: defaultdict[Key, dict[Key, None]] = defaultdict(dict)

    def get(self, key: Key) -> Object | None:
        return self._objects[key[0]].get(key[1])

    def objects(self, resource: str) -> dict[str, Object]:
        return self._objects[resource]

    def labels(self) -> dict[str, str] | None:
        """None where the Namespace object was never seen whole."""
        metadata = dig(self.get((NAMESPACES, self.name)), "metadata")
        return metadata.get("labels") or {} if metadata else None

    def knows_labels(self) -> bool:
        return self.labels() is not None and not self.why_incomplete(f"count/{NAMESPACES}", ())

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

    def quotas(self) -> Iterator[tuple[CountedQuota, CountedQuota]]:
        """Each ResourceQuota twice: as the ledger counts it, and as Kubernetes would enforce it from its status."""
        for name, obj in sorted(self._objects[QUOTAS].items()):
            quota, status = Quota.of(QUOTAS, name, obj["spec"]), obj["status"]
            ours = CountedQuota.counting(quota, self.share(quota))
            if not status.get("hard"):
                yield ours, ours
                continue
            before, now = self._recorded.used(quota.scopes), self._totals.used(quota.scopes)
            reported = quota.kind.reported_in(status)
            theirs = {key: used + (now.get(key, ZERO) - before.get(key, ZERO)) for key, used in reported.items()}
            # Where the two agree, a refusal spells the count as the API server would.
            agreed = {key: used for key, used in theirs.items() if ours.used.get(key) == used}
            enforced = replace(ours, hard=parse_amounts(status["hard"]), used=theirs, doubted={})
            yield replace(ours, used=ours.used | agreed), enforced

    def _release(self, key: Key) -> None:
        self._totals.add(self.holdings[key], -1)
        for owner in _owners(self._objects[key[0]][key[1]]):
            del self._dependants[owner][key]


def _owners(obj: Object) -> list[Key]:
    """Its controller, and the Deployment behind that one, even where ReplicaSets were not recorded."""
    owner = controller_of(obj["metadata"]) or ""
    named = (one.partition("/") for one in (owner, deployment_behind(owner, obj["metadata"].get("labels") or {})))
    return [(_OWNERS[kind], name) for kind, _, name in named if kind in _OWNERS]
