"""Flags that several commands share. Times and durations arrive as microseconds."""

from collections.abc import Callable
from typing import Any

import click

from ledger.library import Ledger
from ledger.quota.rules import Rules, load_rules
from ledger.terminal.output import note
from ledger.times import parse_duration, parse_time

_ALL_NAMESPACES = "ledger.all_namespaces"


def _parsed(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """Completing a command line parses nothing, since that could import a module of rules."""
    return lambda context, _parameter, text: None if text is None or context.resilient_parsing else parse(text)


def time(*names: str, help: str) -> Callable[[Any], Any]:
    return click.option(
        *names, metavar="TIME", callback=_parsed(parse_time), help=f"{help} RFC 3339, a date or an age."
    )


def timeout(*names: str, help: str) -> Callable[[Any], Any]:
    """As in kubectl, a bare number is seconds."""
    parse = _parsed(lambda text: parse_duration(f"{text}s" if text.isdecimal() else text))
    return click.option(*names, metavar="DURATION", callback=parse, help=help)


def before(help: str) -> Callable[[Any], Any]:
    """It stays text, since `prune` treats an age differently."""
    return click.option("--before", required=True, metavar="TIME", help=f"{help} RFC 3339, a date or an age.")


def duration(*names: str, help: str, default: str | None = None) -> Callable[[Any], Any]:
    parse = _parsed(parse_duration)
    return click.option(*names, metavar="DURATION", default=default, show_default=True, callback=parse, help=help)


def namespaces(help: str) -> Callable[[Any], Any]:
    """-n and -A. As in kubectl, -A wins, so the command gets only `namespace`."""

    def remember(context: click.Context, _parameter: click.Parameter, is_given: bool) -> None:
        context.meta[_ALL_NAMESPACES] = is_given

    one = click.option(
        "-n",
        "--namespace",
        metavar="NAME",
        callback=lambda context, _parameter, name: None if context.meta[_ALL_NAMESPACES] else name,
        help=help,
    )
    every = click.option(
        "-A",
        "--all-namespaces",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=remember,
        help="Every namespace, even with -n.",
    )
    return lambda command: one(every(command))


def wants_all_namespaces() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.meta.get(_ALL_NAMESPACES))


def output(*extra_formats: str) -> Callable[[Any], Any]:
    formats = click.Choice(["table", "json", "csv", *extra_formats])
    return click.option("-o", "--output", type=formats, default="table", show_default=True, help="Output format.")


db = click.option(
    "--db",
    envvar="LEDGER_DB",
    default="ledger.db",
    show_default=True,
    show_envvar=True,
    metavar="PATH_OR_URL",
    help="A SQLite file or a postgresql:// URL.",
)
cluster = click.option("--cluster", metavar="NAME", help="The cluster's name in the ledger.")
namespace = namespaces("Only this namespace.")
rules = click.option(
    "--rules",
    envvar="LEDGER_RULES",
    show_envvar=True,
    metavar="RULES",
    callback=_parsed(load_rules),
    help="default, kubernetes, or your own as module:attribute.",
)
global_quota = click.option(
    "--global-quota",
    "global_quotas",
    metavar="FILE",
    multiple=True,
    help="Also count the quotas across namespaces in this file. May be repeated.",
)
keep_heartbeats = click.option(
    "--keep-heartbeats", is_flag=True, help="Also store lease renewals and node status, which change no count."
)
incremental = click.option("--incremental", is_flag=True, help="Check only the entries that came after --checkpoint.")
since = time("--since", help="The period's start, which is included; by default that of the record.")
until = time("--until", help="The period's end, which is not included; by default just past that of the record.")


def open_ledger(db: str, rules: Rules | None = None, *, create: bool = False) -> Ledger:
    """It opens the database at first use, so that a command which fails before that leaves none behind."""
    return Ledger(db, create=create, rules=rules, progress=note, lazy=True)
