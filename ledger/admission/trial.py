"""Runs a manifest's steps against a namespace's quotas, changing nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ledger.admission.cluster import ClusterState
from ledger.admission.defaults import for_create
from ledger.admission.namespace import Namespace
from ledger.admission.verdict import AdmissionRequest, CountedQuota, Verdict, admit
from ledger.admission.workloads import ControllerStep, Template
from ledger.quota.holdings import Holding, holding
from ledger.quota.objects import Object
from ledger.quota.quantity import Amounts, add, largest


@dataclass
class Trial:
    """`refusal` is the first write that would be refused. The steps after it still count toward `peaks`.

    `peaks` has, for each of `quotas` in turn, the highest count of each name that a step raised.
    """

    quotas: Sequence[CountedQuota]
    peaks: list[Amounts]
    refusal: tuple[AdmissionRequest, Verdict] | None = None
    made: list[AdmissionRequest] = field(default_factory=list)

    def doubted(self) -> list[tuple[CountedQuota, str]]:
        pairs = zip(self.quotas, self.peaks, strict=True)
        return [(quota, name) for quota, peak in pairs for name in sorted(peak) if name in quota.doubted]


def run_trial(
    state: ClusterState,
    namespace: Namespace,
    quotas: Sequence[CountedQuota],
    first: AdmissionRequest,
    steps: Iterable[ControllerStep],
) -> Trial:
    """The manifest's own write, and then the steps of its controller."""
    runner = _Runner(state, namespace, quotas)
    runner.write_own(first)
    for step in steps:
        runner.take(step)
    return runner.trial


class _Runner:
    def __init__(self, state: ClusterState, namespace: Namespace, quotas: Sequence[CountedQuota]) -> None:
        self.state, self.namespace, self.quotas = state, namespace, list(quotas)
        self.ranges = namespace.limit_ranges()
        self.trial = Trial(quotas, [{} for _ in quotas])
        self._prepared: dict[tuple[str, str], tuple[AdmissionRequest, Holding]] = {}

    def write_own(self, request: AdmissionRequest) -> None:
        self._judge(request, self.quotas)
        self.trial.made.append(request)
        self.first_name = request.name
        old = None if request.old is None else self._holding(request.resource, request.old)
        new = self._holding(request.resource, request.new)
        self._move([quota.change(old, new) for quota in self.quotas], 1)

    def take(self, step: ControllerStep) -> None:
        for key in step.released:
            held = self.namespace.holdings[key]
            self._move([quota.change(held, None) for quota in self.quotas], 1)
        if step.stopgaps:
            stopgap, count = step.stopgaps
            self.take(ControllerStep(made=(stopgap,), ordinals=range(count)))
            self._move([quota.change(self._prepare(stopgap)[1], None) for quota in self.quotas], max(0, -count))
        if not step.made or not step.ordinals:
            return
        is_new = any(template[:2] not in self._prepared for template in step.made)
        changes: list[Amounts] = [{} for _ in self.quotas]
        for template in step.made:
            held = self._prepare(template)[1]
            changes = [
                add(change, quota.change(None, held)) for quota, change in zip(self.quotas, changes, strict=True)
            ]
        # Replicas are alike, so only the first and the first that doesn't fit need a verdict.
        fitting = min(
            (
                max(0, quota.room(name).nanos // amount.nanos)
                for quota, change in zip(self.quotas, changes, strict=True)
                for name, amount in change.items()
            ),
            default=len(step.ordinals),
        )
        for index in [0] * is_new + [fitting] * (fitting < len(step.ordinals)):
            quotas = [quota.moved(change, index) for quota, change in zip(self.quotas, changes, strict=True)]
            for template, name in zip(step.made, step.names(step.ordinals[index], self.first_name), strict=True):
                request, held = self._prepare(template)
                self._judge(AdmissionRequest(template.resource, name, request.new), quotas)
                quotas = [quota.moved(quota.change(None, held)) for quota in quotas]
        self._move(changes, len(step.ordinals))

    def _prepare(self, template: Template) -> tuple[AdmissionRequest, Holding]:
        resource, name = key = template[:2]
        if key not in self._prepared:
            new = for_create(resource, name, template.object, self.ranges, self.state.classes())
            self._prepared[key] = AdmissionRequest(resource, name, new), self._holding(resource, new)
            self.trial.made.append(self._prepared[key][0])
        return self._prepared[key]

    def _holding(self, resource: str, obj: Object) -> Holding:
        return holding(resource, obj, self.state.at, self.state.rules)

    def _judge(self, request: AdmissionRequest, quotas: Sequence[CountedQuota]) -> None:
        if self.trial.refusal is None:
            verdict = admit(request, quotas, self.ranges, self.state.at, self.state.rules)
            if verdict.allowed is False:
                self.trial.refusal = request, verdict

    def _move(self, changes: Sequence[Amounts], times: int) -> None:
        for index, change in enumerate(changes):
            quota = self.quotas[index] = self.quotas[index].moved(change, times)
            raised = {name: quota.used[name] for name, step in change.items() if step.nanos > 0 and name in quota.used}
            self.trial.peaks[index] = largest(self.trial.peaks[index], raised)
