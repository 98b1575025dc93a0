"""One look: the flags that let a reader answer from a cluster or a snapshot, with no database."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import click

from ledger.cli.options import duration
from ledger.cli.output import note
from ledger.errors import LedgerError
from ledger.journal.database import Database

kubeconfig = click.option("--kubeconfig", metavar="FILE", help="The kubeconfig to use, instead of kubectl's default.")
context = click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")

_FLAGS = (
    click.option("--live", is_flag=True, help="List the cluster now, instead of reading a database."),
    click.option("--snapshot", metavar="FILE", help="Read the output of kubectl get -o json, instead of a database."),
    kubeconfig,
    context,
    duration("--settle", help="How long --live waits before it looks again at a difference.  [default: 10s]"),
)


@dataclass(frozen=True)
class Look:
    live: bool = False
    snapshot: str | None = None
    kubeconfig: str | None = None
    context: str | None = None
    settle: int | None = None

    def __post_init__(self) -> None:
        if self.live and self.snapshot is not None:
            raise LedgerError("give --live or --snapshot, not both")
        for flag in ("kubeconfig", "context", "settle"):
            if getattr(self, flag) is not None and not self.live:
                raise LedgerError(f"--{flag} has no effect without --live")

    @property
    def wanted(self) -> bool:
        """Whether the answer comes from one look, and so has no history."""
        return self.live or self.snapshot is not None

    def refuse_history(self, **flags: object) -> None:
        """Raise if one look is wanted together with one of these flags, which ask about the past."""
        for flag, value in flags.items():
            if value is not None and self.wanted:
                raise LedgerError(f"--{flag} needs a ledger's history: --live and --snapshot show only one moment")

    @property
    def flags(self) -> list[str]:
        """The words that ask for the same look again."""
        named = {"--snapshot": self.snapshot, "--kubeconfig": self.kubeconfig, "--context": self.context}
        return ["--live"] * self.live + [word for flag, value in named.items() if value for word in (flag, value)]

    @property
    def remedy(self) -> str | None:
        """How to complete one look, which has no database to import into."""
        if self.live:
            return "Use credentials that may list every kind that the quotas count."
        return "Use --live, or a snapshot of the quotas and every kind that they count." if self.wanted else None

    def default_namespace(self) -> str:
        """Where kubectl would put a manifest that names none."""
        if not self.live:
            return "default"
        from ledger.sources.live.api import Api

        return Api(self.kubeconfig, self.context).namespace

    @property
    def confirmed(self) -> bool:
        """Whether findings have lasted. A snapshot shows one moment, and the counts differ briefly all the time."""
        return self.snapshot is None


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags to a command, which receives them as one argument, `look`."""

    @functools.wraps(command)
    def with_look(*args: Any, **values: Any) -> Any:
        look = Look(**{name: values.pop(name) for name in Look.__dataclass_fields__})
        return command(*args, look=look, **values)

    for flag in reversed(_FLAGS):
        flag(with_look)
    return with_look


def open_for_reading(
    db: str, look: Look, cluster: str | None, namespace: str | None, confirm: bool = False
) -> AbstractContextManager[Database]:
    """The named database, or one in memory that holds one look.

    With `confirm`, a live look keeps a difference as a finding only if it outlasts the settling time.
    """
    if look.snapshot is not None:
        return _open_snapshot(look.snapshot, cluster)
    if not look.live:
        return Database(db)
    from ledger.sources.live.api import Api
    from ledger.sources.live.one_look import look_at_cluster

    api = Api(look.kubeconfig, look.context)
    return look_at_cluster(api, cluster or api.cluster, namespace, note, confirm=confirm, settle=look.settle)


@contextmanager
def _open_snapshot(path: str, cluster: str | None) -> Iterator[Database]:
    from ledger.sources.importer import import_inputs

    with Database.in_memory() as database:
        for summary in import_inputs(database, path, cluster=cluster, settle=0):
            if summary.problems:
                raise LedgerError(summary.problems[0])
            if any(batch.source != "snapshot" for batch in summary.batches):
                raise LedgerError(f"{summary.name} is an audit log, not a snapshot: record it with `ledger import`")
        yield database
