"""Between kubectl's names for objects and the ledger's keys, which are `resource/name`."""

from collections.abc import Iterable

from ledger.quota import objects
from ledger.quota.objects import AUTOSCALERS, WORKLOADS, resource_of

# The first name is the one shown.
_NAMES = {
    objects.PODS: ("pod", "po"),
    objects.SERVICES: ("service", "svc"),
    objects.CLAIMS: ("pvc", "persistentvolumeclaim"),
    objects.QUOTAS: ("quota", "resourcequota", "quotas"),
    objects.GLOBAL_QUOTAS: ("globalresourcequota", "globalquota"),
    objects.LIMIT_RANGES: ("limitrange", "limits"),
    objects.NAMESPACES: ("namespace", "ns"),
    objects.RESOURCE_CLAIMS: ("resourceclaim",),
    objects.ENDPOINTS: ("endpoints", "ep"),
    "deployments.apps": ("deployment", "deploy"),
    "replicasets.apps": ("replicaset", "rs"),
    "statefulsets.apps": ("statefulset", "sts"),
    "daemonsets.apps": ("daemonset", "ds"),
    "jobs.batch": ("job",),
    "cronjobs.batch": ("cronjob", "cj"),
    "replicationcontrollers": ("replicationcontroller", "rc"),
    "configmaps": ("configmap", "cm"),
    "secrets": ("secret",),
    "serviceaccounts": ("serviceaccount", "sa"),
    "ingresses.networking.k8s.io": ("ingress", "ing"),
    "networkpolicies.networking.k8s.io": ("networkpolicy", "netpol"),
    "poddisruptionbudgets.policy": ("poddisruptionbudget", "pdb"),
    AUTOSCALERS: ("hpa", "horizontalpodautoscaler"),
}


def resource_named(kind: str, others: Iterable[str] = ()) -> str | None:
    """From a singular, plural or short name, with or without its group. `others` are further resources to try."""
    word, _, group = kind.lower().partition(".")
    for resource in (*_NAMES, *sorted(others)):
        plural, _, its_group = resource.partition(".")
        named = plural in (word, resource_of("", word)) or word in _NAMES.get(resource, ())
        if named and its_group in (group, group.partition(".")[2] or group, its_group * (not group)):
            return resource
    return None


def key_of(subject: str, others: Iterable[str] = ()) -> str:
    """An owner's `Kind/name` as a key. A key stays as it is."""
    kind, _, name = subject.partition("/")
    if not kind[:1].isupper():
        return subject
    return f"{WORKLOADS.get(kind) or resource_named(kind, others) or resource_of('', kind)}/{name}"


def shown(key: str) -> str:
    resource, _, name = key_of(key).partition("/")
    text = f"{_NAMES.get(resource, (resource,))[0]}/{name if name[:1] not in ('', '/') else '(unnamed)'}"
    # A refused request can name anything, and in advice a backtick would start a command.
    return text.replace("`", "'")
