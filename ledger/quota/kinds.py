"""The kinds of object: which lie outside namespaces, and what they are called.

An object has three spellings: its key (`deployments.apps/web`), a reference to it as an owner (`Deployment/web`),
and kubectl's name for it (`deployment/web`).
"""

from collections.abc import Iterable

from ledger.quota import objects
from ledger.quota.objects import AUTOSCALERS, WORKLOADS, qualified, resource_of
from ledger.quota.shared import SHARED_KINDS

# Namespaces are left out, since the ledger files each one under itself.
CLUSTER_SCOPED = frozenset(SHARED_KINDS) | frozenset(
    qualified(plural, group)
    for group, plurals in {
        "": "nodes persistentvolumes",
        "admissionregistration.k8s.io": "mutatingwebhookconfigurations validatingwebhookconfigurations "
        "mutatingadmissionpolicies mutatingadmissionpolicybindings "
        "validatingadmissionpolicies validatingadmissionpolicybindings",
        "apiextensions.k8s.io": "customresourcedefinitions",
        "apiregistration.k8s.io": "apiservices",
        "capsule.clastix.io": "tenants",
        "certificates.k8s.io": "certificatesigningrequests clustertrustbundles",
        "flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
        "networking.k8s.io": "ingressclasses ipaddresses servicecidrs",
        "node.k8s.io": "runtimeclasses",
        "rbac.authorization.k8s.io": "clusterroles clusterrolebindings",
        "resource.k8s.io": "deviceclasses resourceslices",
        "scheduling.k8s.io": "priorityclasses",
        "storage.k8s.io": "csidrivers csinodes storageclasses volumeattachments volumeattributesclasses",
    }.items()
    for plural in plurals.split()
)

# The kinds through which a namespace's users see the shared quotas over it, and what they are stored as.
SEEN_FROM_INSIDE = {
    resource_of(kind.api_version, kind.seen_from_inside): resource
    for resource, kind in SHARED_KINDS.items()
    if kind.seen_from_inside
}

WORKLOAD_KINDS = {resource: kind for kind, resource in WORKLOADS.items()}

# The first name is the one shown.
_NAMES = {
    objects.PODS: ("pod", "po"),
    objects.SERVICES: ("service", "svc"),
    objects.CLAIMS: ("pvc", "persistentvolumeclaim"),
    objects.QUOTAS: ("quota", "resourcequota", "quotas"),
    **{resource: (kind.name.lower(), *kind.short_names) for resource, kind in SHARED_KINDS.items()},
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


def reference_to(key: str) -> str:
    """A workload's key as `Kind/name`. Anything else stays as it is."""
    resource, _, name = key.partition("/")
    return f"{WORKLOAD_KINDS.get(resource, resource)}/{name}"


def shown(key: str) -> str:
    resource, _, name = key_of(key).partition("/")
    text = f"{_NAMES.get(resource, (resource,))[0]}/{name if name[:1] not in ('', '/') else '(unnamed)'}"
    # A refused request can name anything, and in advice a backtick would start a command.
    return text.replace("`", "'")
