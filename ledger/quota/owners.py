"""The one walk from an object up through its controllers. An owner goes by `Kind/name`."""

from collections.abc import Callable
from functools import cache

from ledger.quota.quotas import Labels

# Kubernetes lets owners form a circle.
LONGEST_CHAIN = 6


class Owners:
    """`recorded` gives an owner's own controller: "" if it has none, and None if it was never seen whole.

    `labels_under` gives the labels of any object that an owner controls.
    """

    def __init__(self, recorded: Callable[[str], str | None], labels_under: Callable[[str], Labels]) -> None:
        self._recorded, self._labels_under = recorded, labels_under
        self.controller = cache(self._controller)

    def _controller(self, owner: str) -> str:
        found = self._recorded(owner)
        if found is None and owner.startswith("ReplicaSet/"):
            return deployment_behind(owner, self._labels_under(owner))
        return found or ""

    def lineage(self, owner: str) -> list[str]:
        """The owner, and then each controller above it."""
        chain: list[str] = []
        while owner and owner not in chain and len(chain) < LONGEST_CHAIN:
            chain.append(owner)
            owner = self.controller(owner)
        return chain

    def workload_of(self, owner: str) -> str:
        """The topmost known controller: a Deployment, and not the ReplicaSet of one of its releases."""
        return self.lineage(owner)[-1] if owner else ""


def deployment_behind(owner: str, pod_labels: Labels) -> str:
    """A Deployment names each ReplicaSet after a label of its pods, and so shows even where none is on record."""
    kind, _, name = owner.partition("/")
    revision = pod_labels.get("pod-template-hash")
    is_release = kind == "ReplicaSet" and revision and name.endswith(f"-{revision}")
    return f"Deployment/{name.removesuffix(f'-{revision}')}" if is_release else ""
