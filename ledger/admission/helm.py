"""How a Helm install or upgrade differs from applying what `helm template` prints."""

from collections.abc import Sequence

from ledger.admission.cluster import ClusterState
from ledger.admission.manifests import Manifest
from ledger.quota.objects import SECRETS, dig
from ledger.quota.workloads import helm_revisions, helm_secret

# The default of `helm upgrade --history-max`.
_KEPT_REVISIONS = 10
_MADE_AT = frozenset({"pre-install", "post-install", "pre-upgrade", "post-upgrade"})


def is_left_out(manifest: Manifest) -> bool:
    """A hook for tests, deletes or rollbacks."""
    return bool(manifest.hooks) and _MADE_AT.isdisjoint(manifest.hooks)


def is_chart(manifests: Sequence[Manifest]) -> bool:
    labels = (dig(manifest.object, "metadata", "labels") or {} for manifest in manifests)
    by_helm = any(each.get("app.kubernetes.io/managed-by") == "Helm" or "helm.sh/chart" in each for each in labels)
    return by_helm or any(manifest.hooks for manifest in manifests)


def next_revision(state: ClusterState, namespace_name: str, release: str) -> Manifest:
    """The Secret in which Helm would store it. The revisions that Helm would first drop are removed from the state."""
    namespace = state.namespace(namespace_name)
    revisions = helm_revisions(namespace.objects(SECRETS)).get(release, [])
    for revision in revisions[: 1 - _KEPT_REVISIONS]:
        state.remove(namespace, (SECRETS, helm_secret(release, revision)), by_controller=True)
    name = helm_secret(release, max(revisions, default=0) + 1)
    return Manifest("--helm-release", "Secret", SECRETS, namespace_name, name, False, {"metadata": {}, "spec": {}})
