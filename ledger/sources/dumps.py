"""A folder's files of objects as one snapshot, or as several where they can't be of one moment."""

from collections.abc import Collection, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from posixpath import dirname
from typing import NamedTuple

from ledger.errors import LedgerError
from ledger.sources.chunks import Message, ReadSummary
from ledger.sources.inputs import Input, why_unreadable
from ledger.sources.reading import InputOptions, Reader
from ledger.sources.snapshots import Contents, SnapshotReader

# Below this, a folder's subfolders are not told apart, so that no path can exhaust the stack.
_DEEPEST = 100


@dataclass
class Dump:
    """One moment's files. `name` is the folder's, or the file's if there is only one."""

    name: str
    snapshot: SnapshotReader
    report: ReadSummary
    contents: Contents
    files: int = 1

    def messages(self, options: InputOptions) -> Iterator[Message]:
        # What the user says of it would hold for a file that could not be read, too.
        kinds, everywhere = options.kinds, options.all_namespaces
        if self.files > 1:
            self.report.notes.insert(0, f"Its {self.files:,} files of objects are taken as one moment.")
            self.snapshot.drop_loose_copies()
            kinds, everywhere = ((), False) if self.report.problem_count else (kinds, everywhere)
        try:
            yield from self.snapshot.finish(options.at, kinds, everywhere)
        except LedgerError as error:
            self.report.complain(f"{self.name}: {error}")
        yield self.report


class _Gathered(NamedTuple):
    """`is_split` says that it held more than one moment, and so was handed over in parts already."""

    dump: Dump | None
    is_split: bool = False


def gather(folder: str, files: list[Input], passed_over: list[str], apart: Collection[str] = ()) -> Iterator[Dump]:
    """`passed_over` gets the names of the files that turn out to hold no objects.

    Each file that lies directly in one of the folders `apart` is a snapshot of its own.
    """
    yield from filter(None, (_read(file, passed_over) for file in files if dirname(file.name) in apart))
    together = [file for file in files if dirname(file.name) not in apart]
    if dump := (yield from _gather(folder, together, passed_over)).dump:
        yield dump


def _gather(folder: str, files: Iterable[Input], passed_over: list[str]) -> Generator[Dump, None, _Gathered]:
    """Two lists that disagree show two moments, as in a folder of daily snapshots. Then each child stands alone."""
    held: list[Dump] = []
    contents: Contents = {}
    is_split = False
    prefix = folder.rstrip("/") + "/" if folder else ""
    for child, inside in groupby(files, lambda file: file.name.removeprefix(prefix).partition("/")[:2]):
        parts: Iterable[_Gathered]
        if child[1] and prefix.count("/") < _DEEPEST:
            parts = [(yield from _gather(prefix + "".join(child), inside, passed_over))]
        else:
            parts = (_Gathered(_read(file, passed_over)) for file in inside)
        for dump, was_split in parts:
            is_split |= was_split
            if dump and dump.files == 1 and dump.snapshot.stands_alone:
                yield dump
            elif dump:
                is_split |= any(contents.setdefault(key, digest) != digest for key, digest in dump.contents.items())
                held.append(dump)
            if is_split:
                yield from held
                held, contents = [], {}
    if len(held) > 1:
        first = held[0]
        for other in held[1:]:
            first.snapshot.absorb(other.snapshot)
            first.report.absorb(other.report)
        files_held = sum(dump.files for dump in held)
        return _Gathered(Dump(folder.rstrip("/") or ".", first.snapshot, first.report, contents, files_held))
    return _Gathered(held[0] if held else None, is_split)


def _read(file: Input, passed_over: list[str]) -> Dump | None:
    reader = Reader(InputOptions(file.name))
    try:
        with file.open() as stream:
            for _ in reader.read_through(stream):
                break
    except (LedgerError, OSError) as error:
        reader.report.complain(why_unreadable(file.name, error))
    else:
        if reader.records.is_log:
            reader.report.complain(f"{file.name} has objects and then audit events: import it by itself")
        elif not reader.snapshot.found_anything:
            passed_over.append(file.name)
            return None
    return Dump(file.name, reader.snapshot, reader.report, reader.snapshot.contents())
