"""Finding the rules that a cluster's projections were made with."""

from ledger.errors import LedgerError
from ledger.journal.clusters import Cluster
from ledger.quota.rules import BUILT_IN, Rules


def rules_for(cluster: Cluster, offered: Rules | None = None) -> Rules:
    """The database only names its rules. A user's own are run only when that user has `offered` them."""
    rules = offered or BUILT_IN.get(cluster.rules)
    if rules is None:
        raise LedgerError(
            f"cluster {cluster.name} is counted with the rules {cluster.rules}, and a ledger never runs code that it "
            f"names: if you trust them, add `--rules {cluster.rules}` or set LEDGER_RULES; "
            "or else go back with `ledger replay --rules default`"
        )
    if rules.name != cluster.rules:
        raise LedgerError(
            f"cluster {cluster.name} is counted with the rules {cluster.rules}, not {rules.name}: "
            f"change them with `ledger replay --rules {rules.name}`"
        )
    if problem := version_problem(cluster, rules):
        raise LedgerError(problem)
    return rules


def version_problem(cluster: Cluster, rules: Rules | None = None) -> str | None:
    rules = rules or BUILT_IN.get(cluster.rules)
    if rules is None or rules.version == cluster.rules_version:
        return None
    replay = f"`ledger replay --rules {rules.name}`"
    remedy = f"run {replay}" if rules.version > cluster.rules_version else f"install the newer ones, or run {replay}"
    return (
        f"cluster {cluster.name} was counted with version {cluster.rules_version} of the rules {rules.name}, "
        f"and version {rules.version} is installed: {remedy}"
    )
