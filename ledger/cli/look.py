"""One look: the flags that let a reader answer from a cluster or a snapshot, with no database."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from ledger.cli.options import duration, open_ledger
from ledger.errors import LedgerError, NoLedger
from ledger.library import Ledger
from ledger.quota.rules import Rules
from ledger.terminal.output import note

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
    def has_database(self) -> bool:
        return not self.live and self.snapshot is None

    @property
    def flags(self) -> list[str]:
        """The words that ask for the same look again."""
        named = {"--snapshot": self.snapshot, "--kubeconfig": self.kubeconfig, "--context": self.context}
        return ["--live"] * self.live + [word for flag, value in named.items() if value for word in (flag, value)]

    def open(self, db: str, rules: Rules | None = None) -> Ledger:
        if self.snapshot is not None:
            return Ledger.snapshot(self.snapshot, rules=rules)
        if self.live:
            return Ledger.live(
                kubeconfig=self.kubeconfig, context=self.context, settle=self.settle, rules=rules, progress=note
            )
        return open_ledger(db, rules)


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags to a command, which receives them as one argument, `look`."""

    @functools.wraps(command)
    def with_look(*args: Any, **values: Any) -> Any:
        look = Look(**{name: values.pop(name) for name in Look.__dataclass_fields__})
        try:
            return command(*args, look=look, **values)
        except NoLedger as error:
            raise NoLedger(f"{error}. With --live, a kubeconfig is enough") from None

    for flag in reversed(_FLAGS):
        flag(with_look)
    return with_look
