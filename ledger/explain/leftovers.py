"""What holds quota and does no more work. Nothing else is ever offered for deletion."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from ledger.books.recent import RecentHistory
from ledger.explain.answers import Leftover
from ledger.quota.costs import counted_resource
from ledger.quota.kinds import shown
from ledger.quota.objects import (
    CLAIMS,
    CRON_JOBS,
    DEPLOYMENTS,
    JOBS,
    PODS,
    REPLICA_SETS,
    SECRETS,
    Object,
    created_at,
    dig,
)
from ledger.quota.pods import is_finished
from ledger.quota.quantity import total
from ledger.quota.quotas import Quota
from ledger.quota.workloads import has_succeeded, helm_revisions, helm_secret, revision_of

_IN_USE = "kubernetes.io/pvc-protection"
_HISTORY_LIMITS = {True: "successfulJobsHistoryLimit", False: "failedJobsHistoryLimit"}


def read_leftovers(recent: RecentHistory, quota: Quota) -> Iterator[Leftover]:
    """The finders name objects by their keys, and leave it to this to see which of them the quota counts."""
    counted = {
        counted_resource(name) for name in quota.hard if name.startswith("count/") or counted_resource(name) != PODS
    }
    for resource, find in _FINDERS.items():
        if resource not in counted or recent.now.completeness.of_kind(resource, recent.at):
            continue
        for found in find(recent):
            shares = {key: quota.share(recent.live[key].holding_at(recent.at).read()) for key in found.objects}
            if held := {key: share for key, share in shares.items() if share}:
                yield replace(found, objects=tuple(map(shown, held)), amounts=total(held.values()))


def _finished_pods(recent: RecentHistory) -> Iterator[Leftover]:
    idle = [pod for pod in recent.now.of(PODS) if PODS not in pod.cost_at(recent.at)]
    pods = {key: pod for key, pod in _oldest_first(recent.objects(idle)) if is_finished(pod) and not _is_deleted(pod)}
    yield Leftover("finished-pods", tuple(pods), {}, None, tuple({pod["status"]["phase"]: 0 for pod in pods.values()}))


def _finished_jobs(recent: RecentHistory) -> Iterator[Leftover]:
    """Those that a CronJob keeps for good, by the field that says how many. Then all the others."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key, job in _oldest_first(recent.objects(recent.now.of(JOBS))):
        if (succeeded := has_succeeded(job)) is not None and not _is_deleted(job):
            owner, expires = recent.owner_of(key), dig(job, "spec", "ttlSecondsAfterFinished") is not None
            is_kept = owner.startswith(CRON_JOBS) and owner in recent.live and not expires
            # Whatever else owns a Job may run it again if it goes.
            if not owner or owner.startswith(CRON_JOBS):
                alike[(owner, _HISTORY_LIMITS[succeeded]) if is_kept else ("", "")].append(key)
    for (owner, field), jobs in alike.items():
        yield Leftover("finished-jobs", tuple(jobs), {}, shown(owner) if owner else None, (field,) * bool(owner))


def _old_replica_sets(recent: RecentHistory) -> Iterator[Leftover]:
    old: dict[str, Object] = {}
    for deployment in recent.now.of(DEPLOYMENTS):
        revisions = recent.objects(recent.owned_by(deployment.key, REPLICA_SETS))
        present = max(map(revision_of, revisions.values()), default=0)
        idle = (key for key, one in revisions.items() if dig(one, "spec", "replicas") == 0)
        old |= {
            k: revisions[k] for k in idle if 0 < revision_of(revisions[k]) < present and not recent.owned_by(k, PODS)
        }
    yield Leftover("old-replica-sets", tuple(key for key, _ in _oldest_first(old)), {})


def _helm_history(recent: RecentHistory) -> Iterator[Leftover]:
    for release, revisions in helm_revisions(secret.name for secret in recent.now.of(SECRETS)).items():
        keys = [f"{SECRETS}/{helm_secret(release, revision)}" for revision in revisions[:-1]]
        yield Leftover(
            "helm-history", tuple(key for key in keys if key in recent.live), {}, release, (str(revisions[-1]),)
        )


def _deleted_claims(recent: RecentHistory) -> Iterator[Leftover]:
    """Those that only finished pods still hold, and then the rest."""
    claims = {key: one for key, one in _oldest_first(recent.objects(recent.now.of(CLAIMS))) if _is_deleted(one)}
    pods = recent.objects(recent.now.of(PODS)) if claims else {}
    knows_pods = not recent.now.completeness.of_count(PODS, (), recent.at)
    users: dict[str, list[str]] = defaultdict(list)
    for key, pod in pods.items():
        for volume in dig(pod, "spec", "volumes") or ():
            name = (
                dig(volume, "persistentVolumeClaim", "claimName") or f"{pod['metadata']['name']}-{volume.get('name')}"
            )
            users[f"{CLAIMS}/{name}"].append(key)
    held = {
        key: users[key]
        for key, claim in claims.items()
        if knows_pods and users[key] and claim["metadata"].get("finalizers") == [_IN_USE]
        if all(is_finished(pods[user]) for user in users[key])
    }
    yield Leftover(
        "held-claims", tuple(held), {}, None, tuple({shown(pod): 0 for some in held.values() for pod in some})
    )
    rest = [key for key in claims if key not in held]
    finalizers = {name: 0 for key in rest for name in claims[key]["metadata"].get("finalizers") or ()}
    yield Leftover("stuck-claims", tuple(rest), {}, None, tuple(finalizers))


def _is_deleted(obj: Object) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def _oldest_first(objects: dict[str, Object]) -> list[tuple[str, Object]]:
    return sorted(objects.items(), key=lambda pair: created_at(pair[1]))


_FINDERS: dict[str, Callable[[RecentHistory], Iterator[Leftover]]] = {
    PODS: _finished_pods,
    JOBS: _finished_jobs,
    REPLICA_SETS: _old_replica_sets,
    SECRETS: _helm_history,
    CLAIMS: _deleted_claims,
}
