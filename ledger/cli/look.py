"""One look: the flags that let a reader answer from a cluster or a snapshot, with no database."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from ledger.cli.completion import complete_context
from ledger.cli.options import duration, open_ledger, timeout, wants_all_namespaces
from ledger.errors import LedgerError, NoLedger
from ledger.library import Ledger
from ledger.library.looks import access_of
from ledger.quota.rules import Rules
from ledger.terminal.output import note

kubeconfig = click.option("--kubeconfig", metavar="FILE", help="The kubeconfig to use, instead of kubectl's default.")
context = click.option(
    "--context", metavar="NAME", shell_complete=complete_context, help="The kubeconfig's context to use."
)

_KUBECTLS_FLAGS = (
    kubeconfig,
    context,
    click.option("--as", "as_user", metavar="USERNAME", help="Act as this user or service account."),
    click.option("--as-group", "as_groups", metavar="GROUP", multiple=True, help="And this group. May be repeated."),
    click.option("--as-uid", metavar="UID", help="And this uid."),
    timeout("--request-timeout", help="How long to wait for each answer of the API server."),
)
_FLAGS = (
    click.option("--live", is_flag=True, help="List the cluster now, instead of reading a database."),
    click.option("--snapshot", metavar="FILE", help="Read the output of kubectl get -o json, instead of a database."),
    *_KUBECTLS_FLAGS,
    duration("--settle", help="How long --live waits before it looks again at a difference.  [default: 10s]"),
)
_ONLY_LIVE = {
    "kubeconfig": "--kubeconfig",
    "context": "--context",
    "as_user": "--as",
    "as_groups": "--as-group",
    "as_uid": "--as-uid",
    "request_timeout": "--request-timeout",
    "settle": "--settle",
}


@dataclass(frozen=True)
class Look:
    live: bool = False
    snapshot: str | None = None
    kubeconfig: str | None = None
    context: str | None = None
    settle: int | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None
    request_timeout: int | None = None
    all_namespaces: bool = False

    def __post_init__(self) -> None:
        if self.live and self.snapshot is not None:
            raise LedgerError("give --live or --snapshot, not both")
        for name, flag in _ONLY_LIVE.items():
            if getattr(self, name) not in (None, ()) and not self.live:
                raise LedgerError(f"{flag} has no effect without --live")

    @property
    def has_database(self) -> bool:
        return not self.live and self.snapshot is None

    @property
    def flags(self) -> list[str]:
        """The words that ask for the same look again."""
        if not self.live:
            return ["--snapshot", self.snapshot] if self.snapshot else []
        who = (self.as_user, self.as_groups, self.as_uid)
        return ["--live", *access_of(self.kubeconfig, self.context, *who, self.request_timeout).flags]

    def open(self, db: str, rules: Rules | None = None) -> Ledger:
        if self.snapshot is not None:
            return Ledger.snapshot(self.snapshot, rules=rules)
        if self.live:
            given = {name: getattr(self, name) for name in _ONLY_LIVE}
            return Ledger.live(all_namespaces=self.all_namespaces, rules=rules, progress=note, **given)
        return open_ledger(db, rules)


def kubectls_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags that say which cluster to reach, and as whom."""
    for flag in reversed(_KUBECTLS_FLAGS):
        flag(command)
    return command


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags to a command, which receives them as one argument, `look`."""

    @functools.wraps(command)
    def with_look(*args: Any, **values: Any) -> Any:
        given = {name: values.pop(name) for name in ("live", "snapshot", *_ONLY_LIVE)}
        look = Look(all_namespaces=wants_all_namespaces(), **given)
        try:
            return command(*args, look=look, **values)
        except NoLedger as error:
            raise NoLedger(f"{error}. With --live, a kubeconfig is enough") from None

    for flag in reversed(_FLAGS):
        flag(with_look)
    return with_look
