"""The questions that only read: usage, findings, explanations, entries and SQL."""

from collections.abc import Generator
from dataclasses import replace
from itertools import islice, product
from typing import TYPE_CHECKING, Any

from ledger.books.blind_spots import blind_spots
from ledger.books.findings import Finding, findings_around, read_findings
from ledger.books.given_rows import rows_for_given
from ledger.books.log import LogEntry, read_log
from ledger.books.recent import cut_short
from ledger.books.usage import Figure, read_shared_usage, read_usage
from ledger.errors import NotOnRecord, excerpt
from ledger.journal.observations import OPERATIONS, OUTCOMES
from ledger.journal.prunings import how_to_ask
from ledger.journal.queries import run_query
from ledger.judge.causes import CAUSES, KINDS
from ledger.library.arguments import Files, Time, checked, given_quotas, moment, one_of, whole_number
from ledger.library.connected import Connected
from ledger.library.looks import LiveLook, SnapshotLook
from ledger.results import Result, Rows, Stream, keys_of
from ledger.times import FOREVER, format_time

if TYPE_CHECKING:
    from ledger.explain.answers import Explanation

_FINDING_COLUMNS = (
    "id", "cluster", "namespace", "quota", "kind", "cause", "since", "until", "count", "confirmed", "summary",
)  # fmt: skip
_EXPLANATION_COLUMNS = ("cluster", "namespace", "subject", "at", "answer", "advice", "complete", "confirmed")


class Asking(Connected):
    def horizons(self) -> dict[str, int | None]:
        """Each cluster, and the latest time that its entries vouch for."""
        with self._reading(result := Result(), None):
            return result.horizons

    @checked
    def usage(
        self,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        at: Time = None,
        quota: str | None = None,
        global_quotas: Files = (),
    ) -> Rows[Figure]:
        self._refuse_history(at=at)
        rows = Rows[Figure](keys_of(Figure))
        at, given = moment(at), given_quotas(global_quotas, rows.warn)
        with self._reading(rows, cluster, at=at, given=given, within=namespace) as clusters:
            for books, read in product(clusters, (read_usage, read_shared_usage)):
                rows += [
                    figure
                    for figure in read(books, namespace, at)
                    if quota in (None, figure.quota, figure.part_of or figure.quota)
                ]
        if self._look:
            rows[:] = [figure if figure.complete else replace(figure, remedy=self._look.remedy) for figure in rows]
        if not rows:
            what = (f"quota {quota}" if quota else "quota") + (f" in namespace {namespace}" if namespace else "")
            rows.notes.append(
                f"The ledger knows of no {what} {'now' if at is None else f'at {format_time(at)}'}. "
                "A log shows a quota only once it is written to; a snapshot shows all."
            )
        return rows

    @checked
    def findings(
        self,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        since: Time = None,
        until: Time = None,
        quota: str | None = None,
        kind: str | None = None,
        cause: str | None = None,
        only_open: bool = False,
    ) -> Rows[Finding]:
        self._refuse_history(since=since, until=until)
        filters: dict[str, Any] = {
            "namespace": namespace,
            "quota": quota,
            "since": moment(since),
            "until": moment(until),
        }
        filters |= {"kind": one_of(kind, KINDS, "a kind of finding"), "cause": one_of(cause, CAUSES, "a cause")}
        rows = Rows[Finding](_FINDING_COLUMNS)
        period = None if only_open else (filters["since"], filters["until"])
        with self._reading(rows, cluster, period=period, within=namespace, confirm=True) as clusters:
            for books in clusters:
                rows += (
                    read_findings(books, only_open=only_open, **filters)
                    if namespace is None
                    else findings_around(books, only_open=only_open, **filters)
                )
                rows.warn(*blind_spots(books, namespace))
        if isinstance(self._look, LiveLook):
            rows[:] = map(self._look.aim_finding, rows)
        if not rows:
            filtered = only_open or any(value is not None for value in filters.values())
            none = "No findings: no lasting difference between the two counts is on record."
            rows.notes.append("No finding matches." if filtered else none)
        elif isinstance(self._look, SnapshotLook):
            rows[:] = [replace(finding, confirmed=False) for finding in rows]
            rows.notes.append(
                "Unconfirmed: a snapshot shows one moment, and the counts differ briefly all the time. Use --live."
            )
        elif not all(finding.confirmed for finding in rows):
            rows.notes.append("Unconfirmed: the fault may be a write that the log lost, and not in Kubernetes.")
        return rows

    @checked
    def explain(
        self,
        subject: str | None = None,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        at: Time = None,
        global_quotas: Files = (),
        limit: int | None = None,
    ) -> "Rows[Explanation]":
        """One for each namespace that holds `subject`, which is `KIND/NAME` or a finding's id.

        With no subject it is the namespace itself, and with neither, each one that needs attention, most pressing
        first. `limit` is the most for each cluster.
        """
        from ledger.explain.questions import explanations

        self._refuse_history(at=at)
        rows: Rows[Explanation] = Rows(_EXPLANATION_COLUMNS)
        at, given, limit = moment(at), given_quotas(global_quotas, rows.warn), whole_number(limit, FOREVER, "the limit")
        is_overview, confirmed = subject is None and namespace is None, not isinstance(self._look, SnapshotLook)
        with self._reading(rows, cluster, at=at, given=given, within=namespace, confirm=True) as clusters:
            elsewhere = [
                how_to_ask(one.store.connection, one.cluster) for one in clusters if one.cluster.pruned_position
            ]
            for books in clusters:
                rows += islice(explanations(books, namespace, subject, at, confirmed), limit or None)
                rows.warn(*blind_spots(books) if is_overview else (), *cut_short(books, at))
        if isinstance(self._look, LiveLook):
            rows[:] = map(self._look.aim_explanation, rows)
        if not rows and not is_overview:
            raise NotOnRecord("; ".join([not_found(subject, namespace, at, self._look), *elsewhere]))
        if not rows:
            rows.notes.append(
                "No namespace needs attention: no recent refusal or finding is on record, "
                "and no quota is known to be full."
            )
        return rows

    @checked
    def log(
        self,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        resource: str | None = None,
        name: str | None = None,
        actor: str | None = None,
        operation: str | None = None,
        outcome: str | None = None,
        since: Time = None,
        until: Time = None,
        scope_changes: bool = False,
        limit: int | None = None,
    ) -> Stream[LogEntry]:
        """In position order. `limit` keeps each cluster's newest so many, and 0 keeps all."""
        filters: dict[str, Any] = {"namespace": namespace, "resource": resource, "name": name, "actor": actor}
        filters |= {"operation": one_of(operation, OPERATIONS, "an operation"), "since": moment(since)}
        filters |= {"outcome": one_of(outcome, OUTCOMES, "an outcome"), "until": moment(until)}
        self._refuse_look()
        newest = whole_number(limit, FOREVER, "the limit") or None

        def read(stream: Stream[LogEntry]) -> Generator[LogEntry, None, None]:
            with self._reading(stream, cluster, period=(filters["since"], filters["until"])) as clusters:
                for books in clusters:
                    yield from read_log(books, scope_changes=scope_changes, newest=newest, **filters)
            if not stream.count and self._only is not None:
                stream.notes.append("No entry matches.")
            elif not stream.count:
                total = sum(books.cluster.position - books.cluster.pruned_position for books in clusters)
                stream.notes.append(f"None of the ledger's {total:,} entries matches.")

        return Stream(read, keys_of(LogEntry))

    def sql(self, query: str, *, global_quotas: Files = ()) -> list[dict[str, Any]]:
        """One query, which can't write. The list is a plain one, which any serialiser takes."""
        return list(self.stream_sql(query, global_quotas=global_quotas))

    @checked
    def stream_sql(self, query: str, *, global_quotas: Files = ()) -> Stream[dict[str, Any]]:
        """The same as a result, which is read a row at a time."""

        def read(stream: Stream[dict[str, Any]]) -> Generator[dict[str, Any], None, None]:
            database, given = self._database(), given_quotas(global_quotas, stream.warn)
            with self._reading(stream, None, period=(None, None), given=given) as clusters:
                added = rows_for_given(clusters, query) if given else None
            with run_query(database, query, added) as (stream.columns, rows):
                yield from rows
            stream.notes += ["The query returned no rows."] * (not stream.count)

        return Stream(read)


def not_found(subject: str | None, namespace: str | None, at: int | None, look: LiveLook | SnapshotLook | None) -> str:
    if look:
        what = f"namespace {excerpt(namespace or '')}" if subject is None else excerpt(subject)
        where = f" in namespace {excerpt(namespace)}" if subject and namespace else ""
        return f"{look.name} shows no {what}{where}"
    when = "" if at is None else f" as of {format_time(at)}"
    if subject is None:
        return f"the ledger knows of no namespace {excerpt(namespace or '')}{when}; `ledger usage` lists the quotas"
    where = "" if namespace is None else f" in namespace {excerpt(namespace)}"
    lister = "ledger log" if "/" in subject else "ledger findings"
    return f"the ledger knows of no {excerpt(subject)}{where}{when}; `{lister}` lists what it has"
