"""One run over a bucket: the objects that are new or have changed, and one summary of them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import IO

from ledger.errors import LedgerError
from ledger.sources.bucket.feed import Feed
from ledger.sources.bucket.objects import Bucket, Object
from ledger.sources.chunks import MOST_PROBLEMS, ReadSummary
from ledger.sources.envelopes.gke import NO_DATA_ACCESS
from ledger.sources.inputs import Input
from ledger.sources.summaries import BucketRun, ImportedBatch, ImportSummary, Settled
from ledger.sources.survey import survey
from ledger.wording import counted

# So many objects, or bytes, lie under TMPDIR at once. Among them, logs are recorded by the time of their first event.
_MOST_OBJECTS, _MOST_BYTES = 100, 256 * 1024 * 1024
_DOWNLOADS = 8


class Run:
    """`import_file` records one log through the feed, and `import_dumps` records files of objects as a folder's."""

    def __init__(
        self,
        bucket: Bucket,
        feed: Feed,
        import_file: Callable[[Input], list[ImportSummary]],
        import_dumps: Callable[[list[Input]], list[ImportSummary]],
    ) -> None:
        self._bucket, self._feed, self._import_file, self._import_dumps = bucket, feed, import_file, import_dumps
        self._report, self._logs = ReadSummary(), dict[str, ImportedBatch]()
        self._others: list[ImportSummary] = []
        self._dumps: list[Object] = []
        self._passed_over: list[str] = []
        self._read = 0

    def over(self, objects: list[Object]) -> list[ImportSummary]:
        """The summaries of snapshots and exports, and last the bucket's own."""
        feed = self._feed
        new = [one for one in objects if feed.stamps.get(one.name) != one.stamp]
        feed.remember({}, feed.stamps.keys() - {one.name for one in objects})
        for window in _windows(new):
            if not self._read_window(window):
                break
        feed.settle(has_read_all=self._read + len(self._dumps) == len(new))
        self._read_dumps()
        return [*self._others, self._sum_up(len(new), len(objects))]

    def _read_window(self, window: list[Object]) -> bool:
        """False if none could be fetched, since the rest would most likely fail as slowly."""
        with ExitStack() as files, ThreadPoolExecutor(_DOWNLOADS) as pool:
            fetched = []
            for one, download in [(one, pool.submit(self._bucket.download, one)) for one in window]:
                try:
                    file = Input(one.name, partial(_rewound, files.enter_context(download.result())))
                except LedgerError as error:
                    self._report.complain(str(error))
                else:
                    fetched.append((survey(file), one, file))
            for found, one, file in sorted(fetched, key=lambda each: each[0].start):
                if found.form == "objects":
                    self._dumps.append(one)
                    continue
                if found.form in ("log", "packed", "unread"):
                    is_read = all([self._take(summary) for summary in self._import_file(file)])  # noqa: C419
                else:
                    is_read = True
                    self._passed_over.append(one.name)
                self._read += self._feed.close_object(one.name, one.stamp, is_read)
        return bool(fetched)

    def _take(self, summary: ImportSummary) -> bool:
        """Whether it was read well enough to know which time it holds."""
        if summary.restored or any(batch.source != "log" for batch in summary.batches):
            self._others.append(summary)
            return True
        self._passed_over += summary.passed_over
        self._report.absorb(ReadSummary(summary.skipped, summary.notes, summary.problems, summary.problem_count))
        del self._report.notes[MOST_PROBLEMS:]
        for batch in summary.batches:
            self._logs[batch.cluster] = _together(self._logs.get(batch.cluster), batch)
        return bool(summary.batches) or not summary.problem_count

    def _read_dumps(self) -> None:
        """A dump is all of its files, so one that could not be fetched must be tried again with the others."""
        dumps = sorted(self._dumps, key=lambda one: one.name)
        summaries = self._import_dumps([Input(one.name, partial(self._bucket.download, one)) for one in dumps])
        self._others += summaries
        if dumps and not any(summary.problem_count for summary in summaries):
            self._feed.remember({one.name: one.stamp for one in dumps})
            self._read += len(dumps)

    def _sum_up(self, new: int, listed: int) -> ImportSummary:
        feed, report = self._feed, self._report
        # Google puts what the nodes write into other objects than the rest.
        if all(any(not span.hidden and not span.blind for span in one.spans) for one in feed.clusters.values()):
            report.notes = [note for note in report.notes if note != NO_DATA_ACCESS.advice]
        if feed.too_late:
            report.notes.append(
                f"{counted(len(feed.too_late), 'object')}, such as {feed.too_late[0]}, brought writes for a time that"
                " was already vouched for. Its figures are now corrected. If this recurs, give a longer --delay."
            )
        if feed.mended:
            report.notes.append(
                f"{feed.mended[0]} is whole now, but the gap that its damage left is on record. To close that,"
                " `ledger retract` the bucket's batch, and run this again."
            )
        settled = [
            Settled(name, one.vouched_until, max((span.until for span in one.spans), default=None))
            for name, one in sorted(feed.clusters.items())
        ]
        return ImportSummary(
            self._bucket.url,
            list(self._logs.values()),
            report.skipped,
            report.notes,
            report.problems,
            report.problem_count,
            passed_over=sorted(self._passed_over),
            bucket=BucketRun(self._read, listed - new, new - self._read, settled),
        )


def _windows(objects: list[Object]) -> Iterator[list[Object]]:
    window, size = list[Object](), 0
    for one in objects:
        if window and (len(window) == _MOST_OBJECTS or size + one.size > _MOST_BYTES):
            yield window
            window, size = [], 0
        window.append(one)
        size += one.size
    if window:
        yield window


def _rewound(file: IO[bytes]) -> "nullcontext[IO[bytes]]":
    file.seek(0)
    return nullcontext(file)


def _together(earlier: ImportedBatch | None, batch: ImportedBatch) -> ImportedBatch:
    if earlier is None:
        return batch
    dated = [one for one in (earlier, batch) if one.until] or [batch]
    return replace(
        batch,
        added=earlier.added + batch.added,
        repeated=earlier.repeated + batch.repeated,
        since=min(one.since for one in dated),
        until=max(one.until for one in dated),
    )
