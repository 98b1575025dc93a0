"""What would follow from one manifest: its own write, and then the steps of the controllers that act on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ledger.admission.cluster import ClusterState
from ledger.admission.defaults import for_create
from ledger.admission.namespace import Namespace
from ledger.admission.trial import Trial, run_trial
from ledger.admission.verdict import AdmissionRequest, CountedQuota
from ledger.admission.workloads import ControllerStep, Workload, claims_made_for, owned_by, with_claims
from ledger.journal.template_digest import DIGEST
from ledger.quota.objects import AUTOSCALERS, CRON_JOBS, JOBS, PODS, RESOURCE_CLAIM_TEMPLATES, WORKLOADS, Object, dig
from ledger.quota.workloads import template_of

_RUN_SETTINGS = ("parallelism", "completions", "suspend", "concurrencyPolicy")


@dataclass(frozen=True)
class Plan:
    """`workload` is the manifest's own, or the one that it scales. `most` is as far as an autoscaler may take that."""

    state: ClusterState
    namespace: Namespace
    request: AdmissionRequest
    name: str
    workload: Workload | None = None
    replicas: int = 0
    most: int = 0

    @cached_property
    def steps(self) -> list[ControllerStep]:
        if self.workload:
            return [] if self._repeats_a_run() else list(self.workload.steps(self.replicas))
        is_new_pod = self.request.resource == PODS and self.request.old is None
        claims = claims_made_for(self.request.new, self.namespace.objects(RESOURCE_CLAIM_TEMPLATES))
        return [ControllerStep(made=tuple(claims))] if is_new_pod else []

    @property
    def changes_nothing(self) -> bool:
        """Said only of a workload, since little of any other kind is stored."""
        if self.workload is None or self.workload.replaced or self.workload.resource != self.request.resource:
            return False
        return self.request.old is not None and not any(s.released or (s.made and s.ordinals) for s in self.steps)

    @property
    def has_digests(self) -> bool:
        return _has_digests(self.namespace, self.request)

    def _repeats_a_run(self) -> bool:
        """A Job that is applied again doesn't run again, and a CronJob goes on as it would have."""
        old, new = self.request.old, self.request.new
        if (
            self.workload is None
            or self.workload.replaced
            or old is None
            or self.request.resource not in (JOBS, CRON_JOBS)
        ):
            return False
        return all(given in (None, kept) for given, kept in zip(_settings(new), _settings(old), strict=True)) and (
            bool(new["spec"].get("suspend")) == bool(old["spec"].get("suspend"))
        )

    def trial(self, quotas: Sequence[CountedQuota]) -> Trial:
        return run_trial(self.state, self.namespace, quotas, self.request, self.steps)

    def with_replicas(self, replicas: int) -> "Plan":
        return replace(self, replicas=replicas)

    def patient(self) -> "Plan":
        assert self.workload is not None
        return replace(self, workload=replace(self.workload, patient=True))

    def trial_at_rest(self, quotas: Sequence[CountedQuota]) -> Trial:
        """As if all the old pods were gone before the first new one came."""
        assert self.workload is not None
        if not self.workload.is_rolling():
            return self.trial(quotas)
        gone = with_claims(ControllerStep((*self.workload.outdated(), *self.workload.terminating())), self.namespace)
        made = (step._replace(released=(), stopgaps=None) for step in self.steps)
        return run_trial(self.state, self.namespace, quotas, self.request, [gone, *made])

    def carry_out(self) -> None:
        """Change the state as the cluster would."""
        state, namespace, steps, pod = self.state, self.namespace, self.steps, self.name
        state.put(namespace, (self.request.resource, self.name), self.request.new)
        for step in steps:
            for key in step.released:
                state.remove(namespace, key, by_controller=True)
            ranges, classes = namespace.limit_ranges(), state.classes()
            made = [(each, for_create(each.resource, each.name, each.object, ranges, classes)) for each in step.made]
            for ordinal in step.ordinals:
                for template, obj in made:
                    resource, name = template.resource, template.name_of(ordinal)
                    name = state.free_name(namespace, resource, name) if template.generated else name
                    pod = name if resource == PODS else pod
                    owned = obj | {"metadata": obj["metadata"] | owned_by("Pod", pod)} if template.of_pod else obj
                    state.put(namespace, (resource, pod * template.of_pod + name), owned, by_controller=True)


def plan_for(
    state: ClusterState, namespace: Namespace, request: AdmissionRequest, name: str, *, applying: bool
) -> Plan:
    """No autoscaler acts in the sandbox."""
    plan, resource, spec = Plan(state, namespace, request, name), request.resource, request.new["spec"]
    if resource == AUTOSCALERS and not applying:
        target = _target_of(spec)
        if (scaled := namespace.get(target)) is None or not template_of(scaled["spec"]):
            return plan
        workload, autoscalers = Workload(*target, scaled["spec"], namespace, replaced=False), [spec]
    elif resource in WORKLOADS.values():
        workload = Workload(resource, name, spec, namespace, _replaces(namespace, request, applying=applying))
        specs = (each["spec"] for each in namespace.objects(AUTOSCALERS).values())
        autoscalers = [] if applying else [each for each in specs if _target_of(each) == (resource, name)]
    else:
        return plan
    replicas = 1 if (wanted := workload.wanted()) is None else wanted
    if not (autoscalers and replicas):  # An autoscaler leaves alone what is scaled to zero.
        return replace(plan, workload=workload, replicas=replicas)
    least, most = autoscalers[0].get("minReplicas") or 1, autoscalers[0].get("maxReplicas") or 0
    return replace(plan, workload=workload, replicas=max(replicas, least), most=most)


def _target_of(autoscaler: Object) -> tuple[str, str]:
    target = autoscaler.get("scaleTargetRef") or {}
    return WORKLOADS.get(target.get("kind") or "", ""), target.get("name") or ""


def _replaces(namespace: Namespace, request: AdmissionRequest, *, applying: bool) -> bool:
    """Without both digests, a check counts on a rollout, and the sandbox goes by the parts that are stored."""
    old, new = dig(request.old, "spec") or {}, request.new["spec"]
    if _has_digests(namespace, request):
        return bool(old[DIGEST] != new[DIGEST])
    return not applying or template_of(old) != template_of(new)


def _has_digests(namespace: Namespace, request: AdmissionRequest) -> bool:
    both = all(dig(obj, "spec", DIGEST) for obj in (request.old, request.new))
    return both and namespace.is_current((request.resource, request.name))


def _settings(workload: Object) -> list[object]:
    specs = (workload["spec"], dig(workload, "spec", "jobTemplate", "spec") or {})
    return [spec.get(name) for spec in specs for name in _RUN_SETTINGS]
