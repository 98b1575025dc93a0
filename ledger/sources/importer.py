"""Files, folders, buckets and standard input recorded in a ledger: one batch for each input and cluster."""

import importlib
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from ledger.archive.location import full_name, is_archive, is_bucket, naming_the_extra
from ledger.errors import DatabaseError, LedgerError
from ledger.journal.clusters import cluster_for_writing
from ledger.journal.database import Database
from ledger.journal.long_work import update_statistics
from ledger.proof.restoring import BrokenExport, restore
from ledger.quota.rules import Rules
from ledger.recording.batch import Batch
from ledger.recording.beside import clear_up
from ledger.recording.rebuilding import Progress
from ledger.recording.recorder import Recorder
from ledger.sources import worker
from ledger.sources.blocks import CutShort
from ledger.sources.bucket.feed import Feed
from ledger.sources.bucket.settling import DEFAULT_DELAYS
from ledger.sources.chunks import Message, ParsedChunk, RawBlock, ReadSummary
from ledger.sources.dumps import gather
from ledger.sources.inputs import STDIN, Input, files_in, local_input, name_of, why_unreadable
from ledger.sources.reading import InputOptions
from ledger.sources.snapshots import parse_kind
from ledger.sources.summaries import ImportedBatch, ImportSummary
from ledger.sources.survey import probe, survey
from ledger.sources.unpacking import DEEPEST, unpack
from ledger.times import FOREVER, now
from ledger.wording import counted

Paths = str | Path | Iterable[str | Path]
ReadingProgress = Callable[[str, int, int], None]
"""Called after each chunk with the input's name, its observations so far, and the time reached."""


def import_inputs(
    database: Database | str | Path,
    paths: Paths,
    *,
    cluster: str | None = None,
    at: int | None = None,
    join: int | None = None,
    delay: int | None = None,
    rules: Rules | None = None,
    settle: int | None = None,
    kinds: Iterable[str] = (),
    all_namespaces: bool = False,
    keep_heartbeats: bool = False,
    prefer_snapshots: bool = False,
    progress: ReadingProgress | None = None,
    recounting: Progress | None = None,
    finished: Callable[[ImportSummary], None] | None = None,
) -> list[ImportSummary]:
    """Record audit logs and snapshots, and restore exports and archives.

    A bad input is reported in its summary, and the others are still recorded. A fault of the database, or an unclear
    cluster, raises LedgerError. A database given by its location is created only once there is something to record.
    With `prefer_snapshots`, the logs in a dump are passed over.
    """
    options = InputOptions("", at, tuple(map(parse_kind, kinds)), all_namespaces, keep_heartbeats)
    with ExitStack() as stack:
        importer = _Importer(
            database,
            stack,
            cluster,
            join,
            rules,
            settle,
            progress,
            recounting,
            finished,
            options,
            prefer_snapshots,
            delay,
        )
        named = map(str, [paths] if isinstance(paths, str | Path) else paths)
        summaries = _run([step for path in named for step in importer.plan(path)])
        for name, recorder in importer.recorders.items():
            clear_up(recorder.database, name)
        if isinstance(importer.database, Database):
            added = [batch.added for summary in summaries for batch in summary.batches]
            added += [restored.added for summary in summaries for restored in summary.restored]
            update_statistics(importer.database, sum(added))
    return summaries


class _Step(NamedTuple):
    """`start` is the time of a log's first event, and FOREVER for anything else."""

    run: Callable[[], list[ImportSummary]]
    start: int = FOREVER


def _run(steps: list[_Step]) -> list[ImportSummary]:
    """The logs change places, since a late one has all that follows it counted again. For two, that costs little."""
    logs = [index for index, step in enumerate(steps) if step.start < FOREVER]
    moved = dict(zip(logs, sorted(logs, key=lambda index: steps[index].start), strict=True)) if len(logs) > 2 else {}
    done = {index: steps[index].run() for index in (moved.get(place, place) for place in range(len(steps)))}
    return [summary for index in range(len(steps)) for summary in done[index]]


@dataclass
class _Folder:
    """A folder, tar or zip file that the user named, with all the tar and zip files inside it."""

    name: str
    passed_over: list[str] = field(default_factory=list)
    has_empty_files_only: bool = True
    gave_anything: bool = False


class _Within(NamedTuple):
    """Where a file was found. `depth` counts the tar and zip files around it, and `is_damaged` is said of those."""

    folder: _Folder | None = None
    depth: int = 0
    is_damaged: bool = False


@dataclass
class _OpenBatch:
    batch: Batch
    last: ParsedChunk
    withhold: Callable[[ParsedChunk], ParsedChunk] = lambda chunk: chunk
    period: list[int] = field(default_factory=list)

    def record(self, chunk: ParsedChunk) -> None:
        given = self.withhold(chunk)
        self.batch.record(
            given.observations, spans=given.spans, damage=given.damage, more=given.more, digests=given.digests
        )
        self.last = msgspec.structs.replace(chunk, observations=[], damage=[], digests=[])
        ends = [*self.period, *(end for span in chunk.spans for end in (span.since, span.until))]
        self.period = [min(ends), max(ends)] if ends else []

    def commit(self) -> None:
        if self.last.more:
            self.record(msgspec.structs.replace(self.last, more=False))


@dataclass
class _Importer:
    database: Database | str | Path
    stack: ExitStack
    cluster: str | None
    join: int | None
    rules: Rules | None
    settle: int | None
    progress: ReadingProgress | None
    recounting: Progress | None
    finished: Callable[[ImportSummary], None] | None
    options: InputOptions
    prefer_snapshots: bool
    delay: int | None
    recorders: dict[str, Recorder] = field(default_factory=dict)
    feed: Feed | None = None

    def plan(self, path: str) -> list[_Step]:
        if is_bucket(path):
            return [_Step(partial(self._import_bucket, full_name(path)))]
        if path != STDIN and is_archive(path):
            return [_Step(lambda: self._done(self._restore_archive(path)))]
        if path != STDIN and os.path.isdir(path):
            return self.plan_folder(name_of(str(Path(path))), files_in(path))
        file = local_input(path)
        return [_Step(partial(self._import_file, file, _Within()), FOREVER if file.is_pipe else probe(file).start)]

    def plan_folder(self, name: str, files: list[Input], within: _Within | None = None) -> list[_Step]:
        """Logs by the time of their first event, then snapshots. `files` are in the order of their names."""
        within = within or _Within()
        folder = within.folder or _Folder(name)
        inside = within._replace(folder=folder)
        surveys = [(file, survey(file)) for file in files]
        objects = [file for file, found in surveys if found.form == "objects"]
        # Beside a log, an unread file is likely one too, and a file of objects was taken at a time of its own.
        with_logs = {posixpath.dirname(file.name) for file, found in surveys if found.form == "log"}
        steps = []
        for file, found in sorted(surveys, key=lambda pair: pair[1].start):
            folder.has_empty_files_only &= found.form == "empty"
            is_log = found.form == "log" or (found.form == "unread" and posixpath.dirname(file.name) in with_logs)
            if found.form == "packed" or (is_log and not (objects and self.prefer_snapshots)):
                steps.append(_Step(partial(self._import_file, file, inside), found.start))
            elif found.form != "objects":
                folder.passed_over.append(file.name)
        steps.append(_Step(partial(self._import_dumps, name, objects, inside, with_logs)))
        return steps if within.folder else [*steps, _Step(partial(self._sum_up, folder))]

    def _done(self, summary: ImportSummary, folder: _Folder | None = None) -> list[ImportSummary]:
        if folder:
            folder.gave_anything = True
        if self.finished:
            self.finished(summary)
        return [summary]

    def _fail(self, name: str, problem: str, folder: _Folder | None = None) -> list[ImportSummary]:
        return self._done(ImportSummary(name, problems=[problem], problem_count=1), folder)

    def _sum_up(self, folder: _Folder) -> list[ImportSummary]:
        name, passed_over = folder.name, sorted(folder.passed_over)
        if not (folder.gave_anything or passed_over):
            return self._fail(name, f"{name} holds no files")
        if not (folder.gave_anything or folder.has_empty_files_only):
            return self._fail(name, f"{name} holds no audit log or snapshot: to see why, import one file by name")
        return self._done(ImportSummary(name, passed_over=passed_over)) if passed_over else []

    def _import_file(self, file: Input, within: _Within) -> list[ImportSummary]:
        name = file.name
        with ExitStack() as stack:
            try:
                stream = stack.enter_context(file.open())
            except (LedgerError, OSError) as error:
                return self._fail(name, why_unreadable(name, error), within.folder)
            options = msgspec.structs.replace(self.options, name=name)
            rest = stack.enter_context(closing(worker.read(stream, options, self._get_ready)))
            messages = chain([first := next(rest)], rest)
            if not isinstance(first, RawBlock):
                summary = self._record(name, messages, within)
            elif first.form == "packed":
                return self._import_packed(name, messages, within)
            else:
                summary = self._restore(name, messages)
        if not (within.folder or summary.batches or summary.restored or summary.problem_count):
            summary.problems, summary.problem_count = [f"{name} holds no audit events and no objects"], 1
        return self._done(summary, within.folder)

    def _import_packed(self, name: str, messages: Iterator[Message], within: _Within) -> list[ImportSummary]:
        if within.depth == DEEPEST:
            return self._fail(name, f"{name} lies inside {DEEPEST} tar or zip files: unpack those", within.folder)
        with unpack(name, _raw_blocks(messages, CutShort)) as (files, fault):
            failed = self._fail(name, f"{name}: {fault}, so the rest was not read", within.folder) if fault else []
            if fault and not files:
                return failed
            inside = _Within(within.folder, within.depth + 1, within.is_damaged or bool(fault))
            return failed + _run(self.plan_folder(name, files, inside))

    def _import_dumps(
        self, name: str, files: list[Input], within: _Within, apart: Collection[str] = ()
    ) -> list[ImportSummary]:
        assert within.folder
        options, summaries = self.options, []
        if within.is_damaged:  # What the user says of it would hold for the lost files too.
            options = msgspec.structs.replace(options, kinds=(), all_namespaces=False)
        for dump in gather(name, files, within.folder.passed_over, apart):
            summary = self._record(dump.name, dump.messages(options), within)
            if summary.batches or summary.problem_count:
                summaries += self._done(summary, within.folder)
            else:
                within.folder.passed_over.append(dump.name)
        return summaries

    def _import_bucket(self, url: str) -> list[ImportSummary]:
        listed_at = now()
        try:
            with naming_the_extra(url, "a bucket"):
                from ledger.sources.bucket.objects import Bucket
                from ledger.sources.bucket.run import Run

                objects = (bucket := Bucket(url)).listing()
        except LedgerError as error:
            return self._fail(url, str(error))
        if objects is None:
            return self._done(self._restore_archive(url))
        if not objects:
            return self._fail(url, f"{url} holds no objects")
        # With other flags, the same objects would be recorded otherwise.
        key = msgspec.json.encode([url, self.cluster, self.join, self.options.keep_heartbeats]).decode()
        delay = DEFAULT_DELAYS[url.partition(":")[0]] if self.delay is None else self.delay
        feed = Feed(self._open(), self._recorder, url, key, listed_at, delay, self.join)
        inner, within = replace(self, finished=None, feed=feed), _Within(_Folder(url))
        run = Run(
            bucket, feed, partial(inner._import_file, within=within), partial(inner._import_dumps, url, within=within)
        )
        return [done for summary in run.over(objects) for done in self._done(summary)]

    def _restore(self, name: str, messages: Iterator[Message]) -> ImportSummary:
        progress = self.progress and partial(self.progress, name)
        try:
            blocks = _raw_blocks(messages, BrokenExport)
            restored = restore(self._open(), name, blocks, self.cluster, self.rules, self.settle, progress)
        except BrokenExport as error:
            return ImportSummary(name, problems=[str(error)], problem_count=1)
        return ImportSummary(name, restored=restored)

    def _restore_archive(self, location: str) -> ImportSummary:
        """Each cluster stands alone, so that a damaged one keeps no other from being restored."""
        with naming_the_extra(location):
            from ledger.archive.restoring import manifests_in, restore_cluster

            summary, found = ImportSummary(full_name(location)), manifests_in(location, self.cluster)
        progress = partial(self.progress or (lambda *_: None), summary.name)
        for shelf, manifest in found:
            try:
                summary.restored.append(
                    restore_cluster(self._open(), shelf, manifest, self.rules, self.settle, progress)
                )
            except DatabaseError:
                raise
            except LedgerError as error:
                summary.problems.append(f"{error}; cluster {shelf.cluster} was not restored")
        summary.problem_count = len(summary.problems)
        return summary

    def _record(self, name: str, messages: Iterator[Message], within: _Within) -> ImportSummary:
        # A file that was lost with the end of a tar could have lain between any two of the others.
        join = 0 if within.is_damaged else self.join
        clusters: dict[str | None, str] = {}
        batches: dict[str, _OpenBatch] = {}
        report, count = ReadSummary(), 0
        with ExitStack() as open_batches:
            for chunk in messages:
                if isinstance(chunk, ReadSummary):
                    report = chunk
                    break
                assert isinstance(chunk, ParsedChunk)
                if self.cluster is not None and len(chunk.clusters) > 1:
                    several = ", ".join(chunk.clusters)
                    report.complain(f"{name} holds several clusters ({several}): import it without --cluster")
                    if self.feed:
                        self.feed.refuse()
                    break
                if chunk.cluster not in clusters:
                    _commit(batches.values())
                    clusters[chunk.cluster] = cluster_for_writing(self._open(), self.cluster, chunk.cluster)
                cluster = clusters[chunk.cluster]
                # A recorder that is holding its commit holds the lock too.
                _commit(batch for other, batch in batches.items() if other != cluster)
                if cluster not in batches:
                    batches[cluster] = self._open_batch(cluster, name, chunk, join)
                    open_batches.enter_context(batches[cluster].batch)
                batches[cluster].record(chunk)
                count += len(chunk.observations)
                if self.progress and chunk.spans:
                    self.progress(name, count, chunk.spans[-1].until)
                del chunk
        if self.feed:
            self.feed.end(report.is_cut)
        for batch in (one.batch for one in batches.values() if one.batch.too_early):
            report.complain(
                f"{name}: {counted(batch.too_early, 'entry was', 'entries were')} left out, as {batch.why_too_early}"
            )
        imported = [
            ImportedBatch(
                cluster, one.batch.number, one.last.source, one.batch.added, one.batch.repeated, *one.period or (0, 0)
            )
            for cluster, one in batches.items()
        ]
        return ImportSummary(name, imported, report.skipped, report.notes, report.problems, report.problem_count)

    def _open_batch(self, cluster: str, name: str, first: ParsedChunk, join: int | None) -> _OpenBatch:
        if self.feed and first.source == "log":
            return _OpenBatch(self.feed.begin(cluster), first, partial(self.feed.withhold, cluster))
        return _OpenBatch(self._recorder(cluster).batch(first.source, name, join=join), first)

    def _get_ready(self) -> None:
        """A new file will need Alembic, which takes as long to load as the first chunk takes to parse."""
        if not isinstance(self.database, Database) and not os.path.exists(self.database):
            importlib.import_module("alembic.command")

    def _open(self) -> Database:
        if not isinstance(self.database, Database):
            self.database = self.stack.enter_context(Database(self.database, create=True))
        return self.database

    def _recorder(self, cluster: str) -> Recorder:
        if cluster not in self.recorders:
            self.recorders[cluster] = Recorder(self._open(), cluster, self.rules, self.settle, self.recounting)
        return self.recorders[cluster]


def _raw_blocks(messages: Iterator[Message], cut: type[LedgerError]) -> Iterator[bytes]:
    for message in messages:
        if isinstance(message, RawBlock):
            yield message.data
        elif isinstance(message, ReadSummary) and message.problems:
            raise cut(message.problems[0])


def _commit(batches: Iterable[_OpenBatch]) -> None:
    for batch in batches:
        batch.commit()
