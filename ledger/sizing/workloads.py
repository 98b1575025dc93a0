"""What blocked workloads lacked over a period. It is what `explain` would have said at the time."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from ledger.books.history import NamespaceHistory
from ledger.explain.appetite import Appetite
from ledger.explain.blocked import Blockages
from ledger.explain.origins import acts_for_owners
from ledger.fold.charges import Charge
from ledger.fold.state import Denial
from ledger.quota.kinds import key_of, shown
from ledger.quota.objects import CLAIMS, JOBS, PODS, REPLICA_SETS, STATEFUL_SETS, WORKLOADS
from ledger.quota.quantity import Amounts, total
from ledger.quota.quotas import Quota
from ledger.sizing.wants import Want
from ledger.times import FOREVER, MINUTE, SECOND

# A blocked controller tries again after twice as long each time, but at least this often.
_LONGEST_BACKOFF = 17 * MINUTE
# Each spell costs a look at the whole namespace as it then stood.
MOST_SPELLS = 300


class Spell(NamedTuple):
    """One workload's refusals while it asked for the same."""

    workload: str
    denials: list[Denial]
    until: int


class Families:
    """Which workload each object and each refusal of a namespace belongs to."""

    def __init__(self, history: NamespaceHistory) -> None:
        self._history = history

    @cached_property
    def held_by(self) -> dict[str, list[Charge]]:
        held = defaultdict(list)
        for charge in self._history.charges:
            held[self._workload_of(charge.resource, charge.name, charge.terms.owner, charge.since)].append(charge)
        return held

    def behind(self, denial: Denial) -> str:
        """Empty unless a workload's controller asked, and will go on asking."""
        if denial.operation != "create" or denial.resource not in (PODS, CLAIMS, REPLICA_SETS, JOBS):
            return ""
        is_for_a_workload = denial.workload or acts_for_owners(denial.actor) or not denial.actor
        return self._workload_of(denial.resource, denial.name, denial.workload, denial.at) if is_for_a_workload else ""

    def _workload_of(self, resource: str, name: str, owner: str, at: int) -> str:
        """The highest of a kind that says what it wants. A StatefulSet's claims go by their names."""
        if resource == CLAIMS and not owner:
            stem = re.sub("-[0-9]+$", "", name)
            return next((one.key for one in self._stateful_sets if stem != name and stem.endswith(f"-{one.name}")), "")
        lineage = self._history.ownership.at(at).lineage(owner) if owner else ()
        return next((key_of(one) for one in reversed(lineage) if one.partition("/")[0] in WORKLOADS), "")

    @cached_property
    def _stateful_sets(self) -> list[Charge]:
        found = {charge.name: charge for charge in self._history.charges if charge.resource == STATEFUL_SETS}
        return sorted(found.values(), key=lambda charge: -len(charge.name))


def spells_in(history: NamespaceHistory, refused: Mapping[str, list[Denial]]) -> list[Spell]:
    """From each workload's refusals, oldest first. The longest spells come first."""
    edits = _edits(history, min(denials[0].at for denials in refused.values())) if refused else {}
    spells = [spell for key, denials in refused.items() for spell in _spells(key, denials, edits.get(key, []))]
    return sorted(spells, key=lambda spell: (-len(spell.denials), -spell.until))


def want_of(spell: Spell, blockages_at: Callable[[int], Blockages]) -> Want | None:
    """None where what it lacked can't be told."""
    since = spell.denials[0].at
    # Its controller first makes all that fits, and writes its status.
    seen_at = next((one.at for one in spell.denials if one.at > since + SECOND), spell.denials[-1].at)
    appetites = blockages_at(seen_at).appetites(spell.workload)
    return None if appetites is None else wanting(spell.workload, appetites, since, spell.until, seen_at)


def wanting(workload: str, appetites: Sequence[Appetite], since: int, until: int, seen_at: int) -> Want:
    return Want(shown(workload), since, until, partial(_growth, appetites), workload, seen_at)


def _growth(appetites: Sequence[Appetite], quota: Quota) -> Amounts:
    return total(appetite.growth(quota, appetite.demand.pace) for appetite in appetites)


def _spells(workload: str, denials: list[Denial], edits: list[int]) -> Iterator[Spell]:
    """One ends with an edit, with another Job or ReplicaSet, or when a retry is overdue."""
    run, controllers = list[Denial](), set[str]()

    def next_edit() -> int:
        return edits[index] if (index := bisect_right(edits, run[0].at)) < len(edits) else FOREVER

    def spell(following: int) -> Spell:
        backoff = min(2 * (run[-1].at - run[-2:][0].at) + SECOND, _LONGEST_BACKOFF)
        return Spell(workload, run, min(run[-1].at + backoff, next_edit(), following))

    for denial in denials:
        asker = denial.workload if denial.resource != CLAIMS else ""
        if run and (asker not in controllers or denial.at >= min(next_edit(), run[-1].at + _LONGEST_BACKOFF)):
            yield spell(denial.at)
            run = []
        run.append(denial)
        controllers.add(asker)
    yield spell(FOREVER)


def _edits(history: NamespaceHistory, since: int) -> dict[str, list[int]]:
    """When each workload was changed, scaled or deleted, oldest first."""
    times, last = defaultdict(list), dict[str, tuple[str, ...]]()
    for entry in reversed(
        history.stored.find_entries(since, history.period.until - 1, resources=[*WORKLOADS.values()])
    ):
        asked = (entry.spec, entry.detail, (entry.operation == "delete" and entry.uid) or "")
        if entry.outcome not in ("denied", "failed") and last.get(entry.key) != asked:
            last[entry.key] = asked
            times[entry.key].append(entry.received or entry.at)
    return {key: sorted(moments) for key, moments in times.items()}
