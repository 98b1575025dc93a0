"""From a change that Kubernetes did not follow to a suspect, and from a suspect that has lasted to a finding."""

from collections.abc import Iterable, Iterator
from operator import add, sub

from ledger.fold.charges import Charge
from ledger.journal.observations import Entry
from ledger.judge.accounts import Account
from ledger.judge.causes import DOUBLE_GRACE, ERASED_DENIAL, MISSED_CHARGE, STALE_CHARGE, UNKNOWN, cause_of
from ledger.judge.detectors import Bypass, UnreportedChange
from ledger.judge.episodes import DraftFinding, Episode, Suspect, Vector, kind_of, negated, positive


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
    charge = new or old
    assert charge is not None
    for too_high in (False, True):
        if min(delta) < 0 if too_high else any(unreported):
            amounts = positive(negated(delta)) if too_high else negated(unreported)
            passed = bypass if bypass and not too_high else Bypass()
            cause = cause_of(UnreportedChange(at, old, new, entry, too_high, passed))
            evidence = [entry.position if entry else charge.opened_by, *[passed.conflict] * (cause == ERASED_DENIAL)]
            subject = f"{charge.resource}/{charge.name}"
            version = entry.version if entry else 0
            yield Suspect(
                kind_of(cause, too_high), cause, at, amounts, evidence, [subject], charge.uid, version=version
            )


def lingering_suspects(
    account: Account, episode: Episode, pods: Iterable[Charge], at: int
) -> tuple[list[Suspect], list[Suspect]]:
    """Of these pods past their deletion time: those within their second grace period, and those past that too."""
    within, past, shape = list[Suspect](), list[Suspect](), account.shape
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
    if UNKNOWN in totals and episode.findings[UNKNOWN].confirmed:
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
