"""From a change that Kubernetes did not follow to a suspect, and from a suspect that has lasted to a finding."""

from collections.abc import Iterable, Iterator
from operator import add, sub

from ledger.fold.charges import Charge
from ledger.journal.observations import Entry
from ledger.judge.accounts import Account
from ledger.judge.causes import DOUBLE_GRACE, ERASED_DENIAL, MISSED_CHARGE, STALE_CHARGE, UNKNOWN, cause_of
from ledger.judge.detectors import NO_BYPASS, Bypass, UnreportedChange
from ledger.judge.episodes import DraftFinding, Episode, Suspect, Vector, kind_of, negated, negative


def suspects_of(
    at: int,
    unreported: Vector,
    delta: Vector,
    old: Charge | None,
    new: Charge | None,
    entry: Entry | None,
    bypass: Bypass | None = None,
) -> Iterator[Suspect]:
    """For the increase that admission did not report, and for the decrease."""
    if any(unreported):
        yield _suspect(UnreportedChange(at, old, new, entry, False, bypass or NO_BYPASS), negated(unreported))
    if min(delta) < 0:
        yield _suspect(UnreportedChange(at, old, new, entry, True), negated(negative(delta)))


def _suspect(change: UnreportedChange, amounts: Vector) -> Suspect:
    charge, entry, cause = change.new or change.old, change.entry, cause_of(change)
    assert charge is not None
    evidence, version = ([entry.position], entry.version) if entry else ([charge.opened_by], 0)
    if cause == ERASED_DENIAL:
        evidence.append(change.bypass.conflict)
    kind = kind_of(cause, change.lowered)
    return Suspect(kind, cause, change.at, amounts, evidence, [charge.key], charge.uid, False, version)


def lingering_suspects(
    account: Account, episode: Episode, pods: Iterable[Charge], at: int
) -> tuple[list[Suspect], list[Suspect]]:
    """Of these pods past their deletion time: those within their second grace period, and those past that too."""
    within: list[Suspect] = []
    past: list[Suspect] = []
    shape = account.shape
    for pod in pods:
        if pod.terms.lingers > pod.terms.expires and (whole := shape.vector(pod.holding_at(pod.terms.expires - 1))):
            amounts = episode.masked(map(sub, whole, shape.vector(pod.holding_at(at)) or shape.zero))
            if any(amounts):
                suspect = Suspect(STALE_CHARGE, DOUBLE_GRACE, at, amounts, [pod.opened_by], [pod.key], pod.uid)
                (within if pod.terms.lingers > at else past).append(suspect)
    return within, past


def draft_findings(account: Account, episode: Episode, matured: list[tuple[int, Suspect]]) -> None:
    """Turn suspects that have lasted, each from its own moment, into findings with their largest amounts."""
    for since, suspect in sorted(matured, key=lambda pair: (pair[0], pair[1].kind == MISSED_CHARGE)):
        suspect.found = True
        fresh = DraftFinding(suspect.kind, suspect.cause, since, 1, {}, [], [], confirmed=suspect.cause != UNKNOWN)
        episode.findings.setdefault(episode.finding_key(suspect), fresh).cite(suspect.evidence, suspect.subjects)
    totals: dict[str, Vector] = {}
    for suspect in episode.suspects:
        if (key := episode.finding_key(suspect)) in episode.findings and suspect.found:
            totals[key] = tuple(map(add, totals.get(key, account.shape.zero), episode.masked(suspect.amounts)))
    if UNKNOWN in totals and episode.is_unknown_confirmed():
        doubtful = zip(totals[UNKNOWN], episode.unwitnessed(account.shape.names), strict=True)
        totals[UNKNOWN] = tuple([0 if doubt else amount for amount, doubt in doubtful])
    assert account.status is not None
    for key, total in totals.items():
        amounts = episode.findings[key].amounts
        for name, by, used, reported, hard in zip(
            account.shape.names, total, account.used, account.status.used, account.shape.hard, strict=True
        ):
            if abs(by) > abs(amounts.get(name, {}).get("difference", 0)):
                amounts[name] = {"difference": by, "used": used, "reported": reported, "hard": hard}
