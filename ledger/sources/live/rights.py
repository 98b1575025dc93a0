"""Asking a cluster who holds a token, and whether they may see a namespace's books."""

from typing import Any

import msgspec

from ledger.quota.objects import PODS, QUOTAS
from ledger.sources.live.api import Api, ClusterError

_SECONDS = 5


class User(msgspec.Struct, frozen=True):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, list[str]] = {}

    def __hash__(self) -> int:
        return hash((self.username, self.groups))


class _Status(msgspec.Struct):
    authenticated: bool = False
    user: User = User()
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Status


class Rights:
    """Each question raises ClusterError if the cluster gives no answer. `cluster` is its name in the kubeconfig."""

    def __init__(self, api: Api) -> None:
        self._api, self.cluster = api, api.cluster

    def user_of(self, token: str) -> User | None:
        status = self._ask("authentication.k8s.io/v1", "TokenReview", {"token": token})
        return status.user if status.authenticated and status.user.username else None

    def may_see(self, user: User, namespace: str | None) -> bool:
        """Whether they may list pods and quotas there, or with None everywhere."""
        who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        asked = (
            {"verb": "list", "version": "v1", "resource": one, "namespace": namespace or ""} for one in (QUOTAS, PODS)
        )
        return all(
            self._ask("authorization.k8s.io/v1", "SubjectAccessReview", who | {"resourceAttributes": one}).allowed
            for one in asked
        )

    def _ask(self, version: str, kind: str, spec: dict[str, Any]) -> _Status:
        question = {"apiVersion": version, "kind": kind, "spec": spec}
        answer = self._api.review(f"/apis/{version}/{kind.lower()}s", question, _SECONDS)
        try:
            return msgspec.json.decode(answer, type=_Review).status
        except msgspec.DecodeError:
            raise ClusterError(f"the answer from {self._api.server} is no {kind}") from None
