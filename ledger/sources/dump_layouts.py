"""What only a file's place in a dump can tell: an empty list's namespace, and whose log it is."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_NAME = r"[a-z0-9][a-z0-9-]*"
_ENDING = r"\.(?:json|ya?ml)(?:\.\w+)?$"
_MUST_GATHER = re.compile(rf"(?:^|/)namespaces/({_NAME})/[^/]+/[^/]+{_ENDING}")
_SUPPORT_BUNDLE = re.compile(rf"(?:^|/)cluster-resources/[^/]+/({_NAME}){_ENDING}")
_FOLDER = re.compile(rf"(?:^|/)({_NAME})/[^/]+{_ENDING}")
# A must-gather has the audit logs of OpenShift's other servers too. They would vouch for time that they didn't see.
_ANOTHER_SERVER = re.compile(r"(?:^|/)audit_logs/(?:openshift-apiserver|oauth-[a-z]+|etcd|monitoring)/")
_CONTAINER_LOG = re.compile(r"/(?:(?:current|previous)(?:\.insecure)?\.log|logs\.txt)$|/pods/logs/")
# What `kubectl cluster-info dump` prints for each namespace, in its order.
_CLUSTER_INFO = ["Event", "ReplicationController", "Service", "DaemonSet", "Deployment", "ReplicaSet", "Pod"]
RUN = len(_CLUSTER_INFO)


class Place(NamedTuple):
    """Unless it `is_certain`, the name is a folder's, which may be anything."""

    namespace: str
    is_certain: bool


def is_another_log(path: str, head: bytes) -> bool:
    """Of the containers, only the API server writes audit events. But a bare audit log may have been given any name."""
    is_bare = head.lstrip(b"\xef\xbb\xbf").startswith((b'{"kind":"Event"', b'{"auditID"'))
    is_a_container_s = _CONTAINER_LOG.search(path) and "kube-apiserver" not in path and not is_bare
    return bool(_ANOTHER_SERVER.search(path) or is_a_container_s)


def place_by_path(path: str) -> Place | None:
    if found := _MUST_GATHER.search(path) or _SUPPORT_BUNDLE.search(path):
        return Place(found[1], is_certain=True)
    found = _FOLDER.search(path)
    return Place(found[1], is_certain=False) if found else None


def place_by_order(lists: Sequence[tuple[str, set[str]]]) -> Place | None:
    """Given the kind and the namespaces of each of a file's last `RUN` lists, the place of them all."""
    namespaces = set[str]().union(*(namespaces for _, namespaces in lists))
    is_a_run = [kind for kind, _ in lists] == _CLUSTER_INFO and len(namespaces) == 1
    return Place(namespaces.pop(), is_certain=True) if is_a_run else None
