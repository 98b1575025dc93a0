"""What a proposed quota would have done."""

from collections import defaultdict
from itertools import groupby
from operator import attrgetter

from ledger.reports.measures import EXCEEDED, HELD, UNKNOWN, worst
from ledger.reports.rows import ProposalRow, RequestRow
from ledger.reports.what_if import NOT_A_SIMULATION, WhatIf
from ledger.terminal.output import note, say, show_freshness
from ledger.terminal.report import Cells, cells_of, measure_cells, over_cell, show_lines
from ledger.times import format_time
from ledger.wording import counted, listed

_MOST_REQUESTS = 20
_OUTCOMES = {
    HELD: "would have held",
    EXCEEDED: "would have been exceeded",
    UNKNOWN: "can't be judged, because the evidence is too thin",
}


def show_what_if(result: WhatIf) -> None:
    trial_of, requests = attrgetter("cluster", "namespace", "quota"), defaultdict(list)
    shared = {row.quota for row in result.quotas if row.namespace is None}
    for request in result.requests:
        requests[request.cluster, None if request.quota in shared else request.namespace, request.quota].append(request)
    for trial, figures in groupby(result.quotas, key=trial_of):
        _show_trial(list(figures), requests[trial], result.section)
    say(NOT_A_SIMULATION)
    result.notes.remove(NOT_A_SIMULATION)
    show_freshness(result.horizons, note)


def _show_trial(figures: list[ProposalRow], requests: list[RequestRow], section: str | None) -> None:
    first, refused = figures[0], len({request.position for request in requests})
    verdict = worst(figure.verdict for figure in figures)
    short = [f"{figure.demand} of {figure.resource}" for figure in figures if figure.hard < figure.demand]
    place = f"in namespace {first.namespace}" if first.namespace else "across its namespaces"
    outcome = (
        f"is too small: {'the namespace' if first.namespace else 'they'} wanted {listed(short)}"
        if short and verdict != EXCEEDED
        else None
    )
    say(
        f"Quota {first.quota} {place} {outcome or _OUTCOMES[verdict]}. "
        f"It would have refused {counted(refused, 'admitted request')}."
    )
    say(f"Cluster {first.cluster}, from {format_time(first.since)} until {format_time(first.until)}.")
    if section != "requests":
        show_lines([_figure_cells(figure) for figure in figures])
    for reason in dict.fromkeys(figure.reason for figure in figures if figure.reason):
        say(f"  ? Incomplete: {reason}.")
    if section != "quotas" and requests:
        shown = requests if section else requests[:_MOST_REQUESTS]
        say()
        show_lines([{"NAMESPACE": None if first.namespace else one.namespace, **_request_cells(one)} for one in shown])
        if len(shown) < len(requests):
            say(f"  And {len(requests) - len(shown):,} more: add --section requests.")
    say()


def _figure_cells(row: ProposalRow) -> Cells:
    over = over_cell(row, [(row.over_seconds, "")]) or "never"
    return {
        "RESOURCE": row.resource,
        "HARD": row.hard,
        "DEMAND": row.demand,
        **measure_cells(row),
        "OVER": over,
        "REQUESTS": row.requests,
    }


def _request_cells(row: RequestRow) -> Cells:
    crossing = f"{row.used} + {row.requested} > {row.hard}{'' if row.complete else ' ?'}"
    why = f"{row.resource}: {crossing}" if row.requested else f"must specify {row.resource}"
    return cells_of(row, "position at actor operation object") | {"WHY": why}
