"""Files, folders and standard input recorded in a ledger: one batch for each file, and each cluster in it."""

import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from ledger.archive.location import full_name, is_archive, naming_the_extra
from ledger.errors import DatabaseError, LedgerError
from ledger.journal.batches import Source
from ledger.journal.clusters import cluster_for_writing
from ledger.journal.database import Database
from ledger.journal.long_work import update_statistics
from ledger.proof.restoring import BrokenExport, Restored, restore
from ledger.quota.rules import Rules
from ledger.recording.batch import Batch
from ledger.recording.beside import clear_up
from ledger.recording.rebuilding import Progress
from ledger.recording.recorder import Recorder
from ledger.sources import worker
from ledger.sources.chunks import ExportBlock, Message, ParsedChunk, ReadSummary
from ledger.sources.inputs import STDIN, files_in, open_input
from ledger.sources.reading import InputOptions, first_time
from ledger.sources.snapshots import parse_kind
from ledger.times import FOREVER, Moment
from ledger.wording import counted

Paths = str | Path | Iterable[str | Path]
ReadingProgress = Callable[[str, int, int], None]
"""Called after each chunk with the input's name, its observations so far, and the time reached."""


@dataclass(frozen=True)
class ImportedBatch:
    """`number` is what `retract` takes. It is None when the ledger already held all of this."""

    cluster: str
    number: int | None
    source: Source
    added: int
    repeated: int
    since: Moment
    until: Moment


@dataclass
class ImportSummary:
    """What became of one input. It was read in full if `problem_count` is 0; `problems` are the first few."""

    name: str
    batches: list[ImportedBatch] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    problem_count: int = 0
    restored: list[Restored] = field(default_factory=list)


def import_inputs(
    database: Database | str | Path,
    paths: Paths,
    *,
    cluster: str | None = None,
    at: int | None = None,
    join: int | None = None,
    rules: Rules | None = None,
    settle: int | None = None,
    kinds: Iterable[str] = (),
    all_namespaces: bool = False,
    keep_heartbeats: bool = False,
    progress: ReadingProgress | None = None,
    recounting: Progress | None = None,
    finished: Callable[[ImportSummary], None] | None = None,
) -> list[ImportSummary]:
    """Record audit logs and snapshots, and restore exports and archives.

    A bad input is reported in its summary, and the others are still recorded. A fault of the database, or an unclear
    cluster, raises LedgerError. A database given by its location is created only once there is something to record.
    """
    options = InputOptions("", at, tuple(map(parse_kind, kinds)), all_namespaces, keep_heartbeats)
    inputs, summaries = list(_inputs(paths)), {}
    with ExitStack() as stack:
        importer = _Importer(database, stack, cluster, join, rules, settle, progress, recounting)
        for index in _oldest_first(inputs):
            summaries[index] = importer.import_file(inputs[index], options)
            if finished:
                finished(summaries[index])
        for name, recorder in importer.recorders.items():
            clear_up(recorder.database, name)
        if isinstance(importer.database, Database):
            added = [batch.added for summary in summaries.values() for batch in summary.batches]
            added += [restored.added for summary in summaries.values() for restored in summary.restored]
            update_statistics(importer.database, sum(added))
    return [summaries[index] for index in range(len(inputs))]


class _Input(NamedTuple):
    """`start` is the time of a log's first event, and FOREVER for anything else."""

    start: int
    path: str
    is_named: bool


def _inputs(paths: Paths) -> Iterator[_Input]:
    """Snapshots in a folder come after its logs."""
    for path in map(str, [paths] if isinstance(paths, str | Path) else paths):
        files = files_in(path) if path != STDIN and os.path.isdir(path) and not is_archive(path) else []
        yield from sorted(_Input(_start_of(file), file, False) for file in files)
        if not files:
            yield _Input(_start_of(path) if path != STDIN and os.path.isfile(path) else FOREVER, path, True)


def _oldest_first(inputs: list[_Input]) -> list[int]:
    """The logs change places, since a late one has all that follows it counted again. For two, that costs little."""
    logs = [index for index, one in enumerate(inputs) if one.start < FOREVER]
    moved = dict(zip(logs, sorted(logs, key=lambda index: inputs[index].start), strict=True)) if len(logs) > 2 else {}
    return [moved.get(index, index) for index in range(len(inputs))]


def _start_of(path: str) -> int:
    with suppress(LedgerError, OSError), open_input(path) as stream:
        if (start := first_time(stream)) is not None:
            return start
    return FOREVER


@dataclass
class _OpenBatch:
    batch: Batch
    last: ParsedChunk
    period: list[int] = field(default_factory=list)

    def record(self, chunk: ParsedChunk) -> None:
        self.batch.record(
            chunk.observations, spans=chunk.spans, damage=chunk.damage, more=chunk.more, digests=chunk.digests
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
    recorders: dict[str, Recorder] = field(default_factory=dict)

    def import_file(self, given: _Input, options: InputOptions) -> ImportSummary:
        path, is_named = given.path, given.is_named
        # A file's name need not be UTF-8, but the batch's origin must be.
        name = "standard input" if path == STDIN else os.fsencode(path).decode(errors="replace")
        if is_archive(path):
            return self._restore_archive(path)
        try:
            if path != STDIN and os.path.isdir(path):
                raise LedgerError(f"the folder {name} holds no files")
            opened = open_input(path)
        except LedgerError as error:
            return ImportSummary(name, problems=[str(error)], problem_count=1)
        with (
            opened as stream,
            closing(worker.read(stream, msgspec.structs.replace(options, name=name), self._get_ready)) as messages,
        ):
            first = next(messages)
            if isinstance(first, ExportBlock):
                return self._restore(name, chain([first], messages))
            batches, report = self._record(name, chain([first], messages))
        if is_named and not batches and not report.problem_count:
            report.complain(f"{name} holds no audit events and no objects")
        return ImportSummary(name, batches, report.skipped, report.notes, report.problems, report.problem_count)

    def _restore(self, name: str, messages: Iterator[Message]) -> ImportSummary:
        def blocks() -> Iterator[bytes]:
            for message in messages:
                if isinstance(message, ExportBlock):
                    yield message.data
                elif isinstance(message, ReadSummary) and message.problems:
                    raise BrokenExport(message.problems[0])

        progress = self.progress and partial(self.progress, name)
        try:
            restored = restore(self._open(), name, blocks(), self.cluster, self.rules, self.settle, progress)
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

    def _record(self, name: str, messages: Iterator[Message]) -> tuple[list[ImportedBatch], ReadSummary]:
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
                    break
                if chunk.cluster not in clusters:
                    _commit(batches.values())
                    clusters[chunk.cluster] = cluster_for_writing(self._open(), self.cluster, chunk.cluster)
                cluster = clusters[chunk.cluster]
                # A recorder that is holding its commit holds the lock too.
                _commit(batch for other, batch in batches.items() if other != cluster)
                if cluster not in batches:
                    opening = self._recorder(cluster).batch(chunk.source, name, join=self.join)
                    batches[cluster] = _OpenBatch(open_batches.enter_context(opening), chunk)
                batches[cluster].record(chunk)
                count += len(chunk.observations)
                if self.progress and chunk.spans:
                    self.progress(name, count, chunk.spans[-1].until)
                del chunk
        for batch in (one.batch for one in batches.values() if one.batch.too_early):
            report.complain(
                f"{name}: {counted(batch.too_early, 'entry was', 'entries were')} left out, as {batch.why_too_early}"
            )
        return [
            ImportedBatch(
                cluster, one.batch.number, one.last.source, one.batch.added, one.batch.repeated, *one.period or (0, 0)
            )
            for cluster, one in batches.items()
        ], report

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


def _commit(batches: Iterable[_OpenBatch]) -> None:
    for batch in batches:
        batch.commit()
