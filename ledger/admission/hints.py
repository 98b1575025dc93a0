"""Advice that goes beside a verdict. The API server's own text stays in the message."""

from collections.abc import Iterator

from ledger.admission.cluster import ClusterState
from ledger.admission.namespace import Namespace
from ledger.admission.plans import Plan
from ledger.admission.trial import Trial
from ledger.admission.verdict import CountedQuota
from ledger.quota.limit_ranges import join_reasons, violations
from ledger.quota.objects import CLAIMS, LIMIT_RANGES, PODS, RESOURCE_CLAIM_TEMPLATES, RUNTIME_CLASSES
from ledger.quota.quantity import ZERO
from ledger.quota.shared import SHARED_KINDS
from ledger.wording import counted

NO_ROOM_FOR_HELM = (
    "Helm also stores each revision of a release in a Secret, and one more would not fit. "
    "To count it, give --helm-release NAME."
)


def how_to_complete(state: ClusterState, kinds: str) -> str:
    if state.remedy:
        return f"It needs what `kubectl get {kinds}` shows. {state.remedy}"
    return f"Use --live, or run `kubectl get {kinds} -A -o json | ledger import - --at 0s -A --kinds {kinds}`."


def on_refusal(trial: Trial, namespace: Namespace) -> Iterator[str]:
    if trial.refusal is None:
        return
    request, verdict = trial.refusal
    if verdict.reason == "invalid":
        for name, spec in sorted(namespace.limit_ranges().items()):
            if reasons := violations(spec, request.resource, request.new):
                yield f"It also breaks LimitRange {name}: {join_reasons(reasons)}."
        origin = ", or give a limit: a LimitRange fills in any that is left out" * bool(namespace.limit_ranges())
        yield f"Lower the request{origin}."
    elif verdict.reason == "limit-range":
        yield f"The bounds are those of LimitRange {verdict.source}."
    elif verdict.reason == "must-specify":
        yield "Name these in every container, or give the namespace a LimitRange with defaults."
    for quota, peak in zip(trial.quotas, trial.peaks, strict=True):
        missing = [
            f"{'at least ' * (name in quota.doubted)}{short.spelt_like(quota.hard[name])} more {name}"
            for name, highest in sorted(peak.items())
            if (short := highest - quota.doubted.get(name, ZERO) - quota.hard[name]).nanos > 0
        ]
        if missing:
            yield f"{_title(quota)} needs {' and '.join(missing)}."


def on_doubt(trial: Trial, state: ClusterState, namespace: Namespace) -> Iterator[str]:
    if doubted := trial.doubted():
        quota, name = doubted[0]
        names = ", ".join(sorted({name for other, name in doubted if other is quota}))
        reason, resources = state.why_doubted(namespace, quota, name)
        opening = "The ledger can't tell: its" if trial.refusal is None else "The ledger's"
        yield f"{opening} count of {names} in {_title(quota, 'quota')} is incomplete, because {reason}."
        yield how_to_complete(state, resources)


def on_kubernetes(ours: Trial, theirs: Trial) -> Iterator[str]:
    """Whether the API server, going by each quota's status, would answer otherwise."""
    unsure = ours.refusal is None and bool(ours.doubted())
    if (ours.refusal is None) == (theirs.refusal is None) and not unsure:
        return
    if unsure:
        yield f"By the last status that Kubernetes reported, it would be {'refused' if theirs.refusal else 'admitted'}."
        return
    differences = [
        f"{what} {name}={shown.get(name, 'nothing')} in quota {own.name}, not {true[name]}"
        for own, other, peak in zip(ours.quotas, theirs.quotas, ours.peaks, strict=True)
        for what, true, shown in (("counts", own.used, other.used), ("enforces", own.hard, other.hard))
        for name in sorted(peak)
        if shown.get(name) != true[name]
    ]
    because = f", because of a miscount: it {', and '.join(differences)}" if differences else ""
    if theirs.refusal:
        yield f"Kubernetes would refuse it for now{because}."
        yield f"It would say: {theirs.refusal[1].message}."
    else:
        yield f"Kubernetes would admit it for now{because}."


def on_rollout(plan: Plan, course: str | None) -> Iterator[str]:
    if plan.workload is None or not plan.workload.is_rolling():
        return
    pods = counted(len(plan.workload.outdated()), "pod")
    yield f"Counted as a rolling update of {pods} at its peak, terminating ones included."
    if course == "slow":
        yield "Only that peak is too high: it would get through slowly, as its controller retries."
    elif course == "stuck":
        yield (
            "It would fit once the old pods are gone, but it would deadlock: no more of them may go until a new one "
            "runs, and that has no room. Raise maxUnavailable, or the limit."
        )
    if course and not plan.has_digests:
        yield "The ledger can't see whether the template changed, so it counts on a rollout."


def on_blind_spots(trial: Trial, state: ClusterState, namespace: Namespace) -> Iterator[str]:
    """What the verdict had to take as absent."""
    sized = [request for request in trial.made if request.resource in (PODS, CLAIMS)]
    if sized and not namespace.limit_ranges() and namespace.why_incomplete(f"count/{LIMIT_RANGES}", ()):
        yield "No LimitRange is on record here, so none was applied."
    for request in sized:
        name = request.new["spec"].get("runtimeClassName")
        if name and not request.new["spec"].get("overhead") and state.wide.get((RUNTIME_CLASSES, name)) is None:
            yield f"RuntimeClass {name} is not on record, so no overhead was counted."
        for name in (
            claim.get("resourceClaimTemplateName") for claim in request.new["spec"].get("resourceClaims") or ()
        ):
            if name and namespace.get((RESOURCE_CLAIM_TEMPLATES, name)) is None:
                yield f"ResourceClaimTemplate {name} is not on record, so its devices were not counted."


def _title(quota: CountedQuota, plain: str = "Quota") -> str:
    if quota.part_of:
        return f"{SHARED_KINDS[quota.part_of[0]].name} {quota.part_of[1]}"
    return f"{quota.kind.name if quota.shared else plain} {quota.name}"
