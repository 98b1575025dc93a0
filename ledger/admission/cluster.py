"""A cluster at one moment, as the ledger has it and as manifests then change it. Namespaces load when first needed."""

import random
from collections.abc import Callable, Iterator
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

from ledger.admission.defaults import Classes, for_create
from ledger.admission.manifests import Manifest
from ledger.admission.namespace import Key, Namespace
from ledger.admission.verdict import CountedQuota
from ledger.books.counts import QuotaCount
from ledger.books.shared import ClusterAt
from ledger.coverage.completeness import FIRST_NAMESPACE, Shortfall
from ledger.errors import LedgerError
from ledger.journal.observations import CLUSTER_WIDE
from ledger.quota import objects
from ledger.quota.costs import counted_resource
from ledger.quota.deletion import is_removed
from ledger.quota.holdings import Holding, holding
from ledger.quota.kinds import CLUSTER_SCOPED
from ledger.quota.objects import DEFINITIONS, NAMESPACES, PODS, QUOTAS, Object, dig, qualified
from ledger.quota.quantity import add
from ledger.quota.quotas import GivenQuotas, Quota, as_meant
from ledger.quota.rules import Rules
from ledger.quota.selectors import ANNOTATION_DIGESTS
from ledger.quota.shared import SHARED_KINDS
from ledger.times import SECOND, format_time, parse_timestamp

SANDBOX_NODE = "sandbox"

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


class ObjectWrite(NamedTuple):
    """One write. `old` is None for a create, and `new` once the object is gone."""

    namespace: str
    resource: str
    name: str
    old: Object | None
    new: Object | None
    by_controller: bool


class ClusterState:
    """`remedy` says how to complete a count, where an import is not the way."""

    def __init__(
        self,
        load: Callable[[str], Namespace],
        recorded: ClusterAt,
        at: int,
        rules: Rules,
        *,
        is_sandbox: bool,
        given: GivenQuotas,
        remedy: str | None,
    ) -> None:
        self.at, self.rules, self.is_sandbox, self.remedy = at, rules, is_sandbox, remedy
        self.changes: list[ObjectWrite] = []
        self._load, self._recorded, self._given = load, recorded, given
        self._loaded: dict[str, Namespace] = {}
        self._random = random.Random(at)  # The same check then gives the same message.
        self.wide = self.namespace(CLUSTER_WIDE)

    def namespace(self, name: str) -> Namespace:
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
            if self.is_sandbox:
                self._clear_ended_pods(self._loaded[name])
        return self._loaded[name]

    def locate(self, manifest: Manifest, flag: str | None) -> tuple[str, Namespace]:
        """A manifest's resource, and the namespace that it is filed under."""
        resource, is_wide = manifest.resource, manifest.resource in CLUSTER_SCOPED
        for definition in self.wide.objects(DEFINITIONS).values():
            group, names = definition["spec"].get("group"), definition["spec"].get("names") or {}
            if (group, names.get("kind")) == (resource.partition(".")[2], manifest.kind) and names.get("plural"):
                resource, is_wide = qualified(names["plural"], group), definition["spec"].get("scope") == "Cluster"
        if resource == NAMESPACES:
            if manifest.generated:
                raise LedgerError(f"{manifest.origin}: a Namespace needs a metadata.name")
            return resource, self.namespace(manifest.name)
        if is_wide:
            return resource, self.wide
        if flag and manifest.namespace not in ("", flag):
            raise LedgerError(f"{manifest.origin}: its namespace is {manifest.namespace}, but -n says {flag}")
        return resource, self.namespace(manifest.namespace or flag or "default")

    def classes(self) -> Classes:
        kinds = (objects.PRIORITY_CLASSES, objects.STORAGE_CLASSES, objects.RUNTIME_CLASSES)
        return Classes(*map(self.wide.objects, kinds))

    def is_absent(self, namespace: Namespace) -> bool:
        """Whether the namespace is known not to exist. A listing without kube-system may be of chosen ones only."""
        if not self._is_unlisted(namespace):
            return False
        return not namespace.why_incomplete(f"count/{NAMESPACES}", ()) or FIRST_NAMESPACE in self._recorded.traits

    def _is_unlisted(self, namespace: Namespace) -> bool:
        if namespace.holdings:
            return False
        return not namespace.why_incomplete(f"count/{NAMESPACES}", ()) or self._shortfall() is None

    def ensure_exists(self, namespace: Namespace) -> None:
        if namespace.name and namespace.get(key := (NAMESPACES, namespace.name)) is None:
            self.put(
                namespace,
                key,
                for_create(NAMESPACES, namespace.name, {"metadata": {ANNOTATION_DIGESTS: {}}}, {}, self.classes()),
            )

    def shared_quotas(self) -> list[Quota]:
        held = (
            Quota.of(kind, name, as_meant(kind, obj["spec"]) if self.is_sandbox else obj["spec"])
            for kind in SHARED_KINDS
            for name, obj in self.wide.objects(kind).items()
            if name not in self._given
        )
        return sorted([*held, *self._given.values()], key=attrgetter("name"))

    def why_stale(self, quota: Quota) -> str | None:
        """Why a shared quota's spec may be other than the one on record."""
        return None if quota.name in self._given else self.wide.stale_quotas.get(quota.name)

    def shared_counts(self, namespace: Namespace) -> Iterator[tuple[CountedQuota, CountedQuota]]:
        """The quotas that span namespaces and have this one as a member, each twice, as from `as_enforced`."""
        for quota in (quota for quota in self.shared_quotas() if self._has_member(quota, namespace)):
            members, shares = self._members(quota), {}
            for member in members:
                share = member.share(quota)
                shares[member.name] = share if member.knows_labels(quota) else share._replace(doubted=share.used)
            ours = CountedQuota.counting(quota, QuotaCount(quota, shares, shortfall=self._shortfall(quota)).total)
            yield ours.as_enforced(self._status(quota), reduce(add, (member.added(quota) for member in members), {}))

    def why_doubted(self, namespace: Namespace, quota: Quota, name: str) -> tuple[str, str]:
        """Why a count is incomplete, and the kinds whose listing would complete it."""
        kinds = ",".join(dict.fromkeys([counted_resource(name), NAMESPACES if quota.shared else QUOTAS]))
        for member in self._members(quota) if quota.shared else [namespace]:
            if reason := member.why_incomplete(name, quota.scopes):
                return (f"in namespace {member.name} {reason}" if quota.shared else reason), kinds
        shortfall = self._shortfall(quota)
        return shortfall.reason if shortfall else "the labels of one of its namespaces are not on record", kinds

    def free_name(self, namespace: Namespace, resource: str, prefix: str) -> str:
        while namespace.get((resource, name := prefix + "".join(self._random.choices(_NAME_LETTERS, k=5)))):
            pass
        return name

    def put(self, namespace: Namespace, key: Key, obj: Object, *, by_controller: bool = False) -> None:
        old, resource = namespace.get(key), key[0]
        if obj == old:
            return
        if old is None:
            if resource == NAMESPACES and self._is_unlisted(namespace):
                namespace.why_incomplete = lambda _name, _scopes: None
            created = format_time(self.at - self.at % SECOND).replace(".000000", "")
            obj = obj | {"metadata": obj["metadata"] | {"creationTimestamp": created}}
            if resource == PODS and self.is_sandbox:
                # Only a pod that is bound to a node gets its grace period.
                obj["spec"] = {"nodeName": SANDBOX_NODE} | obj["spec"]
        elif resource == QUOTAS:
            obj = obj | {"status": old["status"] if obj["spec"] == old["spec"] else {}}
            namespace.stale_quotas.pop(key[1], None)
        elif resource in SHARED_KINDS:
            obj = obj | {"status": old["status"]} if obj["spec"] == old["spec"] else obj
            namespace.stale_quotas.pop(key[1], None)
        if is_removed(resource, obj):
            namespace.remove(key)
        else:
            held = holding(resource, obj, self.at, self.rules) if namespace.name else Holding(resource, (), {})
            namespace.put(key, obj, held)
        self.changes.append(ObjectWrite(namespace.name, *key, old, obj, by_controller))

    def remove(self, namespace: Namespace, key: Key, *, by_controller: bool = False) -> None:
        self.changes.append(ObjectWrite(namespace.name, *key, namespace.get(key), None, by_controller))
        namespace.remove(key)

    def known_namespaces(self) -> list[str]:
        return sorted({*self._recorded.traits, *self._loaded} - {CLUSTER_WIDE})

    def _members(self, quota: Quota) -> list[Namespace]:
        selected = (name for name, traits in self._recorded.traits.items() if quota.selects(traits))
        names = sorted({*selected, *self._loaded} - {CLUSTER_WIDE})
        return [member for member in map(self.namespace, names) if self._has_member(quota, member)]

    def _has_member(self, quota: Quota, namespace: Namespace) -> bool:
        """The controller's word stands in for labels that are not on record, as for a user of one namespace."""
        if quota.selects(namespace.traits()):
            return True
        return not namespace.knows_labels(quota) and namespace.name in (quota.kind.shares(self._status(quota)) or ())

    def _status(self, quota: Quota) -> Object:
        return {} if quota.name in self._given else dig(self.wide.get((quota.resource, quota.name)), "status") or {}

    def _shortfall(self, quota: Quota | None = None) -> Shortfall | None:
        """Before its first batch nothing vouches for the sandbox, but there is nothing to miss either."""
        with_annotations = bool(quota and quota.reads_annotations)
        return None if self.is_sandbox else self._recorded.shortfall(with_annotations=with_annotations)

    def _clear_ended_pods(self, namespace: Namespace) -> None:
        """What a kubelet would have done by now."""
        for name, pod in list(namespace.objects(PODS).items()):
            ends = dig(pod, "metadata", "deletionTimestamp")
            if ends and parse_timestamp(ends) <= self.at and pod["metadata"].get("deletionGracePeriodSeconds"):
                last = pod | {"metadata": pod["metadata"] | {"deletionGracePeriodSeconds": 0}}
                self.put(namespace, (PODS, name), last, by_controller=True)
