"""Judges manifests in order, each on top of those that were admitted before it."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from ledger.admission import helm, hints
from ledger.admission.cluster import ClusterState
from ledger.admission.defaults import for_create, for_update, with_additions
from ledger.admission.manifests import Manifest
from ledger.admission.namespace import Namespace
from ledger.admission.plans import Plan, plan_for
from ledger.admission.trial import Trial
from ledger.admission.verdict import AdmissionRequest, CountedQuota, Verdict
from ledger.admission.workloads import MOST_PODS
from ledger.errors import LedgerError
from ledger.quota.objects import NAMESPACES, QUOTAS, WORKLOADS, dig
from ledger.quota.refusals import EXCEEDED

MOST_NODES = 5_000

Outlook = Literal["fits", "unchanged", "slow", "stuck", "refused"]


@dataclass
class Outcome:
    """`action` is what an admitted manifest did, in kubectl's words. `refused` is the write that was turned down."""

    KEYS: ClassVar = ("kind", "namespace", "name", "allowed", "message", "hint", "outlook")

    kind: str
    namespace: str | None
    name: str
    allowed: bool | None
    action: str = ""
    message: str | None = None
    hints: list[str] = field(default_factory=list)
    refused: tuple[AdmissionRequest, Verdict] | None = None
    # Of a workload that changes nothing, or whose rollout is too high only at its peak.
    course: Outlook | None = None

    @property
    def hint(self) -> str | None:
        return " ".join(self.hints) or None

    @property
    def outlook(self) -> Outlook | None:
        return None if self.allowed is None else self.course or ("fits" if self.allowed else "refused")


def check_all(
    state: ClusterState, manifests: Sequence[Manifest], flag: str | None, release: str | None, *, slow_passes: bool
) -> list[Outcome]:
    """With a `release`, the last outcome is that of the Secret in which Helm would store it."""
    outcomes = []
    for manifest in manifests:
        if helm.is_left_out(manifest):
            hint = f"Not counted: an install or upgrade never makes a {manifest.hooks[0]} hook."
            outcomes.append(
                Outcome(manifest.kind, state.locate(manifest, flag)[1].name or None, manifest.name, True, hints=[hint])
            )
        else:
            outcomes.append(check(state, manifest, flag, slow_passes=slow_passes))
    if release or helm.is_chart(manifests):
        place = flag or next((outcome.namespace for outcome in outcomes if outcome.namespace), "default")
        stored = check(state, helm.next_revision(state, place, release or "release"), None)
        if release:
            outcomes.append(stored)
        elif stored.refused and stored.refused[1].reason == EXCEEDED:
            outcomes[-1].hints.append(hints.NO_ROOM_FOR_HELM)
    return outcomes


def check(
    state: ClusterState, manifest: Manifest, flag: str | None, *, applying: bool = False, slow_passes: bool = False
) -> Outcome:
    """`flag` is the value of -n. Unless the manifest is refused, `state` changes as the cluster would."""
    resource, namespace = state.locate(manifest, flag)
    outcome = Outcome(manifest.kind, None if resource == NAMESPACES else namespace.name or None, manifest.name, True)
    if state.is_sandbox and resource != NAMESPACES:
        state.ensure_exists(namespace)
    request = _request(state, namespace, resource, manifest)
    if obstacle := _obstacle(state, namespace, request):
        outcome.allowed, outcome.refused, outcome.message = False, (request, obstacle), obstacle.message
        return outcome
    if dig(request.old, "metadata", "deletionTimestamp"):
        outcome.hints.append("An object of this name is still being deleted, so this counts as an update of that one.")
    name = state.free_name(namespace, resource, manifest.name) if manifest.generated else manifest.name
    plan = plan_for(state, namespace, request, name, applying=applying)
    if outcome.namespace:
        _judge(plan, outcome, slow_passes=slow_passes)
    if outcome.allowed is not False:
        if plan.replicas > MOST_PODS:
            raise LedgerError(f"{manifest.origin}: the ledger follows at most {MOST_PODS:,} pods of one workload")
        outcome.action = (
            "created" if request.old is None else "unchanged" if request.new == request.old else "configured"
        )
        plan.carry_out()
        outcome.name = name if applying else manifest.name
    return outcome


def _request(state: ClusterState, namespace: Namespace, resource: str, manifest: Manifest) -> AdmissionRequest:
    name, ranges = manifest.name, namespace.limit_ranges()
    old = None if manifest.generated else namespace.get((resource, name))
    if old is None:
        return AdmissionRequest(resource, name, for_create(resource, name, manifest.object, ranges, state.classes()))
    wanted = manifest.object if state.is_sandbox else with_additions(manifest.object, old)
    return AdmissionRequest(resource, name, for_update(resource, name, wanted, old, ranges), old)


def _obstacle(state: ClusterState, namespace: Namespace, request: AdmissionRequest) -> Verdict | None:
    if request.old is not None or request.resource == NAMESPACES or not namespace.name:
        return None
    if state.is_absent(namespace):
        return Verdict(False, f'namespaces "{namespace.name}" not found')
    if dig(namespace.get((NAMESPACES, namespace.name)), "metadata", "deletionTimestamp"):
        text = f"unable to create new content in namespace {namespace.name} because it is being terminated"
        return Verdict(False, f'{request.resource} "{request.name}" is forbidden: {text}')
    return None


def _judge(plan: Plan, outcome: Outcome, *, slow_passes: bool) -> None:
    state, namespace = plan.state, plan.namespace
    shared = list(state.shared_counts(namespace))
    pairs = [*namespace.quotas({(own.resource, own.name) for own, _ in shared}), *shared]
    ours, theirs = [own for own, _ in pairs], [reported for _, reported in pairs]
    trial = plan.trial(ours)
    outcome.refused, outcome.message = trial.refusal, trial.refusal[1].message if trial.refusal else None
    outcome.allowed = False if trial.refusal else None if trial.doubted() else True
    if trial.refusal and (stale := _stale_source(state, namespace, trial.refusal[1])):
        outcome.allowed = outcome.refused = outcome.message = None
        outcome.hints += [stale, hints.how_to_complete(state, f"{QUOTAS},{trial.refusal[0].resource}")]
        return
    outcome.hints += hints.on_refusal(trial, namespace)
    if plan.workload is not None:
        _judge_workload(plan, trial, outcome)
    if outcome.course == "slow" and slow_passes:
        outcome.allowed, outcome.refused, outcome.message = True, None, None
    outcome.hints += hints.on_doubt(trial, state, namespace)
    if outcome.allowed and not plan.changes_nothing and (unknown := _unknown_quotas(state, namespace, plan.request)):
        outcome.allowed = None
        outcome.hints += [f"The ledger can't tell which quotas apply, because {unknown[0]}."]
        outcome.hints += [hints.how_to_complete(state, unknown[1])]
    if theirs != ours and any(own is not reported for own, reported in pairs):
        outcome.hints += hints.on_kubernetes(trial, plan.trial(theirs))
    if outcome.allowed:
        outcome.hints += hints.on_blind_spots(trial, state, namespace)


def _judge_workload(plan: Plan, trial: Trial, outcome: Outcome) -> None:
    workload, quotas = plan.workload, trial.quotas
    assert workload is not None
    lacks_room = trial.refusal and trial.refusal[1].reason == EXCEEDED and trial.refusal[0] is not plan.request
    at_peak = bool(lacks_room) and workload.is_rolling()
    if plan.changes_nothing and outcome.allowed:
        outcome.course = "unchanged"
    elif at_peak and _surely_fits(plan.trial_at_rest(quotas)):
        outcome.course = "slow" if _surely_fits(plan.patient().trial(quotas)) else "stuck"
    outcome.hints += hints.on_rollout(plan, outcome.course)
    if lacks_room and not outcome.course:
        fitting, bound = _most_that_fit(plan, quotas, plan.replicas), "At most " if trial.doubted() else ""
        outcome.hints.append(f"{bound}{fitting} of {plan.replicas} replicas would fit{' at that peak' * at_peak}.")
    elif outcome.allowed and workload.wanted() is None and not plan.state.is_sandbox:
        if (nodes := _most_that_fit(plan, quotas, MOST_NODES)) < MOST_NODES:
            outcome.allowed = None
            outcome.hints.append(f"The ledger can't tell how many nodes it would run on: it fits on up to {nodes}.")
    elif outcome.allowed and plan.most > plan.replicas and plan.with_replicas(plan.most).trial_at_rest(quotas).refusal:
        fitting = _most_that_fit(plan, quotas, plan.most, Plan.trial_at_rest)
        outcome.hints.append(f"Its autoscaler may ask for {plan.most} replicas, and only {fitting} would fit.")


def _surely_fits(trial: Trial) -> bool:
    return trial.refusal is None and not trial.doubted()


def _stale_source(state: ClusterState, namespace: Namespace, verdict: Verdict) -> str | None:
    stale = {} if namespace.get((QUOTAS, verdict.source or "")) else state.wide.stale_quotas
    reason = (stale | namespace.stale_quotas).get(verdict.source or "") if verdict.reason != "limit-range" else None
    return reason and f"The ledger can't tell: quota {verdict.source} as last seen would refuse it, but {reason}."


def _unknown_quotas(state: ClusterState, namespace: Namespace, request: AdmissionRequest) -> tuple[str, str] | None:
    """Why a quota that is not on record could refuse this write, and the kinds to list."""
    if (
        request.old is not None
        and request.old["spec"] == request.new["spec"]
        and request.resource not in WORKLOADS.values()
    ):
        return None
    if reason := namespace.why_incomplete(QUOTAS, ()) or min(namespace.stale_quotas.values(), default=None):
        return reason, f"namespaces,{QUOTAS},limitranges,pods"
    for quota in state.shared_quotas():
        if reason := state.why_stale(quota):
            return f"{quota.kind.name} {quota.name} may select it, and {reason}", f"{NAMESPACES},{quota.resource}"
    if not all(map(namespace.knows_labels, state.shared_quotas())):
        return f"the present labels of namespace {namespace.name} are not on record", NAMESPACES
    return None


def _most_that_fit(
    plan: Plan,
    quotas: Sequence[CountedQuota],
    most: int,
    run: Callable[[Plan, Sequence[CountedQuota]], Trial] = Plan.trial,
) -> int:
    return bisect_left(range(1, most + 1), True, key=lambda count: bool(run(plan.with_replicas(count), quotas).refusal))
