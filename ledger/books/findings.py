"""Findings, as they are shown."""

import shlex
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, partial
from string import Template
from typing import Any

import msgspec

from ledger.books.cluster import ClusterBooks
from ledger.books.usage import read_usage, remedy_for
from ledger.journal.allow_list import to_text
from ledger.journal.observations import CLUSTER_WIDE, read_part
from ledger.judge import causes
from ledger.quota.costs import counted_resource
from ledger.quota.objects import NAMESPACES
from ledger.quota.shared import SHARED_KINDS
from ledger.store.charges import read_parent
from ledger.store.findings import find_findings
from ledger.store.records import StoredFinding
from ledger.store.shares import read_memberships
from ledger.times import FOREVER, Moment
from ledger.wording import listed

UNCONFIRMED = "this is unconfirmed, as the log may have lost a write"
ANOTHER = f"{NAMESPACES}/(another)"
# A harm's other amounts are those of its first request.
_OF_A_TOTAL = ("reported", "hard")


@dataclass(frozen=True)
class Finding:
    """`until` is None while it lasts. `count` is the number of requests behind a harm, and 1 for a miscount.

    `amounts` holds quantities for each resource: `used`, `reported` and `hard`, with `difference` for a miscount (at
    its largest) and `requested` for a harm (at its first). `evidence` holds positions, and `subjects` the objects.
    Until it is `confirmed`, by a cause or a second witness, the fault may be in the log and not in Kubernetes.

    One of a `shared` quota is about a namespace's share, or with no `namespace` about the total. One of a ResourceQuota
    that a shared quota generates is `part_of` that.
    """

    id: str
    cluster: str
    namespace: str | None
    quota: str | None
    kind: str
    cause: str
    since: Moment
    until: Moment | None
    count: int
    amounts: dict[str, dict[str, str]]
    evidence: list[int]
    subjects: list[str]
    summary: str
    upstream: str | None
    advice: str
    confirmed: bool = True
    shared: bool = False
    part_of: str | None = None


def read_findings(
    books: ClusterBooks,
    namespace: str | None = None,
    *,
    id: str | None = None,
    quota: str | None = None,
    kind: str | None = None,
    cause: str | None = None,
    since: int | None = None,
    until: int | None = None,
    only_open: bool = False,
) -> list[Finding]:
    """Oldest first. `since` and `until` keep the findings that lasted into that period, both ends included."""
    equal = {"namespace": namespace, "id": id, "kind": kind, "cause": cause}
    rows = shown_findings(books, FOREVER if only_open else since, until, **equal)
    return list(described(books, rows, quota))


def shown_findings(
    books: ClusterBooks, since: int | None, until: int | None, **equal: str | None
) -> list[StoredFinding]:
    """Those that the reader may see, as they are stored."""
    rows = find_findings(books.store, since, until, **equal)
    return rows if books.only is None else list(_shown(books, books.only, rows))


def described(books: ClusterBooks, rows: list[StoredFinding], quota: str | None = None) -> Iterator[Finding]:
    parent_of = cache(partial(read_parent, books.store))
    parents = ((row, None if row.shared else parent_of(row.namespace, row.quota)) for row in rows)
    return (_finding(books, row, parent) for row, parent in parents if quota in (None, row.quota, parent or row.quota))


def findings_around(books: ClusterBooks, namespace: str, **filters: Any) -> list[Finding]:
    """A namespace's own, and those on the totals of the shared quotas that it was then a member of."""
    totals, was_a_member = read_findings(books, CLUSTER_WIDE, **filters), _membership_test(books, [namespace])
    mine = (one for one in totals if was_a_member(one.quota, one.since, one.until or FOREVER))
    return sorted([*read_findings(books, namespace, **filters), *mine], key=lambda finding: finding.since)


def _shown(books: ClusterBooks, only: frozenset[str], rows: list[StoredFinding]) -> Iterator[StoredFinding]:
    """Of a finding on a shared quota's total, a member is told only its own part."""
    was_a_member = _membership_test(books, only)
    for row in rows:
        if row.namespace in only:
            yield row
        elif row.namespace == CLUSTER_WIDE and was_a_member(row.quota, row.since, row.until):
            cited = books.store.entries_at(msgspec.json.decode(row.evidence)).values()
            evidence = [entry.position for entry in cited if entry.namespace in (CLUSTER_WIDE, *only)]
            own = {f"{NAMESPACES}/{name}" for name in only}
            subjects = dict.fromkeys(key if key in own else ANOTHER for key in msgspec.json.decode(row.subjects))
            row = row._replace(evidence=to_text(evidence), subjects=to_text([*subjects]))
            if row.kind == causes.OVER_ADMISSION and ANOTHER in subjects:
                amounts = {
                    name: {key: one[key] for key in _OF_A_TOTAL if key in one}
                    for name, one in read_part(row.amounts).items()
                }
                row = row._replace(requests=len(evidence), amounts=to_text(amounts))
            yield row


def _membership_test(books: ClusterBooks, names: Collection[str]) -> Callable[[str | None, int, int], bool]:
    """Whether any of these namespaces was under the shared quota of some name in a period."""
    periods = cache(partial(read_memberships, books.store, names, ()))
    return lambda quota, since, until: any(
        key.partition("/")[2] == quota and one.since <= until and since < one.until
        for (key, _), own in periods().items()
        for one in own
    )


def _finding(books: ClusterBooks, row: StoredFinding, parent: str | None) -> Finding:
    amounts, evidence, subjects, reasons = map(
        msgspec.json.decode, (row.amounts, row.evidence, row.subjects, row.reasons)
    )
    cause, confirmed = describe_cause(row.kind, row.cause, amounts, shared=bool(row.shared)), bool(row.confirmed)
    return Finding(
        row.id,
        books.cluster.name,
        row.namespace or None,
        row.quota or None,
        row.kind,
        row.cause,
        row.since,
        None if row.until == FOREVER else row.until,
        row.requests,
        amounts,
        evidence,
        subjects,
        f"{_what_happened(row, amounts, subjects, reasons)}: {cause.what if confirmed else UNCONFIRMED}.",
        cause.upstream,
        _advice(cause, row) if confirmed else _how_to_find_out(books, row),
        confirmed,
        bool(row.shared),
        parent,
    )


def describe_cause(kind: str, name: str, amounts: dict[str, dict[str, str]], *, shared: bool) -> causes.Cause:
    if shared and name in causes.OF_SHARED_QUOTAS and (name, kind) != (causes.UNKNOWN, causes.OVER_ADMISSION):
        return causes.OF_SHARED_QUOTAS[name]
    if kind == causes.LIMIT_RANGE_BREACH:
        return causes.BREACH
    if name == causes.FREE_REQUEST and all(figures["requested"] == "0" for figures in amounts.values()):
        return causes.ZERO_REQUEST
    if name == causes.UNKNOWN and kind == causes.OVER_ADMISSION:
        return (causes.OF_SHARED_QUOTAS if shared else causes.CAUSES)[name]._replace(what="no entry shows why")
    return causes.CAUSES[name]


def _advice(cause: causes.Cause, row: StoredFinding) -> str:
    steps = [cause.advice]
    if row.kind == causes.OVER_ADMISSION:
        steps.insert(0, "What was admitted stays until it is deleted.")
    elif cause.recount_helps:
        recount = f"`{SHARED_KINDS[row.shared].recount}`" if row.shared else causes.RECOUNT
        steps.append(f"While the count is wrong, force a recount with {recount}")
    advice = Template(" ".join(filter(None, steps)))
    return advice.substitute(namespace=shlex.quote(row.namespace), quota=shlex.quote(row.quota), resource=row.shared)


def _how_to_find_out(books: ClusterBooks, row: StoredFinding) -> str:
    if row.shared and row.until == FOREVER:
        return f"Settle it with a listing: `{remedy_for(books.cluster, map(counted_resource, read_part(row.amounts)))}`"
    figures = read_usage(books, row.namespace) if row.until == FOREVER else []
    if remedy := next((figure.remedy for figure in figures if figure.quota == row.quota and figure.remedy), None):
        return f"Settle it with a listing: `{remedy}`"
    return "No listing can settle this now. Run `ledger watch` beside the log, as a witness to the next difference."


def _what_happened(
    row: StoredFinding, amounts: dict[str, dict[str, str]], subjects: list[str], reasons: list[str]
) -> str:
    kind, quota = row.kind, row.quota
    counted = what_is_counted(quota, row.namespace if row.shared else None, shared=bool(row.shared))
    who = ", ".join(subjects[:3]) + (" and others" if len(subjects) > 3 else "")
    times = f" {row.requests} times" if row.requests > 1 else ""
    if kind == causes.LIMIT_RANGE_BREACH:
        return f"Kubernetes let {subjects[0]} be resized outside {subjects[1]} ({'; '.join(reasons)})"
    if kind == causes.WRONGFUL_DENIAL:
        return f"Quota {quota} refused {who}{times}, though {why_it_fitted(row.cause)}"
    if kind == causes.OVER_ADMISSION:
        if row.shared:
            who = "requests in " + listed([f"namespace {key.partition('/')[2]}" for key in subjects])
        return f"Quota {quota} admitted {who}, though there was no room"
    if not row.confirmed:
        return f"Kubernetes counted {counted} otherwise than the ledger ({', '.join(differences(amounts, False))})"
    return f"Kubernetes counted {counted} wrongly ({', '.join(differences(amounts, True))})"


def what_is_counted(quota: str | None, namespace: str | None, *, shared: bool) -> str:
    if not shared:
        return f"quota {quota}"
    return f"namespace {namespace}'s share of quota {quota}" if namespace else f"the total of quota {quota}"


def why_it_fitted(cause: str) -> str:
    return "it needed no room" if cause == causes.FREE_REQUEST else "there was room"


def differences(amounts: dict[str, dict[str, str]], confirmed: bool) -> list[str]:
    """A miscount's amounts in words, which blame Kubernetes only if it is confirmed."""
    less, more = ("too low", "too high") if confirmed else ("lower", "higher")
    return [
        f"{name} {less if by.startswith('-') else more} by {by.removeprefix('-')}"
        for name, by in ((name, figures["difference"]) for name, figures in amounts.items())
    ]
