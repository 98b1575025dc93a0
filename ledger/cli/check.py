"""`ledger check`: would these manifests be admitted?"""

from dataclasses import replace

import click

from ledger.admission.checker import Outcome, check
from ledger.admission.manifests import Manifest, read_manifests
from ledger.admission.recorded import choose_cluster, read_state
from ledger.cli import look as looks
from ledger.cli import options, verdicts
from ledger.cli.output import show_horizons
from ledger.errors import LedgerError
from ledger.quota.objects import GLOBAL_QUOTAS
from ledger.quota.rules import Rules


@click.command()
@verdicts.files
@verdicts.namespace
@options.time("--at", help="Check against the ledger as it stood at this time, instead of at its horizon.")
@verdicts.global_quota
@looks.options
@options.db
@options.cluster
@options.rules
@options.output()
def command(
    paths: tuple[str, ...],
    namespace: str | None,
    at: int | None,
    global_quota_paths: tuple[str, ...],
    look: looks.Look,
    db: str,
    cluster: str | None,
    rules: Rules | None,
    output: str,
) -> None:
    """Say whether quotas and LimitRanges would admit these manifests, each on top of those before it.

    A workload is checked by the pods that it would make. Nothing is recorded. Exit 1 if anything is refused,
    and otherwise 2 if the ledger can't tell. With --live, -n defaults to the namespace of the kubeconfig's context.

    \b
    Example:
      helm template ./chart | ledger check -f - -n team-a --live
    """
    if at is not None and look.wanted:
        raise LedgerError("--at needs a ledger's history: --live and --snapshot show only one moment")
    manifests, shared = read_manifests(paths), verdicts.read_global_quota_files(global_quota_paths)
    if namespace is None and not all(manifest.namespace for manifest in manifests):
        default = look.default_namespace()
        manifests = [replace(manifest, namespace=manifest.namespace or default) for manifest in manifests]
    outcomes: list[Outcome] = []
    # A pipeline may have rights in one namespace alone, so a live look is widened only for a shared quota.
    for within in dict.fromkeys([None if shared or not look.live else _only_namespace(manifests, namespace), None]):
        with looks.open_for_reading(db, look, cluster, within) as database, database.reading() as connection:
            chosen = choose_cluster(connection, cluster)
            state = read_state(connection, chosen, at, rules, shared)
            state.remedy = look.remedy
            if within is None or not state.shared_specs():
                outcomes = [check(state, manifest, namespace) for manifest in manifests]
                break
    verdicts.show_outcomes(output, outcomes, done=False)
    if output == "table":
        show_horizons({chosen.name: chosen.horizon})
    verdicts.exit_with(outcomes)


def _only_namespace(manifests: list[Manifest], flag: str | None) -> str | None:
    if any(manifest.kind == "Namespace" or manifest.resource == GLOBAL_QUOTAS for manifest in manifests):
        return None
    named = {manifest.namespace or flag or "default" for manifest in manifests}
    return named.pop() if len(named) == 1 else None
