"""Judges manifests in order, each on top of those that were admitted before it."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ledger.admission import hints
from ledger.admission.cluster import ClusterState
from ledger.admission.defaults import for_create, for_update, with_additions
from ledger.admission.manifests import Manifest
from ledger.admission.namespace import Namespace
from ledger.admission.trial import Trial, run_trial
from ledger.admission.verdict import AdmissionRequest, CountedQuota, Verdict
from ledger.admission.workloads import ControllerStep, Workload
from ledger.errors import LedgerError
from ledger.quota.objects import NAMESPACES, QUOTAS, WORKLOADS, Object, dig

MOST_PODS = 20_000
MOST_NODES = 5_000


@dataclass
class Outcome:
    """`action` is what an admitted manifest did, in kubectl's words. `refused` is the write that was turned down."""

    KEYS: ClassVar = ("kind", "namespace", "name", "allowed", "message", "hint")

    kind: str
    namespace: str | None
    name: str
    allowed: bool | None
    action: str = ""
    message: str | None = None
    hints: list[str] = field(default_factory=list)
    refused: tuple[AdmissionRequest, Verdict] | None = None

    @property
    def hint(self) -> str | None:
        return " ".join(self.hints) or None


def check(state: ClusterState, manifest: Manifest, flag: str | None, *, applying: bool = False) -> Outcome:
    """`flag` is the value of -n. Unless the manifest is refused, `state` changes as the cluster would.

    The ledger stores no images, so it can't see whether a template changed: a check counts on a rollout, while
    `applying` to the sandbox rolls out only a change that it can see.
    """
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
    workload, replicas = None, 0
    if resource in WORKLOADS.values():
        replaced = not applying or _template(request.old) != _template(request.new)
        workload = Workload(resource, name, request.new["spec"], namespace, replaced)
        replicas = 1 if (wanted := workload.wanted()) is None else wanted
    steps = list(workload.steps(replicas)) if workload else []
    if outcome.namespace:
        _judge(state, namespace, request, workload, replicas, steps, outcome)
    if outcome.allowed is not False:
        if replicas > MOST_PODS:
            raise LedgerError(f"{manifest.origin}: the ledger follows at most {MOST_PODS:,} pods of one workload")
        outcome.action = (
            "created" if request.old is None else "unchanged" if request.new == request.old else "configured"
        )
        state.put(namespace, (resource, name), request.new)
        _take_steps(state, namespace, steps)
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


def _judge(
    state: ClusterState,
    namespace: Namespace,
    request: AdmissionRequest,
    workload: Workload | None,
    replicas: int,
    steps: Sequence[ControllerStep],
    outcome: Outcome,
) -> None:
    pairs, shared = list(namespace.quotas()), list(state.shared_counts(namespace))
    ours, theirs = [own for own, _ in pairs] + shared, [reported for _, reported in pairs] + shared
    trial = run_trial(state, namespace, ours, request, steps)
    outcome.refused, outcome.message = trial.refusal, trial.refusal[1].message if trial.refusal else None
    outcome.allowed = False if trial.refusal else None if trial.doubted() else True
    if trial.refusal and (stale := _stale_source(namespace, trial.refusal[1])):
        outcome.allowed = outcome.refused = outcome.message = None
        outcome.hints += [stale, hints.how_to_complete(state, f"{QUOTAS},{trial.refusal[0].resource}")]
        return
    outcome.hints += hints.on_refusal(trial, namespace)
    if workload is not None:
        lacks_room = trial.refusal and trial.refusal[1].reason == "exceeded-quota" and trial.refusal[0] is not request
        at_peak = bool(lacks_room) and workload.is_rolling()
        fits_at_rest = at_peak and _fits_without_overlap(state, ours, request, workload, replicas)
        outcome.hints += hints.on_rollout(workload, fits_at_rest=fits_at_rest)
        if lacks_room:
            fitting = _most_that_fit(state, ours, request, workload, replicas)
            bound = "At most " if trial.doubted() else ""
            outcome.hints.append(f"{bound}{fitting} of {replicas} replicas would fit{' at that peak' * at_peak}.")
        elif outcome.allowed and workload.wanted() is None and not state.is_sandbox:
            nodes = _most_that_fit(state, ours, request, workload, MOST_NODES)
            if nodes < MOST_NODES:
                outcome.allowed = None
                outcome.hints.append(f"The ledger can't tell how many nodes it would run on: it fits on up to {nodes}.")
    outcome.hints += hints.on_doubt(trial, state, namespace)
    if outcome.allowed and (unknown := _unknown_quotas(state, namespace, request)):
        outcome.allowed = None
        outcome.hints += [f"The ledger can't tell which quotas apply, because {unknown[0]}."]
        outcome.hints += [hints.how_to_complete(state, unknown[1])]
    if theirs != ours and any(own is not reported for own, reported in pairs):
        outcome.hints += hints.on_kubernetes(trial, run_trial(state, namespace, theirs, request, steps))
    if outcome.allowed:
        outcome.hints += hints.on_blind_spots(trial, state, namespace)


def _stale_source(namespace: Namespace, verdict: Verdict) -> str | None:
    reason = namespace.stale_quotas.get(verdict.source or "") if verdict.reason != "limit-range" else None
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
    if state.shared_quotas() and not namespace.knows_labels():
        return f"the present labels of namespace {namespace.name} are not on record", NAMESPACES
    return None


def _most_that_fit(
    state: ClusterState, quotas: Sequence[CountedQuota], own: AdmissionRequest, workload: Workload, most: int
) -> int:
    def trial(replicas: int) -> Trial:
        return run_trial(state, workload.namespace, quotas, own, workload.steps(replicas))

    return bisect_left(range(1, most + 1), True, key=lambda replicas: trial(replicas).refusal is not None)


def _fits_without_overlap(
    state: ClusterState, quotas: Sequence[CountedQuota], own: AdmissionRequest, workload: Workload, replicas: int
) -> bool:
    made = [step._replace(released=()) for step in workload.steps(replicas)]
    trial = run_trial(state, workload.namespace, quotas, own, [ControllerStep(tuple(workload.running())), *made])
    return trial.refusal is None and not trial.doubted()


def _template(workload: Object | None) -> Object | None:
    template: Object | None = dig(workload, "spec", "template") or dig(workload, "spec", "jobTemplate")
    return template


def _take_steps(state: ClusterState, namespace: Namespace, steps: Iterable[ControllerStep]) -> None:
    for step in steps:
        for key in step.released:
            state.remove(namespace, key, by_controller=True)
        ranges, classes = namespace.limit_ranges(), state.classes()
        made = [(each, for_create(each.resource, each.name, each.object, ranges, classes)) for each in step.made]
        for ordinal in step.ordinals:
            for template, obj in made:
                resource, name = template.resource, template.name_of(ordinal)
                name = state.free_name(namespace, resource, name) if template.generated else name
                state.put(namespace, (resource, name), obj, by_controller=True)
