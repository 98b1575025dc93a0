"""What a write changed in a workload, and who is behind a controller's writes."""

from collections.abc import Iterator

from ledger.books.recent import RecentHistory
from ledger.explain.answers import Actor, Origin
from ledger.fold.bodiless import is_whole
from ledger.fold.state import TWIN_WINDOW
from ledger.fold.versions import Version
from ledger.journal.observations import LISTED, LISTING, WATCHED, WRITE, Entry, read_part
from ledger.journal.template_digest import DIGEST
from ledger.quota.kinds import shown
from ledger.quota.objects import AUTOSCALERS, Object, dig
from ledger.quota.owners import LONGEST_CHAIN
from ledger.quota.workloads import template_of
from ledger.times import SECOND

_ACCOUNT = "system:serviceaccount:kube-system:"
_AUTOSCALER = f"{_ACCOUNT}horizontal-pod-autoscaler"
_MANAGER = "system:kube-controller-manager"
# Those that act for an object's owner. A pod that a node or an eviction removes says nothing of its owner.
_FOR_OWNERS = {_MANAGER, f"{_ACCOUNT}generic-garbage-collector"} | {
    f"{_ACCOUNT}{name}-controller"
    for name in ("replicaset", "deployment", "statefulset", "daemon-set", "job", "cronjob", "replication")
}
_SETTINGS = ("replicas", "parallelism", "completions", "suspend", "paused", "minReplicas", "maxReplicas")


def actor_of(entry: Entry) -> Actor | None:
    client = read_part(entry.client)
    arn, session = (next(iter(client.get(extra) or ()), None) for extra in ("arn", "sessionName"))
    actor = Actor(entry.actor, client.get("impersonatedUser"), arn, session, client.get("userAgent"))
    return actor if entry.actor else None


def is_outsider(actor: Actor) -> bool:
    """Whether this is neither admission nor the quota controller, which alone should write a quota's status."""
    return actor.username not in ("system:apiserver", _MANAGER, f"{_ACCOUNT}resourcequota-controller")


def acts_for_owners(actor: str) -> bool:
    return actor in _FOR_OWNERS


def origin_of(recent: RecentHistory, entry: Entry, owner: str | None) -> Origin | None:
    """None where the actor acted for themselves, or the ledger doesn't hold the change that was behind it."""
    through: list[str] = []
    while (behind := _acted_for(recent, entry, owner)) and len(through) < LONGEST_CHAIN:
        if (edit := next(edits(recent, behind, entry.at), None)) is None:
            return None
        through.append(shown(behind))
        entry, owner = edit[0], recent.owner_of(behind)
    actor = actor_of(entry)
    return Origin(actor, entry.at, entry.position, tuple(through)) if through and actor else None


def last_changed_by(recent: RecentHistory, subject: str) -> Origin | None:
    """Who is behind an object as it stands."""
    if (edit := next(edits(recent, subject, recent.at), None)) is None:
        return None
    entry = edit[0]
    if origin := origin_of(recent, entry, recent.owner_of(subject)):
        return origin._replace(through=(shown(subject), *origin.through))
    actor = actor_of(entry)
    return actor and Origin(actor, entry.at, entry.position, (shown(subject),))


def _acted_for(recent: RecentHistory, entry: Entry, owner: str | None) -> str | None:
    user = read_part(entry.client).get("impersonatedUser") or entry.actor
    if entry.subresource == "scale" and user in (_AUTOSCALER, _MANAGER):
        return _autoscaler_of(recent, entry)
    is_operator = entry.operation == "create" and (not user or user.startswith("system:serviceaccount:"))
    return owner if entry.subresource != "status" and (user in _FOR_OWNERS or is_operator) else None


def _autoscaler_of(recent: RecentHistory, scale: Entry) -> str | None:
    keys = [charge.key for charge in recent.now.of(AUTOSCALERS)]
    for name, version in sorted(recent.stored.versions(keys, scale.at).items()):
        target = read_part(version.spec).get("scaleTargetRef") or {}
        if recent.key_of(f"{target.get('kind')}/{target.get('name')}") == scale.key:
            return name
    return None


def edits(recent: RecentHistory, subject: str, until: int) -> Iterator[tuple[Entry, str]]:
    """The writes that changed an object, newest first, each with what it did."""
    # An event is dated when its answer has been sent, so a controller's reaction can be dated before its cause.
    writes = recent.writes(subject, min(until + SECOND, recent.at))
    for index, entry in enumerate(writes):
        # The scheduler only places a pod that someone else asked for.
        if entry.type in (LISTED, LISTING) or entry.subresource == "binding" or (entry.received or entry.at) > until:
            continue
        if index + 1 < len(writes) and _only_adds_the_body(entry, writes[index + 1]):
            continue
        if action := what_changed(recent, entry, subject, writes[index + 1 :]):
            yield entry, action


def _only_adds_the_body(copy: Entry, write: Entry) -> bool:
    """The write names who made it, and a watch's copy does not."""
    if copy.type != WATCHED or write.type != WRITE or is_whole(write) or copy.at - write.at > TWIN_WINDOW:
        return False
    return (
        write.version == copy.version
        if write.version
        else (write.operation == "create") == (copy.operation == "create")
    )


def what_changed(recent: RecentHistory, entry: Entry, subject: str, earlier: list[Entry]) -> str | None:
    """None for a write that left the spec as it was, such as a label, or the same manifest applied again."""
    spec = read_part(entry.spec)
    if entry.operation == "create":
        return "created" + (f" with replicas {spec['replicas']}" if "replicas" in spec else "")
    if entry.operation == "delete":
        return "deleted"
    old = recent.version(subject, entry.at - 1)
    if entry.subresource == "scale":
        was, now = _replicas(old, earlier), scaled_to(entry)
        return (
            "scaled" if now is None else None if was == now else f"scaled{f' from {was}' * (was is not None)} to {now}"
        )
    if old is None or old.gone or not old.metadata or not entry.metadata:
        return "updated"
    before = dict(read_part(old.spec))
    raised = (read_part(entry.metadata).get("generation") or 0) - (read_part(old.metadata).get("generation") or 0)
    # A scale answers without the object, so the generation that it raised is not in the version that it left.
    if earlier and earlier[0].subresource == "scale" and earlier[0].at == old.at:
        before["replicas"] = scaled_to(earlier[0])
        raised = max(raised - _scales(earlier), 0)
    # An entry from before the list of stored fields grew lacks some, which is no change.
    if (DIGEST in before) != (DIGEST in spec):
        return "; ".join(_setting_changes(before, spec)) or ("spec changed" if raised else None)
    changes = [*_setting_changes(before, spec), *_template_changes(before, spec)]
    return "; ".join(changes) or ("spec changed" if before != spec or raised else None)


def _setting_changes(before: Object, after: Object) -> Iterator[str]:
    for name in _SETTINGS:
        if (was := before.get(name)) != (now := after.get(name)):
            verb = "scaled" if name == "replicas" else f"{name} changed"
            yield f"{verb} from {_plain(was)} to {_plain(now)}"


def _template_changes(before: Object, after: Object) -> Iterator[str]:
    templates = [template_of(before), template_of(after)]
    if templates[0] != templates[1] or before.get(DIGEST) != after.get(DIGEST):
        sizes = [[one.get("resources") for one in dig(template, "spec", "containers") or ()] for template in templates]
        yield "pod template changed" + " (new sizes)" * (sizes[0] != sizes[1])


def _plain(value: object) -> str:
    return "unset" if value is None else str(value).lower()


def scaled_to(entry: Entry) -> int | None:
    detail = read_part(entry.detail)
    replicas: int | None = detail.get("replicas", dig(detail, "patch", "spec", "replicas"))
    return replicas


def _scales(earlier: list[Entry]) -> int:
    return next((index for index, entry in enumerate(earlier) if entry.subresource != "scale"), len(earlier))


def _replicas(old: Version | None, earlier: list[Entry]) -> int | None:
    if earlier and earlier[0].subresource == "scale":
        return scaled_to(earlier[0])
    return read_part(old.spec).get("replicas") if old else None
