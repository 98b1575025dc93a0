"""The templates that the report and the pages share."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ledger.reports.numbers import about, lasting, moment, money, percent, roughly
from ledger.wording import ACROSS, counted, printable


def templates(*packages: str) -> Environment:
    """With the templates of these packages, besides the report's."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "ledger.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        lasting=lasting, roughly=roughly, counted=counted, percent=percent, money=money, moment=moment
    )
    environment.globals.update(about=about, across=ACROSS)
    return environment


def _as_shown(value: object) -> object:
    """Markup is the template's own. Any other text may come from a cluster, and could turn a line around."""
    if value is None:
        return "\N{EN DASH}"
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
