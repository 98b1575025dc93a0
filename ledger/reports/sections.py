"""The sections of a report and of a what-if, in order, each with its columns."""


def _columns(*lines: str) -> tuple[str, ...]:
    return tuple(" ".join(lines).split())


_MEASURES = "peak peak_at peak_position mean p95 measured_seconds full_seconds over_seconds"
_EXCESS = "over_since over_position over_used over_hard maybe_over_seconds"
_HOURS = "unit held_hours unused_hours held_exact unused_exact"
_EVIDENCE = "complete unknown_seconds reason"

SECTIONS = {
    "summary": _columns(
        "cluster namespace verdict since until held exceeded unknown findings unconfirmed caveats",
        "rules rules_version horizon position hash command",
    ),
    "verdicts": _columns("cluster namespace quota verdict exceeded causes unknown complete reason"),
    "quotas": _columns(
        "cluster namespace quota resource verdict hard hard_min hard_max",
        _MEASURES,
        "over_admitted_seconds over_lowered_seconds over_unexplained_seconds",
        _EXCESS,
        _HOURS,
        _EVIDENCE,
    ),
    "findings": _columns(
        "id cluster namespace quota kind cause since until count count_in_period summary advice upstream evidence",
        "confirmed",
    ),
    "refusals": _columns(
        "cluster namespace workload actor reason quota count first_at last_at first_position last_position message"
    ),
    "changes": _columns("cluster namespace kind name at operation actor person change before after position"),
    "no-quota": _columns("cluster namespace since until seconds peak_pods position complete"),
    "chargeback": _columns("cluster namespace group resource", _HOURS, "price held_cost unused_cost complete"),
    "coverage": _columns("cluster kind batch source origin namespace resource since until by at detail position"),
}

WHAT_IF_SECTIONS = {
    "quotas": _columns(
        "cluster namespace quota resource since until verdict hard",
        _MEASURES,
        _EXCESS,
        "requests",
        _HOURS,
        _EVIDENCE,
        "note",
    ),
    "requests": _columns(
        "cluster namespace quota at position actor operation object workload",
        "reason resource requested used hard complete",
    ),
}
