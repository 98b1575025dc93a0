"""What each limit should be."""

from collections import Counter

from ledger.reports.proposals import Recommendations
from ledger.reports.recommendations import RIGHT, TOO_BIG, TOO_SMALL
from ledger.terminal.output import note, say, show_freshness
from ledger.terminal.report import recommendation_cells, show_lines
from ledger.times import format_time
from ledger.wording import counted


def show_recommendations(rows: Recommendations) -> None:
    if rows:
        verdicts = Counter(row.verdict for row in rows)
        say(
            f"Of {counted(len(rows), 'limit')}: {verdicts[TOO_SMALL]:,} too small, {verdicts[TOO_BIG]:,} too big, "
            f"{verdicts[RIGHT]:,} to leave alone."
        )
        for cluster, period in rows.periods.items():
            say(f"Cluster {cluster}, from {format_time(period.since)} until {format_time(period.until)}.")
        several = len(rows.periods) > 1
        show_lines([{"CLUSTER": row.cluster if several else None, **recommendation_cells(row)} for row in rows])
        if not all(row.complete for row in rows):
            say("  ? The evidence is incomplete, so the demand may have been higher.")
        if verdicts[RIGHT] < len(rows):
            say("Add -o yaml for the quotas that change.")
    show_freshness(rows.horizons, note)
