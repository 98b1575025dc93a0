"""The commands' main jobs as methods."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from ledger.books.findings import Finding, read_findings
from ledger.books.log import LogEntry, read_log
from ledger.books.quotas import read_global_usage
from ledger.books.usage import Figure, read_usage
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.queries import run_query
from ledger.proof.verification import Verification, verify
from ledger.quota.rules import Rules
from ledger.recording.replay import Replay, replay
from ledger.recording.retraction import retract
from ledger.sources.importer import ImportSummary, import_inputs
from ledger.times import from_datetime, parse_time

Time = datetime | str | int | None


class Ledger:
    """A SQLite file or a PostgreSQL database. With no `cluster`, a method does what its command does with no flag.

    A time is given as an aware datetime, as text that the commands accept, or in microseconds since 1970, and is
    returned in microseconds. `rules` are needed only for a rule set of your own, or to start a cluster with others.
    """

    def __init__(self, db: str | Path = "ledger.db", *, create: bool = False, rules: Rules | None = None) -> None:
        self._database, self._rules = Database(db, create=create), rules

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def import_files(
        self, *paths: str | Path, cluster: str | None = None, at: Time = None, join: timedelta | None = None
    ) -> list[ImportSummary]:
        """A bad input doesn't raise: it is in its summary's `problems`, and the good records are kept."""
        within = None if join is None else join // timedelta(microseconds=1)
        return import_inputs(self._database, paths, cluster=cluster, at=_moment(at), join=within, rules=self._rules)

    def horizons(self) -> dict[str, int | None]:
        """Each cluster, and the latest time that its entries vouch for."""
        with self._database.reading() as connection:
            return {cluster.name: cluster.horizon for cluster in find_clusters(connection)}

    def usage(self, *, cluster: str | None = None, namespace: str | None = None, at: Time = None) -> list[Figure]:
        moment = _moment(at)
        with self._database.reading() as connection:
            return [
                figure
                for one in find_clusters(connection, cluster)
                for read in (read_usage, read_global_usage)
                for figure in read(connection, one, namespace, moment)
            ]

    def findings(
        self, *, cluster: str | None = None, namespace: str | None = None, since: Time = None, until: Time = None
    ) -> list[Finding]:
        with self._database.reading() as connection:
            return [
                finding
                for one in find_clusters(connection, cluster)
                for finding in read_findings(connection, one, namespace, since=_moment(since), until=_moment(until))
            ]

    def log(
        self,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        resource: str | None = None,
        name: str | None = None,
        actor: str | None = None,
        outcome: str | None = None,
        since: Time = None,
        until: Time = None,
        scope_changes: bool = False,
    ) -> Iterator[LogEntry]:
        with self._database.reading() as connection:
            for one in find_clusters(connection, cluster):
                yield from read_log(
                    connection,
                    one,
                    namespace=namespace,
                    resource=resource,
                    name=name,
                    actor=actor,
                    outcome=outcome,
                    since=_moment(since),
                    until=_moment(until),
                    scope_changes=scope_changes,
                )

    def sql(self, query: str) -> list[dict[str, Any]]:
        with run_query(self._database, query) as (_, rows):
            return list(rows)

    def replay(self, rules: Rules | None = None, *, cluster: str | None = None, dry_run: bool = False) -> list[Replay]:
        """Unless it is a dry run, this Ledger goes on with the new rules."""
        results = replay(self._database, cluster, rules or self._rules, dry_run=dry_run)
        self._rules = self._rules if dry_run else rules or self._rules
        return results

    def retract(self, batch: int, reason: str, *, cluster: str | None = None) -> None:
        retract(self._database, batch, reason, cluster, self._rules)

    def verify(self, *, cluster: str | None = None, projections: bool = False) -> Verification:
        return verify(self._database, cluster, projections=projections, rules=self._rules)


def _moment(time: Time) -> int | None:
    return from_datetime(time) if isinstance(time, datetime) else parse_time(time) if isinstance(time, str) else time
