"""Manifests: whether they would be admitted, and writing them to the sandbox."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING

from ledger.admission.validation import LARGEST_NUMBER, check_namespace
from ledger.library.arguments import File, Files, Time, checked, files, given_quotas, moment, whole_number
from ledger.library.connected import Connected
from ledger.library.looks import LiveLook
from ledger.quota.quotas import SHARED_KINDS
from ledger.results import Rows, keys_of

if TYPE_CHECKING:
    from ledger.admission.checker import Outcome
    from ledger.admission.manifests import Manifest
    from ledger.admission.sandbox import Sandbox


class Admitting(Connected):
    @checked
    def check(
        self,
        *paths: File,
        cluster: str | None = None,
        namespace: str | None = None,
        at: Time = None,
        global_quotas: Files = (),
    ) -> "Rows[Outcome]":
        """Each manifest on top of those before it. `namespace` is for those that name none. Nothing is recorded."""
        from ledger.admission.checker import check
        from ledger.admission.recorded import read_state

        self._refuse_history(at=at)
        rows, manifests = _no_outcomes(), _read(paths, namespace)
        at, given, only = moment(at), given_quotas(global_quotas), None
        if isinstance(self._look, LiveLook):
            if namespace is None and not all(manifest.namespace for manifest in manifests):
                default = self._look.default_namespace()
                manifests = [replace(manifest, namespace=manifest.namespace or default) for manifest in manifests]
            only = None if given else _only_namespace(manifests, namespace)
        # A pipeline may have rights in one namespace alone, so a live look is widened only for a shared quota.
        for within in dict.fromkeys([only, None]):
            with self._reading(rows, cluster, at=at, given=given, within=within, only_one=True) as (books,):
                state = read_state(books, at, self._rules)
                if within is None or not state.shared_quotas():
                    rows += [check(state, manifest, namespace) for manifest in manifests]
                    break
        return rows

    @checked
    def apply(self, *paths: File, namespace: str | None = None, at: Time = None) -> "Rows[Outcome]":
        """Admit manifests to the cluster `sandbox`, and record each write or refusal."""
        rows, manifests = _no_outcomes(), _read(paths, namespace)
        with self._sandbox("apply", paths, at) as sandbox:
            rows += [sandbox.apply(manifest, namespace) for manifest in manifests]
        return rows

    @checked
    def delete(
        self, *paths: File, namespace: str | None = None, at: Time = None, grace_period: int | None = None
    ) -> "Rows[Outcome]":
        """Delete what the manifests name from the cluster `sandbox`. The grace period is in seconds."""
        rows, manifests = _no_outcomes(), _read(paths, namespace, names_only=True)
        grace = whole_number(grace_period, LARGEST_NUMBER, "the grace period")
        with self._sandbox("delete", paths, at) as sandbox:
            # Last first, so that a file which starts with its Namespace finds everything still there.
            rows += reversed([sandbox.delete(manifest, namespace, grace) for manifest in reversed(manifests)])
        return rows

    def _sandbox(self, command: str, paths: Files, at: Time) -> "AbstractContextManager[Sandbox]":
        from ledger.admission.sandbox import open_sandbox

        at = moment(at)
        return open_sandbox(self._database(), command, files(paths), at, self._rules)


def _no_outcomes() -> "Rows[Outcome]":
    from ledger.admission.checker import Outcome

    return Rows(keys_of(Outcome))


def _read(paths: Files, namespace: str | None, *, names_only: bool = False) -> "list[Manifest]":
    from ledger.admission.manifests import read_manifests

    if namespace is not None:
        check_namespace(namespace)
    return read_manifests(files(paths), names_only=names_only)


def _only_namespace(manifests: "list[Manifest]", flag: str | None) -> str | None:
    if any(manifest.kind == "Namespace" or manifest.resource in SHARED_KINDS for manifest in manifests):
        return None
    named = {manifest.namespace or flag or "default" for manifest in manifests}
    return named.pop() if len(named) == 1 else None
