"""The JSON routes. Each gives what its command gives with `-o json`, or refuses: none cuts an answer short."""

import json
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from ledger.errors import LedgerError, excerpt
from ledger.results import Result, Rows
from ledger.times import format_time, parse_time
from ledger.web.access import Visit

MOST_ROWS = 50_000
MOST_EXPLANATIONS = 100
_LONGEST_HEADER = 2000


def answer(route: str, visit: Visit) -> Response:
    if visit.unsettled:
        raise HTTPException(503, "the cluster is still being asked which namespaces you may see", {"Retry-After": "1"})
    ask, names = ROUTES[route]
    question, asked = visit.question, {}
    for name, text in question.rest.items():
        if name not in names:
            raise LedgerError(f"{excerpt(name)} is no parameter here: give cluster, namespace, {', '.join(names)}")
        keyword, parse = _TYPED.get(name, (name, str))
        asked[keyword] = parse(text)
    rows = ask(visit, {"cluster": question.cluster, "namespace": question.namespace, **asked})
    if len(rows) > MOST_ROWS:
        raise LedgerError(f"the answer has more than {MOST_ROWS:,} rows: give a namespace, a period or a limit")
    if not (visit.books.shows_all or question.namespace):
        rows.notes.append("This covers only the namespaces whose pods and quotas you may list.")
    return Response(rows.to_json(), headers=_headers(rows), media_type="application/json")


def _headers(result: Result) -> dict[str, str]:
    """What the command says on standard error, and how fresh the data is."""
    horizons = {name: None if at is None else format_time(at) for name, at in result.horizons.items()}
    told = {"Ledger-Horizons": horizons, "Ledger-Warnings": result.warnings, "Ledger-Notes": result.notes}
    texts = {name: json.dumps(value) for name, value in told.items() if value}
    return {name: text if len(text) <= _LONGEST_HEADER else '["too many to list"]' for name, text in texts.items()}


def _explain(visit: Visit, asked: dict[str, Any]) -> Rows[Any]:
    limit = min(asked.pop("limit", 0) or MOST_EXPLANATIONS + 1, MOST_EXPLANATIONS + 1)
    rows = visit.books.explain(limit=limit, **asked)
    if len(rows) > MOST_EXPLANATIONS:
        raise LedgerError(f"the answer has more than {MOST_EXPLANATIONS} explanations: give a namespace or a limit")
    return rows


def _recommend(visit: Visit, asked: dict[str, Any]) -> Rows[Any]:
    visit.books.check_period(asked["cluster"], asked.get("since"), None)
    return visit.books.recommend(**asked)


def _log(visit: Visit, asked: dict[str, Any]) -> Rows[Any]:
    with closing(visit.books.log(**_up_to(asked))) as entries:
        rows = Rows[Any]()
        rows += islice(entries, MOST_ROWS + 1)
    rows.horizons, rows.warnings, rows.notes = entries.horizons, entries.warnings, entries.notes
    return rows


def _up_to(asked: dict[str, Any]) -> dict[str, Any]:
    """For a list over time, a moment is where it ends."""
    if "at" in asked and "until" in asked:
        raise LedgerError("give at or until, not both: here they mean the same")
    return {"until" if name == "at" else name: value for name, value in asked.items()}


def _switch(text: str) -> bool:
    if text not in ("true", "false"):
        raise LedgerError(f"{excerpt(text)} is neither true nor false")
    return text == "true"


def _number(text: str) -> int:
    if not text.isdecimal():
        raise LedgerError(f"{excerpt(text)} is not a whole number")
    return int(text)


_TYPED: dict[str, tuple[str, Callable[[str], Any]]] = {
    **{name: (name, parse_time) for name in ("at", "since", "until")},
    "limit": ("limit", _number),
    "open": ("only_open", _switch),
    "scope-changes": ("scope_changes", _switch),
}
# With the parameters that each takes besides `cluster` and `namespace`.
ROUTES: dict[str, tuple[Callable[[Visit, dict[str, Any]], Rows[Any]], tuple[str, ...]]] = {
    "usage": (lambda visit, asked: visit.books.usage(**asked), ("at", "quota")),
    "findings": (
        lambda visit, asked: visit.books.findings(**_up_to(asked)),
        ("at", "since", "until", "quota", "kind", "cause", "open"),
    ),
    "explain": (_explain, ("at", "subject", "limit")),
    "recommend": (_recommend, ("since", "headroom")),
    "log": (
        _log,
        ("at", "since", "until", "resource", "name", "actor", "operation", "outcome", "scope-changes", "limit"),
    ),
}
