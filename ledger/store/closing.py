"""Reading a balance off a namespace's rows, and seeing that the books which open with it say the same."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from sqlalchemy import select

from ledger.fold.state import EXTENDED_NAMES
from ledger.journal.observations import CLUSTER_WIDE
from ledger.journal.schema import journal, select_columns
from ledger.judge.marks import decode_mark
from ledger.store import tables
from ledger.store.denials import read_denials
from ledger.store.findings import find_findings
from ledger.store.namespace import NamespaceStore, here
from ledger.store.namespaces import read_figures
from ledger.store.openings import Balance, StoredVersion
from ledger.store.records import figures_from
from ledger.store.resuming import StoredPast
from ledger.store.shares import read_totals
from ledger.times import BEGINNING, FOREVER, MINUTE

# A request can still be under way, and an Event can repeat a refusal, for this long.
_REMEMBERED, _DENIALS_REMEMBERED = 10 * MINUTE, MINUTE
_LAST_WRITES = 5


def read_balance(stored: StoredPast, at: int, serial: int) -> Balance:
    """At one of its marks. This winds the namespace back to there."""
    marks, versions = tables.marks, tables.versions
    recent = select(versions.c.object).where(here(versions), versions.c.at > at - _REMEMBERED).distinct()
    lately = set(stored.run(recent).scalars())
    stored.wind_back(at)
    balance = Balance(at, serial, stored.run(select(marks.c.state).where(here(marks), marks.c.at == at)).scalar_one())
    balance.anchors = sorted({anchor.resources: anchor for anchor in stored.anchors(BEGINNING)}.values())
    balance.charges = sorted(stored.charges(at), key=attrgetter("serial"))
    balance.doubts = sorted(stored.doubts(at), key=attrgetter("serial"))
    live = {f"{one.resource}/{one.name}" for rows in (balance.charges, balance.doubts) for one in rows}
    balance.versions = list(_versions_to_keep(stored, {EXTENDED_NAMES, *live}, lately, at))
    balance.denials = read_denials(stored, at - _DENIALS_REMEMBERED, at)
    named = {*decode_mark(balance.mark).cited(), *(charge.opened_by for charge in balance.charges)}
    named.update(row.position for rows in (balance.doubts, balance.versions, balance.denials) for row in rows)
    balance.entries = sorted(stored.entries_at(sorted(named)).values(), key=attrgetter("position"))
    return balance


def _versions_to_keep(stored: NamespaceStore, live: set[str], lately: set[str], at: int) -> Iterator[StoredVersion]:
    """The fold needs each object's latest. `explain` tells who made a live one, and who changed it last."""
    table = tables.versions
    of_status = select(journal.c.position).where(here(journal), journal.c.at <= at, journal.c.subresource == "status")
    statuses = set(stored.run_on_journal(of_status).scalars())
    query = select_columns(table, StoredVersion._fields).where(here(table), table.c.at <= at)
    for key, rows in groupby(stored.run(query.order_by(table.c.object, table.c.at)), key=attrgetter("object")):
        if key in live or key in lately:
            every = list(map(StoredVersion._make, rows))
            writes = [version for version in every if version.position not in statuses and key in live]
            yield from sorted({*writes[:1], *writes[-_LAST_WRITES:], every[-1]})


def digest_conclusions(stored: NamespaceStore, since: int) -> dict[str, bytes]:
    """Of each kind that a namespace has from a moment until the horizon, under the name that a user knows it by."""
    store, namespace, horizon = stored.store, stored.namespace, stored.store.cluster.present

    def within(start: int, end: int) -> tuple[int, int] | None:
        start, end = max(start, since), end if end <= horizon else FOREVER
        return (start, end) if start < end and start <= horizon else None

    findings = find_findings(store, since, None, namespace=namespace, shared="")
    totals = read_totals(store).values() if namespace == CLUSTER_WIDE else ()
    if namespace == CLUSTER_WIDE:
        findings += (one for one in find_findings(store, since, None) if one.shared)
    kinds: dict[str, list[Any]] = {
        "shared totals": [one.figures for one in totals],
        "charges": [
            (one.key, one.uid, period, one.terms)
            for one in stored.charges(since)
            if (period := within(one.since, one.until))
        ],
        "gaps": [
            (one.concern, one.name, period) for one in stored.doubts(since) if (period := within(one.since, one.ends))
        ],
        "findings": [one._replace(closed_at=0) for one in findings],
        "refusals": read_denials(stored, since, horizon),
        "figures": [one for text in read_figures(store, namespace).values() for one in figures_from(text)],
    }
    encode = msgspec.json.encode
    return {kind: sha256(b"".join(sorted(map(encode, rows)))).digest() for kind, rows in kinds.items() if rows}
