"""All that changes a ledger: importing, watching, replaying, retracting and upgrading."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from ledger.journal.clusters import cluster_for_writing
from ledger.journal.database import Database
from ledger.journal.schema import REVISION
from ledger.library.arguments import Duration, File, Time, checked, duration, files, moment
from ledger.library.connected import Connected
from ledger.library.looks import Tell, access_of, connect
from ledger.quota.rules import Rules
from ledger.results import Rows, keys_of
from ledger.times import format_time

if TYPE_CHECKING:
    from ledger.recording.recorder import Recorder
    from ledger.recording.replay import Replay
    from ledger.sources.live.api import Api
    from ledger.sources.live.watching import Listed
    from ledger.sources.summaries import ImportSummary


class Writing(Connected):
    @checked
    def import_files(
        self,
        *paths: File,
        cluster: str | None = None,
        at: Time = None,
        join: Duration = None,
        delay: Duration = None,
        settle: Duration = None,
        kinds: Sequence[str] = (),
        all_namespaces: bool = False,
        keep_heartbeats: bool = False,
        finished: Callable[["ImportSummary"], None] | None = None,
    ) -> "Rows[ImportSummary]":
        """A bad input doesn't raise: it is in its summary's `problems`, and the good records are kept.

        `at`, `kinds` and `all_namespaces` describe snapshots, and `delay` is how late a bucket's logs may arrive.
        `finished` is given each summary as soon as it is known.
        """
        from ledger.sources.importer import import_inputs
        from ledger.sources.summaries import ImportSummary

        rows = Rows[ImportSummary](keys_of(ImportSummary))
        rows += import_inputs(
            # Given a location, the importer makes a ledger only once there is something to record.
            self._location if self._create and not self._opened else self._database(),
            files(paths),
            cluster=cluster,
            at=moment(at),
            join=duration(join),
            delay=duration(delay),
            rules=self._rules,
            settle=duration(settle),
            kinds=kinds,
            all_namespaces=all_namespaces,
            keep_heartbeats=keep_heartbeats,
            progress=self._now_and_then(lambda name, count, at: f"{name}: {count:,} read, up to {format_time(at)}"),
            recounting=self._counting("Recounting after late entries"),
            finished=finished,
        )
        return rows

    @checked
    def watch(
        self,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        kubeconfig: File | None = None,
        context: str | None = None,
        as_user: str | None = None,
        as_groups: Sequence[str] = (),
        as_uid: str | None = None,
        request_timeout: Duration = None,
        all_namespaces: bool = False,
        started: Callable[[Callable[[], None]], None] = lambda _stop: None,
    ) -> None:
        """Record a live cluster. `started` is given the function that ends this, for any thread or signal handler."""
        from ledger.sources.live.watching import keep_watching

        api = connect(access_of(kubeconfig, context, as_user, as_groups, as_uid, request_timeout))
        keep_watching(api, namespace, all_namespaces, partial(self._recorder, cluster, api), started)

    @checked
    def watch_once(
        self,
        *,
        cluster: str | None = None,
        namespace: str | None = None,
        kubeconfig: File | None = None,
        context: str | None = None,
        as_user: str | None = None,
        as_groups: Sequence[str] = (),
        as_uid: str | None = None,
        request_timeout: Duration = None,
        all_namespaces: bool = False,
    ) -> "Rows[Listed]":
        """Record one listing of a live cluster."""
        from ledger.sources.live.watching import list_once

        api = connect(access_of(kubeconfig, context, as_user, as_groups, as_uid, request_timeout))
        return list_once(api, namespace, all_namespaces, partial(self._recorder, cluster, api))

    def _recorder(self, cluster: str | None, api: "Api") -> "Recorder":
        from ledger.recording.recorder import Recorder

        return Recorder(self._database(), cluster_for_writing(self._database(), cluster, api.cluster), self._rules)

    @checked
    def replay(
        self, rules: Rules | None = None, *, cluster: str | None = None, dry_run: bool = False, settle: Duration = None
    ) -> "Rows[Replay]":
        """Unless it is a dry run, this Ledger goes on with the new rules."""
        from ledger.recording.replay import Replay, replay

        self._refuse_look()
        rows, rules, progress = Rows[Replay](keys_of(Replay)), rules or self._rules, self._counting("Replaying")
        with ExitStack() as stack:
            database = self._opened or stack.enter_context(
                Database(self._location, create=self._create, to_replay=True, tell=self._tell)
            )
            rows += replay(database, cluster, rules, settle=duration(settle), dry_run=dry_run, progress=progress)
        self._rules = self._rules if dry_run else rules
        rows.notes += ["The ledger has no entries to replay."] * (not rows)
        return rows

    @checked
    def retract(
        self, batch: int, reason: str, *, cluster: str | None = None, finished: Callable[[str, str], None] | None = None
    ) -> None:
        """`finished` is given the batch's cluster and origin."""
        from ledger.recording.retraction import retract

        name, record = retract(self._database(), batch, reason, cluster, self._rules, self._counting("Rebuilding"))
        if finished:
            finished(name, record.origin)

    @classmethod
    @checked
    def upgrade(
        cls,
        db: File = "ledger.db",
        *,
        rules: Rules | None = None,
        progress: Tell | None = None,
        finished: Callable[["Replay"], None] = lambda _replay: None,
    ) -> "Rows[Replay]":
        """Bring a ledger to this version's schema, or make an empty one, and replay what it counts otherwise.

        `finished` is given each cluster's replay as soon as that is committed.
        """
        from ledger.recording.replay import Replay, replay_outdated

        rows, counting = Rows[Replay](keys_of(Replay)), cls(progress=progress, lazy=True)._counting("Replaying")
        with Database(os.fspath(db), create=True, upgrade=True, to_replay=True) as database:
            for result in replay_outdated(database, rules, counting):
                rows.append(result)
                finished(result)
        rows.notes.append(f"{database.name} is at schema {REVISION}.")
        return rows
