"""The only parts of an object that are ever stored. What is dropped here can never be replayed.

A shape is a dict of allowed fields, a one-item list for a list of that shape, a one-item tuple for a map of it, or a
type. The shapes are compiled to typed decoders, so trimming runs at the parser's speed and a wrong type is an error.
"""

from functools import cache, lru_cache
from typing import Any, TypedDict

import msgspec

from ledger.journal.template_digest import DIGEST, digest_of
from ledger.quota import objects
from ledger.quota.costs import EXTENDED_CLAIM_ANNOTATION, STORAGE_CLASS_ANNOTATION
from ledger.quota.objects import Object
from ledger.quota.patches import MERGE_KEYS
from ledger.quota.quota_kinds import AMOUNTS, LABEL_SELECTOR, LABELS
from ledger.quota.quotas import QUOTA_KINDS
from ledger.quota.selectors import ANNOTATION_DIGESTS
from ledger.quota.workloads import REVISION_ANNOTATION, template_of

_SIZE = {"requests": AMOUNTS, "limits": AMOUNTS}

METADATA = {
    "generateName": str,
    "generation": int,
    "creationTimestamp": str,
    "deletionTimestamp": str,
    "deletionGracePeriodSeconds": int,
    "labels": LABELS,
    "finalizers": [str],
    "ownerReferences": [{"apiVersion": str, "kind": str, "name": str, "uid": str, "controller": bool}],
    "annotations": {
        STORAGE_CLASS_ANNOTATION: str,
        EXTENDED_CLAIM_ANNOTATION: str,
        REVISION_ANNOTATION: str,
        "storageclass.kubernetes.io/is-default-class": str,
        "storageclass.beta.kubernetes.io/is-default-class": str,
    },
}
# Only a namespace has these, and the ledger works them out. The sandbox records what has been trimmed already.
DIGESTS = {ANNOTATION_DIGESTS: LABELS}
IDENTITY = {"name": str, "namespace": str, "uid": str, "resourceVersion": str}
DELETE_OPTIONS = {
    "gracePeriodSeconds": int,
    "propagationPolicy": str,
    "orphanDependents": bool,
    "preconditions": {"uid": str, "resourceVersion": str},
    "dryRun": [str],
}

_CONTAINER = {"name": str, "restartPolicy": str, "resources": _SIZE}
_TERM = {"namespaces": [str], "namespaceSelector": LABEL_SELECTOR}
_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": [_TERM],
    "preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": _TERM}],
}
_CLAIM = {"resources": _SIZE, "storageClassName": str, "volumeAttributesClassName": str}
_CLAIM_TEMPLATE = {"metadata": {"name": str, "annotations": METADATA["annotations"]}, "spec": _CLAIM}
_VOLUME = {
    "name": str,
    "persistentVolumeClaim": {"claimName": str},
    "ephemeral": {"volumeClaimTemplate": _CLAIM_TEMPLATE},
}
_POD = {
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "resources": _SIZE,
    "overhead": AMOUNTS,
    "activeDeadlineSeconds": int,
    "terminationGracePeriodSeconds": int,
    "priorityClassName": str,
    "runtimeClassName": str,
    "nodeName": str,
    "affinity": {"podAffinity": _AFFINITY, "podAntiAffinity": _AFFINITY},
    "resourceClaims": [{"name": str, "resourceClaimName": str, "resourceClaimTemplateName": str}],
    "volumes": [_VOLUME],
}
_CONTAINER_STATUS = {"name": str, "resources": _SIZE, "allocatedResources": AMOUNTS}
_POD_STATUS = {
    "phase": str,
    "qosClass": str,
    "resize": str,
    "conditions": [{"type": str, "status": str, "reason": str}],
    "containerStatuses": [_CONTAINER_STATUS],
    "initContainerStatuses": [_CONTAINER_STATUS],
    "resources": _SIZE,
    "allocatedResources": AMOUNTS,
    "extendedResourceClaimStatus": {"resourceClaimName": str},
}
_CLAIM_STATUS = {
    "phase": str,
    "capacity": AMOUNTS,
    "allocatedResources": AMOUNTS,
    "currentVolumeAttributesClassName": str,
    "modifyVolumeStatus": {"targetVolumeAttributesClassName": str},
}
_DEVICES = {"name": str, "deviceClassName": str, "allocationMode": str, "count": int}
_RESOURCE_CLAIM = {"devices": {"requests": [_DEVICES | {"exactly": _DEVICES, "firstAvailable": [_DEVICES]}]}}
_BOUNDS = dict.fromkeys(("min", "max", "default", "defaultRequest", "maxLimitRequestRatio"), AMOUNTS)
_STRATEGY = {"type": str, "rollingUpdate": {"maxSurge": int | str, "maxUnavailable": int | str, "partition": int}}
_JOB = {
    "parallelism": int,
    "completions": int,
    "suspend": bool,
    "ttlSecondsAfterFinished": int,
    "template": {"metadata": {"labels": LABELS}, "spec": _POD},
}
_WORKLOAD = _JOB | {
    "replicas": int,
    "paused": bool,
    "ordinals": {"start": int},
    "strategy": _STRATEGY,
    "updateStrategy": _STRATEGY,
    "concurrencyPolicy": str,
    "jobTemplate": {"spec": _JOB},
    "volumeClaimTemplates": [_CLAIM_TEMPLATE],
    "revisionHistoryLimit": int,
    "successfulJobsHistoryLimit": int,
    "failedJobsHistoryLimit": int,
    DIGEST: str,
}

_SPECS: dict[str, Object] = {
    objects.PODS: _POD,
    objects.SERVICES: {"type": str, "allocateLoadBalancerNodePorts": bool, "ports": [{"port": int, "nodePort": int}]},
    objects.CLAIMS: _CLAIM,
    objects.RESOURCE_CLAIMS: _RESOURCE_CLAIM,
    objects.RESOURCE_CLAIM_TEMPLATES: {"spec": _RESOURCE_CLAIM},
    objects.DEVICE_CLASSES: {"extendedResourceName": str},
    **{resource: kind.spec for resource, kind in QUOTA_KINDS.items()},
    objects.LIMIT_RANGES: {"limits": [{"type": str, **_BOUNDS}]},
    objects.NAMESPACES: {"finalizers": [str]},
    objects.DEFINITIONS: {"group": str, "scope": str, "names": {"kind": str, "plural": str}},
    objects.PRIORITY_CLASSES: {"value": int, "globalDefault": bool},
    objects.RUNTIME_CLASSES: {"overhead": {"podFixed": AMOUNTS}},
    objects.AUTOSCALERS: {"scaleTargetRef": {"kind": str, "name": str}, "minReplicas": int, "maxReplicas": int},
    **dict.fromkeys(objects.WORKLOADS.values(), _WORKLOAD),
}
_STATUSES: dict[str, Object] = {
    objects.PODS: _POD_STATUS,
    objects.CLAIMS: _CLAIM_STATUS,
    **{resource: kind.status for resource, kind in QUOTA_KINDS.items()},
    objects.NAMESPACES: {"phase": str},
    objects.JOBS: {"succeeded": int, "conditions": [{"type": str, "status": str}]},
    objects.STATEFUL_SETS: {"observedGeneration": int, "updateRevision": str},
    objects.DAEMON_SETS: {"desiredNumberScheduled": int},
}
# These kinds have no `spec`: their top-level fields are stored as one.
SPEC_AT_TOP = frozenset({objects.PRIORITY_CLASSES, objects.RUNTIME_CLASSES})

_encoder = msgspec.json.Encoder(order="sorted")


def to_text(value: Any) -> str:
    """Canonical JSON, so that equal evidence has equal bytes whichever tool saved it."""
    return _encoder.encode(value).decode()


def as_type(shape: Any, *, directives: bool = False) -> Any:
    """The type that a decoder needs in order to keep just this shape, and optionally its patch directives."""
    if isinstance(shape, list):
        return list[as_type(shape[0], directives=directives)]  # type: ignore[misc]
    if isinstance(shape, tuple):
        return dict[str, as_type(shape[0], directives=directives) | None]  # type: ignore[misc]
    if not isinstance(shape, dict):
        return shape
    fields = {
        key: inner if inner is msgspec.Raw else as_type(inner, directives=directives) | None
        for key, inner in shape.items()
    }
    if directives:
        fields |= {"$patch": str, "$retainKeys": list[str]}
        for key in shape.keys() & MERGE_KEYS.keys():
            fields[f"$setElementOrder/{key}"] = as_type([{MERGE_KEYS[key]: str | int}])
        if "finalizers" in shape:
            fields["$deleteFromPrimitiveList/finalizers"] = list[str]
    return TypedDict("Allowed", fields, total=False)  # type: ignore[operator]


def object_shape(resource: str) -> Object:
    shape: Object = {"metadata": METADATA | IDENTITY}
    if resource in SPEC_AT_TOP:
        return shape | _SPECS[resource]
    return shape | {
        part: table[resource] for part, table in (("spec", _SPECS), ("status", _STATUSES)) if resource in table
    }


@cache
def _part_decoder(resource: str, part: str) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(as_type((_SPECS if part == "spec" else _STATUSES)[resource]) | None, strict=False)


def keeps_spec(resource: str) -> bool:
    return resource in _SPECS


def trim_spec(resource: str, raw: bytes | msgspec.Raw) -> str:
    return _trim_part(resource, "spec", bytes(raw)) if resource in _SPECS else ""


def trim_status(resource: str, raw: bytes | msgspec.Raw) -> str:
    return _trim_part(resource, "status", bytes(raw)) if resource in _STATUSES else ""


# Most writes repeat their object's spec, so a small cache saves most of the work.
@lru_cache(maxsize=2048)
def _trim_part(resource: str, part: str, raw: bytes) -> str:
    value = _part_decoder(resource, part).decode(raw) if raw else None
    if value and part == "spec":
        template = template_of(value)
        _keep_only_claims(value if resource == objects.PODS else template.get("spec") or {})
        # The sandbox records what has been trimmed already.
        if template and DIGEST not in value and (digest := digest_of(msgspec.json.decode(raw))):
            value[DIGEST] = digest
    return to_text(value) if value else ""


def _keep_only_claims(pod_spec: Object) -> None:
    """Nearly every pod has a volume with a random name, and pods that are alike must be stored alike."""
    if claims := [volume for volume in pod_spec.pop("volumes", None) or () if volume.keys() - {"name"}]:
        pod_spec["volumes"] = claims


@lru_cache(maxsize=1024)
def _object_type(resource: str) -> Any:
    return as_type(object_shape(resource), directives=True)


def trim_patch(resource: str, patch: Any) -> Object | list[Object]:
    """The allowed parts of a merge patch, an applied object or a JSON patch."""
    if not isinstance(patch, list):
        trimmed: Object = msgspec.convert(patch, _object_type(resource), strict=False)
        return trimmed
    steps = msgspec.convert(patch, list[_PatchOperation])
    return [kept for step in steps if (kept := _trim_step(resource, step))]


class _PatchOperation(msgspec.Struct):
    op: str
    path: str
    value: Any = None


def _trim_step(resource: str, step: _PatchOperation) -> Object | None:
    shape: Any = object_shape(resource)
    for token in step.path.split("/")[1:]:
        key = token.replace("~1", "/").replace("~0", "~")
        if isinstance(shape, list | tuple):
            shape = shape[0]
        elif shape in (AMOUNTS, LABELS):
            shape = str | int | float
        elif isinstance(shape, dict) and key in shape:
            shape = shape[key]
        else:
            return None
    if step.value is None:
        return {"op": step.op, "path": step.path}
    return {"op": step.op, "path": step.path, "value": msgspec.convert(step.value, as_type(shape), strict=False)}
