"""Whether the stored projections still follow from the entries.

The entries are folded again in a temporary SQLite file, so the ledger itself is only read.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from ledger.errors import excerpt
from ledger.journal.rule_choice import rules_for
from ledger.proof.chains import Problem
from ledger.proof.marks import MarkInspector
from ledger.quota.rules import BUILT_IN, Rules
from ledger.recording.rebuilding import Progress, rebuild
from ledger.store.batches import Vouchers
from ledger.store.comparing import find_mismatches, storable
from ledger.store.generations import scratch_store
from ledger.store.matches import read_matches
from ledger.store.namespaces import read_figures
from ledger.store.records import figures_from
from ledger.store.store import Store
from ledger.times import BEGINNING, FOREVER, format_time

_TIMES = frozenset({"at", "since", "until", "opened_at", "closed_at", "expires", "lingers", "recorded", "horizon"})


# How a row of each table is named. Rows are paired by the columns in the braces.
_LABELS = {
    "charges": "the charge of {resource}/{name} in {namespace} from {since}",
    "findings": "finding {id} in {namespace}",
    "denials": "the denial in {namespace} at position {position}",
    "versions": "the state of {object} in {namespace} at {at}",
    "doubts": "the doubt on {resource}/{name} in {namespace} from {since}",
    "anchors": "the full view of {namespace} at {at}",
    "shares": "the count of {quota} in {namespace}",
    "memberships": "the place of {namespace} under {quota} from {since}",
    "gaps": "the gap from {since} until {until}",
    "batches": "batch {batch}",
    "voided": "the retraction of position {position}",
    "carried": "the pruned entry that {namespace} keeps from position {position}",
}


def recount(store: Store, offered: Rules | None = None, progress: Progress | None = None) -> Iterator[Problem]:
    """The cluster's chain must be sound. Rules of a user's own are run only if `offered`."""
    cluster = store.cluster
    rules = rules_for(cluster, None if cluster.rules in BUILT_IN else offered)
    with scratch_store() as connection:
        scratch, marks = Store(connection, replace(cluster), journal=store.connection), MarkInspector(store)
        rebuild(scratch, rules, progress, marks)
        if _vouchings(store) != _vouchings(scratch):
            yield Problem(None, "the time that is vouched for does not follow from the entries")
        yield from _differences("the cluster", [{"horizon": cluster.horizon}], [{"horizon": scratch.cluster.horizon}])
        yield from _figures(store, scratch)
        for table, label in _LABELS.items():
            for key, stored, rebuilt in find_mismatches(store, scratch, table, re.findall(r"\{(\w+)\}", label)):
                named = label.format_map({name: _shown(name, value, str) for name, value in key.items()})
                yield from _differences(named, stored, rebuilt)
        # The ledger may also hold pairs from charges that late evidence undid, which no posting reads.
        for predicate, _, scopes, _ in sorted(read_matches(scratch) - read_matches(store)):
            yield Problem(None, f"whether the scopes {scopes} match {predicate} is not stored as it follows")
        yield from marks.problems(scratch)


def _vouchings(store: Store) -> object:
    try:
        return Vouchers(store).summary().vouchings
    except (msgspec.DecodeError, LookupError, TypeError, ValueError):
        return None


def _figures(store: Store, scratch: Store) -> Iterator[Problem]:
    """What the view `usage` shows."""
    stored, rebuilt = read_figures(store), read_figures(scratch)
    for namespace in {**rebuilt, **stored}:
        if stored.get(namespace) == rebuilt.get(namespace):
            continue
        try:
            ours, theirs = _by_figure(stored.get(namespace, "[]")), _by_figure(rebuilt.get(namespace, "[]"))
        except (msgspec.DecodeError, TypeError, ValueError):
            yield Problem(None, f"the figures of {storable(namespace)} cannot be read")
            continue
        for quota, resource in sorted({*ours, *theirs}):
            label = f"{resource} of quota {quota} in {storable(namespace)}"
            yield from _differences(label, ours.get((quota, resource), []), theirs.get((quota, resource), []))


def _by_figure(text: str) -> dict[tuple[str, str], list[dict[str, Any]]]:
    figures = defaultdict(list)
    for figure in figures_from(text):
        figures[figure.quota, figure.resource].append(msgspec.structs.asdict(figure))
    return figures


def _differences(label: str, stored: list[dict[str, Any]], rebuilt: list[dict[str, Any]]) -> Iterator[Problem]:
    if len(stored) != len(rebuilt):
        what = "does not follow from the entries" if len(stored) > len(rebuilt) else "is missing"
        yield Problem(None, f"{label} {what}")
        return
    for ours, theirs in zip(stored, rebuilt, strict=True):
        if name := next((name for name in ours if ours[name] != theirs[name]), None):
            one, other = _shown(name, ours[name], excerpt), _shown(name, theirs[name], excerpt)
            yield Problem(None, f"{label} has {name} {one}, but the entries give {other}")


def _shown(name: str, value: Any, spell: Any) -> str:
    if name in _TIMES and type(value) is int:
        return {FOREVER: "never", BEGINNING: "the beginning"}.get(value) or format_time(value)
    return "the cluster" if (name, value) == ("namespace", "") else str(spell(value))
