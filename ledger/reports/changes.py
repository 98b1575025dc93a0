"""Every change to a quota or a LimitRange: who made it, and what stood before and after."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ledger.books.edits import author_of, goes_on
from ledger.books.history import NamespaceHistory
from ledger.coverage.doubts import EVERYTHING, LIMITS
from ledger.fold.charges import Charge
from ledger.journal.allow_list import to_text
from ledger.journal.observations import WRITE, Entry, read_part
from ledger.quota.objects import LIMIT_RANGES, QUOTAS, Object
from ledger.quota.quotas import QUOTA_KINDS
from ledger.reports.rows import ChangeRow
from ledger.times import FOREVER

_KINDS = {LIMIT_RANGES: "LimitRange"} | {resource: kind.name for resource, kind in QUOTA_KINDS.items()}


class _SpecEdit(NamedTuple):
    """A spec is "" where there was none, or it is not known. Unless `dated`, the entry only showed it later."""

    at: int
    position: int
    resource: str
    name: str
    operation: str
    before: str
    after: str
    dated: bool
    first: bool = False


def read_changes(history: NamespaceHistory) -> list[ChangeRow]:
    since, until, _ = history.period
    changes = [change for change in _transitions(history) if since <= change.at < until]
    changes += _blind_updates(history, {change.position for change in changes if change.dated})
    entries = history.stored.entries_at(list({change.position for change in changes}))
    return [_row(history, change, entries[change.position]) for change in sorted(changes)]


def _transitions(history: NamespaceHistory) -> Iterator[_SpecEdit]:
    lives, carried = defaultdict(list), history.books.opening.loosenings
    removed = {(QUOTAS, one.quota) for one in carried if one.namespace == history.namespace}
    for charge in history.governing:
        if charge.resource in _KINDS and (charge.since < charge.until or charge.terms.spec):
            lives[charge.resource, charge.name].append(charge)
    for key, charges in lives.items():
        for old, new in zip([None, *charges], [*charges, None], strict=True):
            is_update = goes_on(old, new)
            if old and not is_update and old.until < FOREVER:
                yield _SpecEdit(old.until, old.closed_by, *key, "delete", _spec(old), "", old.until == old.closed_at)
            before = _spec(old) if old and is_update else ""
            if new and not (is_update and (before == _spec(new) or not before or not _spec(new))):
                dated = new.since == new.opened_at
                # A charge that was filled in backwards carries the spec that was seen later.
                after = _spec(new) if dated or is_update else ""
                operation, is_first = "update" if is_update else "create", old is None and key not in removed
                yield _SpecEdit(new.since, new.opened_by, *key, operation, before, after, dated, is_first)


def _spec(charge: Charge) -> str:
    """A LimitRange that was changed before it was first seen stands as an empty one until then."""
    return "" if charge.terms.spec == "{}" and charge.since < charge.opened_at else charge.terms.spec


def _blind_updates(history: NamespaceHistory, shown: set[int]) -> Iterator[_SpecEdit]:
    """Updates that no pair of charges shows, because the spec on one side of them is not known."""
    blind, generated = defaultdict(list), {part.name for part in history.parts}
    for doubt in history.doubts:
        if doubt.resource in _KINDS and doubt.aspect in (LIMITS, EVERYTHING) and doubt.name not in generated:
            blind[doubt.resource, doubt.name].append((doubt.since, min(doubt.until, doubt.closed_at)))
    if not blind:
        return
    first, last = history.period.since, history.period.until - 1
    entries = history.stored.find_entries(
        first, last, resources=list(_KINDS), type=WRITE, operation="update", outcome="admitted", subresource=""
    )
    # Two logs can hold one request, with and without its body.
    seen = {entry.source_id for entry in entries if entry.position in shown}
    for e in sorted(entries, key=lambda entry: (not entry.spec, entry.position)):
        if e.source_id not in seen and any(since <= e.at <= until for since, until in blind[e.resource, e.name]):
            seen.add(e.source_id)
            yield _SpecEdit(e.at, e.position, e.resource, e.name, "update", "", e.spec, True)


def _row(history: NamespaceHistory, change: _SpecEdit, entry: Entry) -> ChangeRow:
    actor, person = author_of(entry, change.resource) if change.dated else (None, None)
    before, after = (read_part(spec) if spec else None for spec in (change.before, change.after))
    return ChangeRow(
        cluster=history.cluster.name,
        namespace=history.namespace or None,
        kind=_KINDS[change.resource],
        name=change.name,
        at=change.at,
        operation=change.operation,
        actor=actor,
        person=person,
        change=_difference(change.operation, before, after),
        before=before,
        after=after,
        position=change.position,
        first=change.first,
    )


def _difference(operation: str, before: Object | None, after: Object | None) -> str:
    old, new = dict(_settings(before or {})), dict(_settings(after or {}))
    if operation != "update" or before is None or after is None:
        settings = "; ".join(f"{key}: {value}" for key, value in (new or old).items())
        known = "not on record" if before is None and after is None else settings or "no limits"
        return f"{known} (what stood before is not on record)" if operation == "update" and after else known
    keys = (key for key in sorted(old | new) if old.get(key) != new.get(key))
    return "; ".join(f"{key}: {old.get(key, 'none')} -> {new.get(key, 'none')}" for key in keys)


def _settings(spec: Object) -> Iterator[tuple[str, Any]]:
    for key, value in spec.items():
        if key == "hard":
            yield from (value or {}).items()
        elif key == "quota":
            yield from _settings(value or {})
        elif key == "limits":
            merged = defaultdict(list)
            for item in value or ():
                for bound, amounts in item.items():
                    for name, amount in amounts.items() if isinstance(amounts, dict) else ():
                        merged[f"{item.get('type')} {bound} {name}"].append(str(amount))
            yield from ((setting, " and ".join(amounts)) for setting, amounts in merged.items())
        else:
            yield key, to_text(value)
