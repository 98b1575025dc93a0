"""One namespace in memory, so that each manifest can count on top of those before it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from ledger.admission.verdict import Holding, Quota
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES, PODS, QUOTAS, WORKLOADS, Object, controller_of, dig
from ledger.quota.quantity import ZERO, Amounts, Quantity, add, parse_amounts
from ledger.quota.scopes import Predicate, ScopeSet, matches, predicate

Key = tuple[str, str]
"""A resource and a name."""

WhyIncomplete = Callable[[str, Predicate], str | None]
"""Why the count of a name under a predicate is incomplete, or None where it is complete."""


class Namespace:
    def __init__(self, name: str, why_incomplete: WhyIncomplete = lambda _name, _scopes: None) -> None:
        self.name, self.why_incomplete = name, why_incomplete
        # Why each of these quotas may have been changed or deleted since it was last seen.
        self.stale_quotas: dict[str, str] = {}
        self.holdings: dict[Key, Holding] = {}
        self._objects: defaultdict[str, dict[str, Object]] = defaultdict(dict)
        self._totals: dict[tuple[str, ScopeSet], Amounts] = {}
        self._recorded: dict[tuple[str, ScopeSet], Amounts] = {}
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
        self._totals[held[:2]] = add(self._totals.get(held[:2], {}), held.amounts)
        for owner in _owners(key, obj):
            self._dependants[owner][key] = None

    def remove(self, key: Key) -> None:
        self._release(key)
        del self._objects[key[0]][key[1]], self.holdings[key]

    def end_of_record(self) -> None:
        """All that was put so far came from the ledger. What follows comes from manifests."""
        self._recorded = dict(self._totals)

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

    def count(self, name: str, spec: Object) -> Quota:
        """This namespace's count under a quota's spec, which need not be one of its own."""
        quota = Quota.of(name, spec, _total(self._totals, predicate(spec)))
        doubted = [key for key in quota.hard if self.why_incomplete(key, quota.scopes)]
        recorded = _total(self._recorded, quota.scopes) if doubted else {}
        return replace(quota, doubted={key: recorded.get(key, ZERO) for key in doubted})

    def quotas(self) -> Iterator[tuple[Quota, Quota]]:
        """Each ResourceQuota twice: as the ledger counts it, and as Kubernetes would enforce it from its status."""
        for name, obj in sorted(self._objects[QUOTAS].items()):
            ours, status = self.count(name, obj["spec"]), obj["status"]
            if not status.get("hard"):
                yield ours, ours
                continue
            recorded, present = _total(self._recorded, ours.scopes), _total(self._totals, ours.scopes)
            reported = parse_amounts(status.get("used"))
            theirs = {key: used + _since(present, recorded, key) for key, used in reported.items()}
            # Where the two agree, a refusal spells the count as the API server would.
            agreed = {key: used for key, used in theirs.items() if ours.used.get(key) == used}
            yield (
                replace(ours, used=ours.used | agreed),
                Quota(name, parse_amounts(status["hard"]), ours.scopes, theirs),
            )

    def _release(self, key: Key) -> None:
        held = self.holdings[key]
        self._totals[held[:2]] = add(self._totals[held[:2]], {name: size * -1 for name, size in held.amounts.items()})
        for owner in _owners(key, self._objects[key[0]][key[1]]):
            del self._dependants[owner][key]


def _total(totals: dict[tuple[str, ScopeSet], Amounts], required: Predicate) -> Amounts:
    total: Amounts = {}
    for (resource, scopes), amounts in totals.items():
        if matches(required, resource, scopes):
            total = add(total, amounts)
    return total


def _since(present: Amounts, recorded: Amounts, name: str) -> Quantity:
    return present.get(name, ZERO) - recorded.get(name, ZERO)


def _owners(key: Key, obj: Object) -> Iterator[Key]:
    kind, _, name = (controller_of(obj["metadata"]) or "").partition("/")
    if kind in WORKLOADS:
        yield WORKLOADS[kind], name
    # A ReplicaSet's name shows its Deployment, even where ReplicaSets were not recorded.
    revision = dig(obj, "metadata", "labels", "pod-template-hash")
    if key[0] == PODS and kind == "ReplicaSet" and revision and name.endswith(f"-{revision}"):
        yield WORKLOADS["Deployment"], name.removesuffix(f"-{revision}")
