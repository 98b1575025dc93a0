"""The pages. They have no script, and take nothing from another host."""

import operator
import re
from functools import cache
from http import HTTPStatus
from typing import Any

from jinja2 import Environment
from starlette.responses import HTMLResponse, Response

from ledger.errors import LedgerError, excerpt
from ledger.explain.quotas import fullness, is_over
from ledger.explain.words import cells
from ledger.explain.words.phrases import capital, clock
from ledger.quota.kinds import resource_named
from ledger.quota.quantity import UNIT
from ledger.quota.quotas import QUOTA_KINDS
from ledger.reports.drawing import draw
from ledger.reports.numbers import rounded
from ledger.reports.templating import templates
from ledger.results import Result
from ledger.terminal.output import freshness, in_plain_words
from ledger.times import MINUTE, format_duration, now
from ledger.web.access import Visit
from ledger.web.links import Links, spelt

_PERIODS = ("1h", "6h", "1d", "7d", "30d", "90d")
_STALE = 5 * MINUTE


def home(visit: Visit) -> Response:
    question = visit.question
    search = question.rest.get("q", "").strip()
    overviews = visit.books.overviews(question.cluster, question.time("at"), search)
    return _page("home.html", visit, overviews, overviews=overviews, search=search)


def story(visit: Visit) -> Response:
    """Of a namespace, a workload, a quota or a finding."""
    question = visit.question
    subject = question.rest.get("subject")
    times = (question.time("at"), question.time("since"), question.time("until"), question.duration("period"))
    stories = visit.books.stories(question.cluster, question.namespace, subject, *times)
    if len(stories) > 1:
        return _page("choice.html", visit, stories, stories=stories)
    (found,) = stories
    is_one_of_many = len(stories.horizons) > 1
    stories.horizons = {found.facts.cluster: found.facts.horizon}
    links = _links(visit).keeping(cluster=found.facts.cluster if is_one_of_many else question.cluster)
    return _page("story.html", visit, stories, story=found, links=links)


def report(visit: Visit) -> Response:
    question = visit.question
    if others := question.rest.keys() - {"since", "until"}:
        raise LedgerError(f"a report takes its period from since and until, and not from {excerpt(min(others))}")
    since, until = question.time("since"), question.time("until")
    visit.books.check_period(question.cluster, since, until)
    made = visit.books.report(cluster=question.cluster, namespace=question.namespace, since=since, until=until)
    name = re.sub(r"[^a-z0-9-]", "_", question.namespace or "")
    headers = {"Content-Disposition": f'attachment; filename="quota-report-{name}.html"'}
    return HTMLResponse(made.to_html().encode(errors="replace"), headers=headers)


def refusal(code: int, why: str, headers: dict[str, str]) -> Response:
    page = _environment().get_template("refusal.html")
    return HTMLResponse(page.render(status=HTTPStatus(code), why=why, links=Links()), code, headers)


@cache
def style_sheet() -> str:
    return "\n".join(_environment().get_template(name).render() for name in ("chart.css", "pages.css"))


def warm_up() -> None:
    """Compile the templates now, and not for the first reader."""
    for name in _environment().list_templates(["html"]):
        _environment().get_template(name)


def _links(visit: Visit) -> Links:
    question = visit.question
    times = {name: question.time(name) for name in ("at", "since", "until")}
    return Links({"cluster": question.cluster, **times, "period": question.rest.get("period")})


def _page(template: str, visit: Visit, result: Result, **values: Any) -> Response:
    values = {"links": _links(visit), "visit": visit, "result": result, "stale_before": now() - _STALE} | values
    return HTMLResponse(_environment().get_template(template).render(values))


@cache
def _environment() -> Environment:
    environment = templates("ledger.web")
    environment.filters.update(plain=in_plain_words, capital=capital, duration=format_duration, spelt=spelt)
    environment.tests.update(has=operator.contains, over=is_over)
    environment.globals.update(
        cells=cells,
        clock=clock,
        draw=draw,
        freshness=freshness,
        fullness=fullness,
        is_quota=lambda kind: resource_named(kind) in QUOTA_KINDS,
        periods=_PERIODS,
        rounded=rounded,
        unit=UNIT,
    )
    return environment
