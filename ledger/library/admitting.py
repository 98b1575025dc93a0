"""Manifests: whether they would be admitted, and writing them to the sandbox."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING

from ledger.admission.validation import LARGEST_NUMBER, check_namespace
from ledger.errors import LedgerError, excerpt
from ledger.library.arguments import File, Files, Time, checked, files, given_quotas, moment, one_of, whole_number
from ledger.library.connected import Connected
from ledger.library.looks import LiveLook
from ledger.quota.objects import NAMESPACES
from ledger.quota.shared import SHARED_KINDS
from ledger.quota.workloads import helm_revisions, helm_secret
from ledger.results import Rows, keys_of

if TYPE_CHECKING:
    from ledger.admission.checker import Outcome
    from ledger.admission.cluster import ClusterState
    from ledger.admission.manifests import Manifest
    from ledger.admission.sandbox import Sandbox

FAIL_ON = ("slow", "stuck")


class Admitting(Connected):
    @checked
    def check(
        self,
        *paths: File,
        cluster: str | None = None,
        namespace: str | None = None,
        at: Time = None,
        global_quotas: Files = (),
        fail_on: str = "slow",
        helm_release: str | None = None,
    ) -> "Rows[Outcome]":
        """Each manifest on top of those before it. `namespace` is for those that name none. Nothing is recorded.

        With `fail_on="stuck"`, a rollout that would get through slowly is allowed.
        """
        from ledger.admission.checker import check_all
        from ledger.admission.recorded import read_state

        self._refuse_history(at=at)
        slow_passes = one_of(fail_on, FAIL_ON, "an outlook to fail on") == "stuck"
        if helm_release is not None and not helm_revisions([helm_secret(helm_release, 1)]):
            raise LedgerError(f"{excerpt(helm_release)} is not the name of a Helm release")
        rows, manifests = _read(paths, namespace)
        at, given, only = moment(at), given_quotas(global_quotas, rows.warn), None
        if isinstance(self._look, LiveLook):
            if namespace is None and not all(manifest.namespace for manifest in manifests):
                default = self._look.default_namespace()
                manifests = [replace(manifest, namespace=manifest.namespace or default) for manifest in manifests]
            only = None if given else _only_namespace(manifests, namespace)
        with self._reading(rows, cluster, at=at, given=given, within=only, only_one=True) as (books,):
            state = read_state(books, at, self._rules)
            if isinstance(self._look, LiveLook):
                _refuse_absent_namespaces(self._look, state, manifests, namespace)
            rows += check_all(state, manifests, namespace, helm_release, slow_passes=slow_passes)
        return rows

    @checked
    def apply(self, *paths: File, namespace: str | None = None, at: Time = None) -> "Rows[Outcome]":
        """Admit manifests to the cluster `sandbox`, and record each write or refusal."""
        rows, manifests = _read(paths, namespace)
        with self._sandbox("apply", paths, at) as sandbox:
            rows += [sandbox.apply(manifest, namespace) for manifest in manifests]
        return rows

    @checked
    def delete(
        self, *paths: File, namespace: str | None = None, at: Time = None, grace_period: int | None = None
    ) -> "Rows[Outcome]":
        """Delete what the manifests name from the cluster `sandbox`. The grace period is in seconds."""
        rows, manifests = _read(paths, namespace, names_only=True)
        grace = whole_number(grace_period, LARGEST_NUMBER, "the grace period")
        with self._sandbox("delete", paths, at) as sandbox:
            # Last first, so that a file which starts with its Namespace finds everything still there.
            rows += reversed([sandbox.delete(manifest, namespace, grace) for manifest in reversed(manifests)])
        return rows

    def _sandbox(self, command: str, paths: Files, at: Time) -> "AbstractContextManager[Sandbox]":
        from ledger.admission.sandbox import open_sandbox

        at = moment(at)
        return open_sandbox(self._database(), command, files(paths), at, self._rules)


def _read(paths: Files, namespace: str | None, *, names_only: bool = False) -> "tuple[Rows[Outcome], list[Manifest]]":
    """With a result that has their warnings, and no outcome yet."""
    from ledger.admission.checker import Outcome
    from ledger.admission.manifests import read_manifests

    if namespace is not None:
        check_namespace(namespace)
    rows = Rows[Outcome](keys_of(Outcome))
    return rows, read_manifests(files(paths), rows.warn, names_only=names_only)


def _refuse_absent_namespaces(
    look: LiveLook, state: "ClusterState", manifests: "list[Manifest]", flag: str | None
) -> None:
    """A mistyped namespace has no quota, so that everything would seem to fit.

    Rights that hold in one namespace alone are bound there, so they show that it exists even where it can't be listed.
    """
    made = {manifest.name for manifest in manifests if manifest.resource == NAMESPACES}
    for manifest in manifests:
        place = state.locate(manifest, flag)[1]
        if place.name and place.name not in made and not place.holdings and look.has_rights_everywhere():
            raise LedgerError(f"a live look shows no namespace {excerpt(place.name)}, and no manifest creates it")


def _only_namespace(manifests: "list[Manifest]", flag: str | None) -> str | None:
    if any(manifest.kind == "Namespace" or manifest.resource in SHARED_KINDS for manifest in manifests):
        return None
    named = {manifest.namespace or flag or "default" for manifest in manifests}
    return named.pop() if len(named) == 1 else None
