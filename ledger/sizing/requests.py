"""What refused requests asked for, where no workload's spec says how much more was wanted."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from operator import attrgetter

from ledger.admission.cluster import ClusterState
from ledger.admission.defaults import for_create
from ledger.books.findings import Finding, read_findings
from ledger.books.history import NamespaceHistory
from ledger.coverage.periods import united
from ledger.errors import LedgerError
from ledger.fold.charges import Charge
from ledger.fold.state import Denial
from ledger.journal.database import in_slices
from ledger.journal.observations import Entry, as_object, read_part
from ledger.judge.causes import FREE_REQUEST
from ledger.quota.costs import cost, costs_by_content, full_name
from ledger.quota.holdings import Holding, holding
from ledger.quota.kinds import shown
from ledger.quota.objects import LIMIT_RANGES
from ledger.quota.quantity import Amounts
from ledger.quota.quotas import Quota
from ledger.quota.refusals import parse_refusal
from ledger.quota.scopes import Predicate, covers, matches
from ledger.sizing.wants import Want
from ledger.times import MINUTE

# Nothing says how long a refused object would have lived.
# It counts until it is admitted, or for this long after its last try.
LINGER = 10 * MINUTE
_GENERATED_SUFFIX = 5


class RefusedRequests:
    """It is not `exact` once a request's body is not on record, since a refusal names only what didn't fit."""

    def __init__(self, history: NamespaceHistory, state: Callable[[], ClusterState]) -> None:
        self._history, self._state = history, state
        self._cost, self.exact = cache(self._cost_of_body), True

    def wants(self, denials: list[Denial], owned: bool = False) -> Iterator[Want]:
        """The tries of one request count once. A controller's are `owned`, and all its tries are one request."""
        tries: dict[tuple[str, ...], list[tuple[Denial, Entry]]] = defaultdict(list)
        for some in in_slices([denial for denial in denials if not self._was_free(denial)]):
            entries = self._history.stored.entries_at([denial.position for denial in some])
            for denial in some:
                entry = entries[denial.position]
                tries[(denial.workload, denial.resource) if owned else _identity(denial, entry)].append((denial, entry))
        for own in tries.values():
            stretches = [(denial.at, self._until(denial, entry)) for denial, entry in own]
            times = [denial.at for denial, _ in own]
            for since, until in united(stretch for stretch in stretches if stretch[0] < stretch[1]):
                # A client may change its mind between tries, and then it wants the last.
                denial, entry = own[bisect_left(times, until) - 1]
                subject = shown(denial.workload or f"{denial.resource}/{denial.name or _prefix(entry)}")
                yield Want(subject, since, until, partial(_share, *self._asked_for(denial, entry)))

    def _was_free(self, denial: Denial) -> bool:
        """Kubernetes has refused updates that needed nothing more, as if they made the object anew."""
        return denial.operation == "update" and any(
            f"{denial.resource}/{denial.name}" in one.subjects and one.since <= denial.at <= (one.until or denial.at)
            for one in self._free_requests
        )

    @cached_property
    def _free_requests(self) -> list[Finding]:
        history = self._history
        found = read_findings(history.books, history.namespace, since=history.period.since)
        return [finding for finding in found if finding.cause == FREE_REQUEST]

    def _until(self, denial: Denial, entry: Entry) -> int:
        """When it was admitted after all, or has lapsed. A create of what exists wants nothing."""
        prefix, lapsed = _prefix(entry), denial.at + LINGER
        charges = self._by_name.get((denial.resource, prefix or denial.name), [])
        index = bisect_left(charges, denial.at, key=attrgetter("since"))
        if not prefix and denial.operation == "create" and index and charges[index - 1].until > denial.at:
            return denial.at
        labels = (read_part(entry.metadata).get("labels") or {}).items()
        for charge in charges[index : bisect_left(charges, lapsed, key=attrgetter("since"))]:
            if not prefix or labels <= read_part(charge.terms.labels).items():
                return charge.since
        return lapsed

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], list[Charge]]:
        """And by the prefix that the name may have been generated from."""
        found = defaultdict(list)
        for charge in self._history.charges:
            found[charge.resource, charge.name].append(charge)
            found[charge.resource, f"{charge.name[:-_GENERATED_SUFFIX]}*"].append(charge)
        return found

    def _asked_for(self, denial: Denial, entry: Entry) -> tuple[Holding, Predicate]:
        """And the scopes of the quota that refused it. Only the refusal shows what webhooks added to the request."""
        held = Holding(denial.resource, None, cost(denial.resource, {}) if denial.operation == "create" else {})
        if denial.operation == "create" and entry.spec:
            ranges = tuple((one.name, one.terms.spec) for one in self._ranges if one.since <= denial.at < one.until)
            with suppress(LedgerError):
                held = self._cost(denial.resource, entry.metadata, entry.spec, ranges)
        elif denial.operation == "create" and costs_by_content(denial.resource):
            self.exact = False
        refusal = parse_refusal(denial.message)
        amounts = held.amounts | (refusal.requested if refusal else {})
        amounts |= {full_name(name): amount for name, amount in (refusal.requested if refusal else {}).items()}
        versions = self._history.quotas.get(denial.quota, ())
        scopes = next((one.quota.scopes for one in versions if one.until > denial.at), ())
        return held._replace(amounts=amounts), scopes

    def _cost_of_body(self, resource: str, metadata: str, spec: str, ranges: tuple[tuple[str, str], ...]) -> Holding:
        state, specs = self._state(), {name: read_part(text) for name, text in ranges}
        obj = for_create(resource, "", as_object(metadata, spec, ""), specs, state.classes())
        return holding(resource, obj, self._history.period.since, state.rules)

    @cached_property
    def _ranges(self) -> list[Charge]:
        return [charge for charge in self._history.charges if charge.resource == LIMIT_RANGES]


def _share(held: Holding, refused_under: Predicate, quota: Quota) -> Amounts:
    if not (covers(quota.scopes, refused_under) or matches(quota.scopes, held.resource, held.scopes)):
        return {}
    return {name: held.amounts[full_name(name)] for name in quota.hard if full_name(name) in held.amounts}


def _identity(denial: Denial, entry: Entry) -> tuple[str, ...]:
    """With a generated name, a retry is known by all else about it."""
    if denial.name and not _prefix(entry):
        return denial.resource, denial.operation, denial.name
    labels = str(read_part(entry.metadata).get("labels"))
    return denial.resource, _prefix(entry), denial.workload, denial.actor, labels, entry.spec


def _prefix(entry: Entry) -> str:
    prefix = entry.operation == "create" and read_part(entry.metadata).get("generateName")
    return f"{prefix}*" if prefix else ""
