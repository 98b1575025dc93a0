"""Kubernetes objects as plain JSON values, and the names of their kinds.

A `resource` is a plural, followed by its API group unless that is the core one: `pods`, `deployments.apps`.
"""

from typing import Any

from ledger.times import BEGINNING, parse_timestamp

Object = dict[str, Any]

PODS = "pods"
SERVICES = "services"
CLAIMS = "persistentvolumeclaims"
RESOURCE_CLAIMS = "resourceclaims.resource.k8s.io"
RESOURCE_CLAIM_TEMPLATES = "resourceclaimtemplates.resource.k8s.io"
SECRETS = "secrets"
DEVICE_CLASSES = "deviceclasses.resource.k8s.io"
QUOTAS = "resourcequotas"
LIMIT_RANGES = "limitranges"
NAMESPACES = "namespaces"
ENDPOINTS = "endpoints"
LEASES = "leases.coordination.k8s.io"
DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"
PRIORITY_CLASSES = "priorityclasses.scheduling.k8s.io"
STORAGE_CLASSES = "storageclasses.storage.k8s.io"
RUNTIME_CLASSES = "runtimeclasses.node.k8s.io"
AUTOSCALERS = "horizontalpodautoscalers.autoscaling"
EVENTS = frozenset({"events", "events.events.k8s.io"})
DEPLOYMENTS, REPLICA_SETS = "deployments.apps", "replicasets.apps"
STATEFUL_SETS, DAEMON_SETS = "statefulsets.apps", "daemonsets.apps"
JOBS, CRON_JOBS = "jobs.batch", "cronjobs.batch"
WORKLOADS = {
    "Deployment": DEPLOYMENTS,
    "ReplicaSet": REPLICA_SETS,
    "StatefulSet": STATEFUL_SETS,
    "DaemonSet": DAEMON_SETS,
    "Job": JOBS,
    "CronJob": CRON_JOBS,
    "ReplicationController": "replicationcontrollers",
}


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or None where any step is missing."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def created_at(obj: Object | None) -> int:
    stamp = dig(obj, "metadata", "creationTimestamp")
    return parse_timestamp(stamp) if stamp else BEGINNING


def qualified(plural: str, group: str) -> str:
    return f"{plural}.{group}" if group else plural


def resource_of(api_version: str, kind: str) -> str:
    """The resource of a manifest, by the plural rule that every built-in kind follows."""
    name = kind.lower()
    if name == ENDPOINTS:
        plural = name
    elif name.endswith(("s", "x", "z", "ch", "sh")):
        plural = name + "es"
    elif name.endswith("y") and name[-2:-1] not in "aeiou":
        plural = name[:-1] + "ies"
    else:
        plural = name + "s"
    return qualified(plural, api_version.rpartition("/")[0])


def controller_of(metadata: Object) -> str | None:
    """The controlling owner, as `Kind/name`."""
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            # Kubernetes accepts any text here, and PostgreSQL can store no NUL.
            return f"{owner.get('kind')}/{owner.get('name')}".replace("\0", "\ufffd")
    return None
