"""`ledger explain`."""

import shlex
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

import click

from ledger.books.blind_spots import blind_spots
from ledger.cli import look as one_look
from ledger.cli import options, verdicts
from ledger.cli.output import note, say, show, show_horizons
from ledger.cli.reading import clusters_to_read
from ledger.errors import LedgerError, excerpt
from ledger.explain import screen
from ledger.explain.answers import Explanation
from ledger.explain.questions import explain
from ledger.quota.quantity import Quantity
from ledger.times import format_time

_COLUMNS = ("cluster", "namespace", "subject", "at", "answer", "advice", "complete", "confirmed")
_TIMES = frozenset({"at", "horizon", "since", "until"})
# More than fit on the screen, so that it can say that there are more.
_MOST_IN_OVERVIEW = screen.HEIGHT // 2


@click.command()
@click.argument("subject", metavar="[KIND/NAME | FINDING]", required=False)
@options.db
@options.cluster
@options.namespace
@options.time("--at", help="The moment to explain, instead of the horizon.")
@verdicts.global_quota
@one_look.options
@options.output()
def command(
    subject: str | None,
    db: str,
    cluster: str | None,
    namespace: str | None,
    at: int | None,
    global_quota_paths: tuple[str, ...],
    look: one_look.Look,
    output: str,
) -> None:
    """Say why requests are refused, who holds a quota, and what to do.

    With an object or a finding's id, tell its story. With no argument and no -n, list the namespaces that need
    attention.

    \b
    Examples:
      ledger explain -n team-a
      ledger explain -n team-a deployment/web --at 2h
    """
    look.refuse_history(at=at)
    extra = verdicts.read_global_quota_files(global_quota_paths)
    is_overview = subject is None and namespace is None
    most = _MOST_IN_OVERVIEW if is_overview and output == "table" else None
    with (
        one_look.open_for_reading(db, look, cluster, None if extra else namespace, confirm=True) as database,
        database.reading() as connection,
    ):
        clusters = clusters_to_read(connection, cluster, at)
        asked = (
            explain(
                connection,
                one,
                namespace,
                subject,
                at,
                confirmed=look.confirmed,
                global_quotas=extra,
                remedy=look.remedy,
            )
            for one in clusters
        )
        found = [explanation for explanations in asked for explanation in islice(explanations, most)]
        caveats = [caveat for one in clusters if is_overview for caveat in blind_spots(connection, one)]
    if not found and not is_overview:
        raise LedgerError(_not_found(subject, namespace, at, look))
    if output != "table":
        show(output, _COLUMNS, map(_plain, found))
    elif is_overview:
        _show_overview(found, look, several_clusters=len(clusters) > 1)
        show_horizons({one.name: one.horizon for one in clusters})
    else:
        for index, explanation in enumerate(found):
            heading = [f"== {explanation.cluster}: {explanation.namespace} =="] * (len(found) > 1)
            for line in [""] * bool(index) + heading + screen.lines_of(explanation):
                say(line)
            show_horizons({explanation.cluster: explanation.horizon})
    if not found:
        note(
            "No namespace needs attention: no recent refusal or finding is on record, and no quota is known to be full."
        )
    for caveat in caveats:
        note(caveat)


def _show_overview(found: list[Explanation], look: one_look.Look, *, several_clusters: bool) -> None:
    for line in screen.overview(found, with_cluster=several_clusters):
        say(line)
    if found:
        say()
        say(f"For who holds what, and what to do: ledger explain -n {shlex.join([found[0].namespace, *look.flags])}")


def _not_found(subject: str | None, namespace: str | None, at: int | None, look: one_look.Look) -> str:
    if look.wanted:
        what = f"namespace {excerpt(namespace or '')}" if subject is None else excerpt(subject)
        where = f" in namespace {excerpt(namespace)}" if subject and namespace else ""
        return f"{'a live look' if look.live else 'the snapshot'} shows no {what}{where}"
    when = "" if at is None else f" as of {format_time(at)}"
    if subject is None:
        return f"the ledger knows of no namespace {excerpt(namespace or '')}{when}; `ledger usage` lists the quotas"
    where = "" if namespace is None else f" in namespace {excerpt(namespace)}"
    lister = "ledger log" if "/" in subject else "ledger findings"
    return f"the ledger knows of no {excerpt(subject)}{where}{when}; `{lister}` lists what it has"


def _plain(value: Any, name: str = "") -> Any:
    """As JSON has it: records as objects, quantities and times as text."""
    if isinstance(value, Quantity):
        return str(value)
    if is_dataclass(value) or hasattr(value, "_fields"):
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {name: _plain(getattr(value, name), name) for name in names}
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return format_time(value) if name in _TIMES and value is not None else value
