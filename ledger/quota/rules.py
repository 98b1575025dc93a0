"""Named rule sets: what an object costs, its scope set, and when its charge ends."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from ledger.errors import LedgerError, excerpt
from ledger.quota.costs import cost
from ledger.quota.objects import PODS, Object, dig
from ledger.quota.quantity import Amounts
from ledger.quota.scopes import ScopeSet, scope_set
from ledger.times import SECOND, parse_timestamp


@dataclass(frozen=True)
class Rules:
    """Each function takes a resource (`pods`, `deployments.apps`) and the stored parts of one object.

    They must be pure and leave the object unchanged. Raise `version` whenever an answer changes.
    """

    name: str
    version: int
    cost: Callable[[str, Object], Amounts]
    scopes: Callable[[str, Object], ScopeSet]
    charge_ends: Callable[[str, Object], int | None]

    def derive(self, name: str, version: int = 1, **functions: Any) -> "Rules":
        """These rules with `cost`, `scopes` or `charge_ends` replaced."""
        return replace(self, name=name, version=version, **functions)


def _at_deletion_time(resource: str, obj: Object) -> int | None:
    deletion = dig(obj, "metadata", "deletionTimestamp")
    return parse_timestamp(deletion) if deletion and resource == PODS else None


def _after_a_second_grace(resource: str, obj: Object) -> int | None:
    deletion, grace = _at_deletion_time(resource, obj), dig(obj, "metadata", "deletionGracePeriodSeconds")
    return None if deletion is None or grace is None else deletion + grace * SECOND


DEFAULT = Rules("default", 2, cost, scope_set, _at_deletion_time)
KUBERNETES = DEFAULT.derive("kubernetes", DEFAULT.version, charge_ends=_after_a_second_grace)
BUILT_IN = {rules.name: rules for rules in (DEFAULT, KUBERNETES)}


def load_rules(name: str) -> Rules:
    """The rules that a user named. This runs their code, so never pass it a name read from a database."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" not in name:
        raise LedgerError(f"there are no rules named {excerpt(name)}: give default, kubernetes or module:attribute")
    try:
        rules = resolve_name(name)
    except Exception as error:
        raise LedgerError(f"cannot load the rules {excerpt(name)}: {error} (is the module on PYTHONPATH?)") from error
    if not isinstance(rules, Rules):
        raise LedgerError(f"{excerpt(name)} is not a rule set: make one with ledger.DEFAULT.derive(...)")
    return replace(rules, name=name)
