"""Manifests, checked and trimmed to the parts that the ledger stores."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from ledger.admission.documents import read_documents
from ledger.admission.validation import check_namespace, validate
from ledger.errors import LedgerError, excerpt
from ledger.journal.allow_list import object_shape
from ledger.journal.observations import WRITE, as_object, observe_object
from ledger.journal.template_digest import DIGEST, RESTARTED_AT
from ledger.quota.objects import WORKLOADS, Object, dig, resource_of
from ledger.quota.quotas import GivenQuotas, Quota
from ledger.quota.shared import SHARED_KINDS
from ledger.quota.workloads import template_of

_NAME = re.compile(r'[^\s/%"]{1,253}')
_KIND = re.compile(r"[A-Z][A-Za-z0-9-]{0,62}")
_API_VERSION = re.compile(r"([a-z0-9.-]{1,253}/)?[a-z][a-z0-9-]{0,62}")
_BUILT_IN = WORKLOADS | {
    kind: resource_of("v1", kind) for kind in ("Pod", "Service", "PersistentVolumeClaim", "ResourceQuota", "LimitRange")
}
_SET_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")


@dataclass(frozen=True)
class Manifest:
    """`namespace` is "" where the manifest names none. With `generated`, `name` is the `generateName`.

    `hooks` are the events at which Helm makes it, if it is a hook. A `warning` says how it was read otherwise than a
    cluster would read it.
    """

    origin: str
    kind: str
    resource: str
    namespace: str
    name: str
    generated: bool
    object: Object
    hooks: tuple[str, ...] = ()
    warning: str = ""


def read_manifests(paths: Iterable[str], warn: Callable[[str], None], *, names_only: bool = False) -> list[Manifest]:
    """Every manifest in these files and folders, in order, with lists opened. `-` is standard input."""
    paths = list(paths)
    manifests = [
        parse_manifest(item, where, names_only=names_only)
        for origin, document in read_documents(paths)
        for where, item in _items(origin, document)
    ]
    if not manifests:
        places = ", ".join("standard input" if path == "-" else path for path in paths)
        raise LedgerError(f"there is no manifest in {places}" if paths else "no file of manifests was given")
    for manifest in (manifest for manifest in manifests if manifest.warning):
        warn(f"{manifest.kind} {manifest.name}: {manifest.warning}")
    return manifests


def parse_manifest(document: Any, origin: str, *, names_only: bool = False) -> Manifest:
    """With `names_only`, all but its kind, namespace and name is ignored, as a delete does."""
    try:
        return _parse(document, origin, names_only)
    except (LedgerError, msgspec.MsgspecError) as error:
        raise LedgerError(f"{origin}: {str(error).replace('`$.', '`')}") from None
    except (RecursionError, ValueError, TypeError):
        raise LedgerError(f"{origin}: the manifest holds a value that JSON can't carry, such as NaN") from None


def read_shared_quotas(paths: Iterable[str], warn: Callable[[str], None]) -> GivenQuotas:
    manifests = read_manifests(paths, warn)
    for manifest in manifests:
        if manifest.resource not in SHARED_KINDS:
            kinds = " or ".join(f"a {kind.name} of {kind.api_version}" for kind in SHARED_KINDS.values())
            raise LedgerError(f"{manifest.origin} is not {kinds}")
    return {one.name: Quota.of(one.resource, one.name, one.object["spec"]) for one in manifests}


def _items(origin: str, document: Any) -> Iterator[tuple[str, Any]]:
    pending = [(origin, document)]
    while pending:
        where, value = pending.pop()
        kind = dig(value, "kind")
        if isinstance(kind, str) and kind.endswith("List") and isinstance(value.get("items", ""), list | None):
            # The items of a typed list, such as a PodList, don't repeat their kind.
            implied = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
            value = [implied | item if isinstance(item, dict) else item for item in value["items"] or ()]
        if isinstance(value, list):
            pending += reversed([(f"{where}, item {number}", item) for number, item in enumerate(value, 1)])
        elif dig(value, "apiVersion") not in ("kustomize.config.k8s.io/v1beta1", "kustomize.config.k8s.io/v1alpha1"):
            yield where, value
        else:
            raise LedgerError(f"{where} is a kustomization: pipe `kubectl kustomize` into -f - instead")


def _parse(document: Any, origin: str, names_only: bool) -> Manifest:
    api_version, kind = dig(document, "apiVersion"), dig(document, "kind")
    if not isinstance(api_version, str) or not isinstance(kind, str) or not api_version or not kind:
        raise LedgerError("this is not a Kubernetes manifest, which has an apiVersion and a kind")
    if not _API_VERSION.fullmatch(api_version) or not _KIND.fullmatch(kind):
        raise LedgerError(f"{excerpt(api_version)} and {excerpt(kind)} are not an apiVersion and a kind")
    resource = resource_of(api_version, kind)
    # Only Kubernetes' own groups have no dot, so elsewhere a familiar kind is somebody's custom one.
    if "." not in api_version and _BUILT_IN.get(kind, resource) != resource:
        group = _BUILT_IN[kind].partition(".")[2]
        raise LedgerError(f"a {kind} needs the apiVersion {group}{'/' * bool(group)}v1")
    given = dig(document, "metadata", "name")
    name = given or dig(document, "metadata", "generateName")
    if not name:
        raise LedgerError(f"the {kind} has no metadata.name")
    if not isinstance(name, str) or not _NAME.fullmatch(name) or not name.isprintable():
        raise LedgerError(f"{excerpt(name)} is not a name for a {kind}")
    namespace = dig(document, "metadata", "namespace")
    namespace = check_namespace(namespace) if namespace else ""
    if resource == "namespaces":
        check_namespace(name if given else name + "x")
    obj = {} if names_only else _trim(resource, document)
    if obj:
        validate(resource, obj)
    hooks = tuple(re.findall(r"[a-z-]+", str(dig(document, "metadata", "annotations", "helm.sh/hook") or "").lower()))
    meant = SHARED_KINDS[resource].as_meant(obj["spec"]) if obj and resource in SHARED_KINDS else None
    obj, warning = (obj | {"spec": meant[0]}, meant[1]) if meant else (obj, "")
    return Manifest(origin, kind, resource, namespace, name, not given, obj, hooks, warning)


def _trim(resource: str, document: Object) -> Object:
    kept = {key: document[key] for key in object_shape(resource).keys() & document.keys() - {"status"}}
    kept["metadata"] = {key: value for key, value in kept["metadata"].items() if key not in _SET_BY_THE_SERVER}
    stored = observe_object(WRITE, 0, resource, json.dumps(kept, allow_nan=False).encode())
    obj = as_object(stored.metadata, stored.spec, "")
    if dig(template_of(kept.get("spec") or {}), "metadata", "annotations", RESTARTED_AT):
        # The digest leaves that out, so it can't show whether this manifest changes it.
        return obj | {"spec": {key: value for key, value in obj["spec"].items() if key != DIGEST}}
    return obj
