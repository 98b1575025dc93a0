"""A digest of a workload's pod template, which tells whether a manifest would roll out. Images and env stay unstored.

A manifest lacks what the API server fills in, so that is left out of both. A default that is missing here only makes
two equal templates differ, and `check` then counts on a rollout.
"""

from hashlib import sha256
from typing import Any

import msgspec

from ledger.errors import LedgerError
from ledger.quota.objects import Object
from ledger.quota.quantity import parse_quantity
from ledger.quota.workloads import template_of

DIGEST = "templateDigest"
# Left by `kubectl rollout restart`, and kept by the next apply.
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"

_CONTAINER = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    **dict.fromkeys(("stdin", "stdinOnce", "tty"), False),
}
_PROBE = {
    "initialDelaySeconds": 0,
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
}
# By the name of the field that holds them.
_DEFAULTS: dict[str, Object] = {
    "spec": {
        "restartPolicy": "Always",
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
        "volumeMode": "Filesystem",
        **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC"), False),
    },
    "ports": {"protocol": "TCP"},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0"},
    "serviceAccountToken": {"expirationSeconds": 3600},
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
    **{volume: {"defaultMode": 0o644} for volume in ("configMap", "secret", "projected", "downwardAPI")},
    **{mount: {"readOnly": False} for mount in ("volumeMounts", "persistentVolumeClaim")},
}
_FREE_TEXT = ("labels", "annotations", "matchLabels", "nodeSelector")
_JOB_LABELS = (f"{prefix}{name}" for prefix in ("", "batch.kubernetes.io/") for name in ("controller-uid", "job-name"))
_ADDED = frozenset({RESTARTED_AT, "pod-template-hash", *_JOB_LABELS})

_encode = msgspec.json.Encoder(order="sorted").encode


def digest_of(spec: Object) -> str | None:
    """None for a template that can't be read."""
    try:
        return sha256(_encode(_plain("", template_of(spec)))).hexdigest()[:16]
    except (LedgerError, RecursionError):
        return None


def _plain(field: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(field, item) for item in value]
    if not isinstance(value, dict):
        return parse_quantity(value).nanos if field == "sizeLimit" and value else value
    if field in _FREE_TEXT:
        return {key: text or "" for key, text in value.items() if key not in _ADDED}
    if field in ("requests", "limits"):
        return {name: str(parse_quantity(amount or 0).nanos) for name, amount in value.items()}
    defaults = _DEFAULTS.get(field, {})
    if "image" in value:
        defaults = defaults | {"imagePullPolicy": _pull_policy(str(value["image"]))}
    if "serviceAccountName" in value:
        defaults = defaults | {"serviceAccount": value["serviceAccountName"]}
    given = (
        (key, _plain(key, inner)) for key, inner in value.items() if inner != defaults.get(key) and inner is not None
    )
    # An empty label selector matches all, and a missing one nothing.
    return {
        key: inner for key, inner in given if inner not in ("", [], {}) or key in ("labelSelector", "namespaceSelector")
    }


def _pull_policy(image: str) -> str:
    name, pinned, _ = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or pinned) else "IfNotPresent"
