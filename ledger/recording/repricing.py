"""An opening balance under other rules than those that it was worked out with."""

from collections import Counter

import msgspec

from ledger.coverage.spans import Coverage
from ledger.fold.charges import Charge, Costing
from ledger.fold.cost_context import terms_of
from ledger.fold.lifetimes import mere_existence
from ledger.fold.state import FoldState
from ledger.fold.versions import decode_version, version_in
from ledger.judge.accounts import Account
from ledger.judge.episodes import Vector
from ledger.judge.marks import decode_mark
from ledger.quota.objects import QUOTAS, RESOURCE_CLAIMS
from ledger.store.openings import Balance

_BY_THE_RULES = ("cost", "amounts", "scopes", "expires", "lingers")


def reprice(balance: Balance, namespace: str, costing: Costing) -> None:
    """Cost each object again. Where a quota's count then differs, what was concluded of it is void."""
    state, entries = FoldState(namespace, costing, Coverage(())), {entry.position: entry for entry in balance.entries}
    for key, _, position, text in sorted(balance.versions, key=lambda version: version.at):
        state.versions[key] = decode_version(text) if text else version_in(entries[position])
    state.charges = {charge.key: charge for charge in balance.charges}
    counted = _counts(balance.charges, balance.at)
    # A claim's cost depends on its pod's.
    for charge in sorted(balance.charges, key=lambda charge: charge.resource == RESOURCE_CLAIMS):
        version = state.version(charge.key)
        terms = (
            version and version.metadata and terms_of(state, charge.key, version.metadata, version.spec, version.status)
        )
        terms = terms or mere_existence(state, charge.resource)
        charge.terms = charge.terms._replace(**{field: getattr(terms, field) for field in _BY_THE_RULES})
    mark = decode_mark(balance.mark)
    mark.repriced = {name for name, used in _counts(balance.charges, balance.at).items() if used != counted[name]}
    for by_quota in (mark.episodes, mark.unanswered, mark.disputes, mark.wrong_answers):
        for name in mark.repriced:
            by_quota.pop(name, None)
    balance.mark = msgspec.json.encode(mark).decode()


def _counts(charges: list[Charge], at: int) -> dict[str, Vector]:
    held = Counter(charge.holding_at(at) for charge in charges).items()
    return {one.name: Account(one, held).used for one in charges if one.resource == QUOTAS and one.terms.spec}
