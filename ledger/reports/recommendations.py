"""What each limit should be, and why."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import ceil

from ledger.books.history import History
from ledger.errors import LedgerError, excerpt
from ledger.fold.charges import Charge
from ledger.quota.costs import costs_by_content, counted_resource, full_name, is_count, is_tracked
from ledger.quota.quantity import Quantity
from ledger.reports.measures import time_in_doubt
from ledger.reports.numbers import percent, round_up, share
from ledger.reports.rows import RecommendationRow
from ledger.sizing.needs import ClusterNeeds, Needs
from ledger.sizing.shared import needs_of
from ledger.sizing.wants import Peak
from ledger.times import DAY, format_duration
from ledger.wording import listed

TOO_SMALL, TOO_BIG, RIGHT = "too-small", "too-big", "right"
DEFAULT_HEADROOM = "20%"

# To lower a limit takes a record that has seen every weekday, with no hole that a peak could well have hidden in.
_SHORTEST_HISTORY, _LEAST_COVERED = 7 * DAY, Fraction(999, 1000)
# A limit that is no further above its proposal is not worth a change.
_SLACK = Fraction(5, 4)
_HEADROOM = re.compile(r"\s*([0-9]{1,3}(?:\.[0-9]{1,3})?)\s*%\s*")


def parse_headroom(text: str) -> Fraction:
    if not (match := _HEADROOM.fullmatch(text)):
        raise LedgerError(f"{excerpt(text)} is not a headroom such as 20%: give a percentage from 0% to 999%")
    return Fraction(match[1]) / 100


def standing_quotas(history: History) -> list[Charge]:
    """As they were when the measured part of the period ended."""
    since, _, until = history.period
    versions = (version for all_ in history.quotas.values() for version in all_)
    return [version for version in versions if since < until and version.since < until <= version.until]


def recommend(history: History, cluster: ClusterNeeds, headroom: Fraction) -> Iterator[RecommendationRow]:
    """Nothing for a shared quota whose other members the reader may not see, since it would tell what they wanted."""
    if not (quotas := standing_quotas(history)) or not history.books.shows(history.namespace):
        return
    needs = needs_of(history, cluster, [one.quota for one in quotas])
    for quota in quotas:
        for name in sorted(quota.quota.hard):
            yield _Limit(history, needs, quota, name, headroom).row()


def ranked(rows: Iterable[RecommendationRow]) -> list[RecommendationRow]:
    """Those that are too small, the most starved first, and then the rest, the most unused first."""

    def rank(row: RecommendationRow) -> tuple[int, Fraction]:
        wanted = Fraction(row.demand.nanos, row.hard.nanos or 1)
        if row.verdict == TOO_SMALL:
            return 0, -wanted
        return 1 if row.verdict == TOO_BIG else 2 if row.hard else 3, wanted

    return sorted(rows, key=rank)


@dataclass
class _Limit:
    history: History
    needs: Needs
    charge: Charge
    name: str
    headroom: Fraction

    def __post_init__(self) -> None:
        needs, figure = self.needs, (self.charge.quota, self.name)
        self.hard = self.charge.quota.hard[self.name]
        self.spelt = partial(Quantity, notation=self.hard.notation)
        self.peak, self.demand, self.autoscaled = needs.peak(*figure), needs.demand(*figure), needs.autoscaled(*figure)
        (self.surge, self.rolling), self.piling_up = needs.surge(*figure), needs.history_to_come(*figure)
        since, until, measured_until = self.history.period
        self.evidence = [
            *self.history.of_count(self.name, self.charge.quota.scopes)(since, until),
            *self.history.of_figure(self.charge, self.name)(measured_until - 1, measured_until),
        ]
        self.unknown = time_in_doubt(self.evidence)
        self.covered = share(until - since - self.unknown, until - since)

    def row(self) -> RecommendationRow:
        verdict, proposed, reason = self._decide()
        return RecommendationRow(
            cluster=self.history.cluster.name,
            namespace=self.history.namespace or None,
            quota=self.charge.name,
            resource=self.name,
            hard=self.hard,
            peak=self.spelt(self.peak.nanos),
            demand=self.spelt(self.demand.nanos),
            proposed=proposed,
            verdict=verdict,
            reason=f"{reason}.",
            complete=not self.unknown and self.needs.is_exact,
            covered=self.covered,
            demand_at=self.demand.at,
            autoscaled=self.spelt(self.autoscaled.nanos),
            surge=self.spelt(self.surge + self.piling_up),
        )

    def _decide(self) -> tuple[str, Quantity, str]:
        hard = self.hard
        if not is_tracked(self.name):
            return RIGHT, hard, "Nothing counts toward this name, so it limits nothing and is left alone"
        if not hard:
            wanted = f", though {self.spelt(self.demand.nanos)} was wanted" * bool(self.demand.nanos)
            return RIGHT, hard, f"A limit of zero is a ban, and is left alone{wanted}"
        need, drivers, thin = self._with_room(self.autoscaled.nanos), self._drivers(), self._why_too_thin()
        if hard.nanos < need:
            more = f"; it may need more, as {thin}" if thin else ""
            return TOO_SMALL, round_up(self.name, need), f"{drivers}, plus {self._room}{more}"
        if hard.nanos <= round_up(self.name, need).nanos * _SLACK:
            return RIGHT, hard, f"{drivers}, which leaves {self._room}" + (f"; but {thin}" if thin else "")
        if _is_a_plain_count(self.name):
            return RIGHT, hard, f"{drivers}, but such objects pile up as history, and a lower limit would free nothing"
        if thin:
            return RIGHT, hard, f"{drivers}, but the limit is not lowered, as {thin}"
        return self._lowered(drivers)

    def _lowered(self, drivers: str) -> tuple[str, Quantity, str]:
        """Never below what could be asked for with no change to any spec."""
        declared = self.needs.declared(self.charge.quota, self.name)
        least, default_pod = declared.nanos, self.needs.default_pod(full_name(self.name))
        if least < default_pod:
            least = default_pod
            drivers += f", but a pod gets {self.spelt(least)} by default"
        elif least > self.autoscaled.nanos:
            drivers += f", but running {_who(declared)} in full would take that to {self.spelt(least)}"
        enough = round_up(self.name, self._with_room(least))
        if self.hard.nanos <= enough.nanos * _SLACK:
            return RIGHT, self.hard, drivers
        unseen = "; autoscalers are not on record, so check theirs first" * self.needs.may_have_autoscalers
        return TOO_BIG, enough, drivers + f", plus {self._room}" * bool(least) + unseen

    def _with_room(self, nanos: int) -> int:
        return ceil((nanos + self.surge + self.piling_up) * (1 + self.headroom))

    @property
    def _room(self) -> str:
        return f"{float(self.headroom * 100):g}% headroom"

    def _drivers(self) -> str:
        demand, autoscaled = self.spelt(self.demand.nanos), self.spelt(self.autoscaled.nanos)
        if self.demand.nanos > self.peak.nanos:
            lacked = self.spelt(sum(self.demand.lacked.values()))
            parts = [f"It wanted {demand} at once, with {lacked} refused to {_who(self.demand)}"]
        else:
            parts = [f"It held {demand} at most{self._when_unlimited()}" if demand else "It held none"]
        if demand < autoscaled:
            parts.append(f"autoscaling {_who(self.autoscaled)} can take that to {autoscaled}")
        if self.surge:
            parts.append(f"a rollout of {self.rolling} adds {self.spelt(self.surge)}")
        if self.piling_up:
            parts.append(f"the releases and runs that its workloads keep add {self.spelt(self.piling_up)}")
        return ", ".join([*parts[:-1], f"and {parts[-1]}"]) if parts[1:] else parts[0]

    def _when_unlimited(self) -> str:
        """So that whoever reads it doesn't reward a way around the quota unawares."""
        versions = (one for one in self.history.quotas[self.charge.name] if one.since <= self.peak.at < one.until)
        then = next((one.quota.hard.get(self.name) for one in versions), None)
        if self.peak.nanos <= self.hard.nanos or then == self.hard:
            return ""
        return " (while this limit did not stand)" if then is None else f" (while the limit was {then})"

    def _why_too_thin(self) -> str | None:
        since, _, until = self.history.period
        holders = (charge for charge, _ in self.history.holders.get(self.name, ()))
        length = until - max(since, min(one.since for one in (*self.history.quotas[self.charge.name], *holders)))
        if self.evidence[-1].doubt:
            return f"the record ends incomplete ({self.evidence[-1].doubt})"
        if self.covered < _LEAST_COVERED:
            return f"the record is whole for only {percent(self.covered)} of the period"
        if length < _SHORTEST_HISTORY:
            return f"{format_duration(length)} of history is less than a week"
        return None if self.needs.is_exact else "not all that was wanted is on record"


def _is_a_plain_count(name: str) -> bool:
    """Of objects such as Secrets, Jobs or finished pods, which take nothing from the nodes."""
    return is_count(name) or not costs_by_content(counted_resource(name))


def _who(peak: Peak) -> str:
    return listed(sorted(peak.lacked, key=lambda subject: (-peak.lacked[subject], subject)), 1)
