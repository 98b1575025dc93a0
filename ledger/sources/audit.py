"""One Kubernetes audit event as an observation."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import parse_qs

import msgspec

from ledger.errors import LedgerError
from ledger.journal.allow_list import DELETE_OPTIONS, as_type, to_text, trim_patch
from ledger.journal.observations import LONGEST_NAME, WRITE, Body, Observation, decode_body, place, set_object
from ledger.journal.sizes import LARGEST_OBJECT, TooLarge, check_object
from ledger.quota.objects import EVENTS, Object, dig, qualified
from ledger.quota.quotas import QUOTA_KINDS
from ledger.quota.refusals import CONFLICT, EXCEEDED, MUST_SPECIFY, parse_refusal
from ledger.sources import responses
from ledger.times import from_datetime

TRUNCATED = "audit.k8s.io/truncated"
_MUTATION = "mutation.webhook.admission.k8s.io/"
EARLY_STAGES = "stages with no result"
_HEARTBEATS = "heartbeats"

_OPERATIONS = {
    "create": "create",
    "update": "update",
    "patch": "update",
    "delete": "delete",
    "deletecollection": "delete",
}
_SUBRESOURCE_OPERATIONS = {"binding": "update", "eviction": "delete"}
_CONNECTIONS = frozenset({"exec", "attach", "portforward", "proxy", "log", "token"})
_REVIEW_GROUPS = frozenset({"authorization.k8s.io", "authentication.k8s.io"})
# By group, resource and subresource. A node is in no namespace, and a quota counts only that a lease exists.
_RENEWED = frozenset({("coordination.k8s.io", "leases", ""), ("", "nodes", "status")})
_RESOURCE_PATH = re.compile(r"/(?:api|apis/[^/?]+)/[^/?]+/[^/?]")
_DRY_RUN = re.compile(r"[?&]dryRun=[^&]")


class Ignored(msgspec.Struct, frozen=True, gc=False):
    """An event that is no evidence, though its time still shows that the log was running."""

    at: int
    reason: str


class _Extra(msgspec.Struct, frozen=True, gc=False):
    arn: tuple[str, ...] = ()
    sessionName: tuple[str, ...] = ()


class _User(msgspec.Struct, frozen=True, gc=False):
    username: str = ""
    extra: _Extra | None = None


class _Reference(msgspec.Struct, gc=False):
    resource: str = ""
    apiGroup: str = ""
    namespace: str = ""
    name: str = ""
    subresource: str = ""


class _Details(msgspec.Struct, gc=False):
    uid: str = ""


class _Result(msgspec.Struct, gc=False):
    code: Annotated[int, msgspec.Meta(ge=0, le=999)] = 0
    message: str = ""
    details: _Details | None = None


class _Mutation(msgspec.Struct):
    webhook: str = ""
    mutated: bool = False


class Event(msgspec.Struct, gc=False):
    """The fields of an `audit.k8s.io` Event that are read. A body that a cloud has replaced is a string."""

    auditID: str
    stage: str
    verb: str
    stageTimestamp: datetime
    requestReceivedTimestamp: datetime | None = None
    requestURI: str = ""
    user: _User = _User()
    impersonatedUser: _User | None = None
    userAgent: str = ""
    objectRef: _Reference | None = None
    responseStatus: _Result | None = None
    requestObject: msgspec.Raw = msgspec.Raw()
    responseObject: Body | str | None = None
    annotations: dict[str, Any] | None = None


class _Bodies(msgspec.Struct):
    requestObject: msgspec.Raw = msgspec.Raw()
    responseObject: msgspec.Raw = msgspec.Raw()


_Options: Any = as_type(DELETE_OPTIONS)
_decode_event = msgspec.json.Decoder(Event, strict=False).decode


def decode_event(text: bytes) -> Event:
    if len(text) > LARGEST_OBJECT:
        request, response = msgspec.structs.astuple(msgspec.json.decode(text, type=_Bodies))
        if len(text) - len(request) - len(response) > LARGEST_OBJECT:
            raise TooLarge("the event, apart from its bodies,")
        check_object(response)
    return _decode_event(text)


def observe_event(event: Event, keep_heartbeats: bool = False) -> Observation | Ignored:
    """Raises msgspec.DecodeError or LedgerError where the event is malformed."""
    at = from_datetime(event.stageTimestamp)
    if at < 0:  # Such as Go's zero time, which would make a log vouch for all of history.
        raise LedgerError("the event's stageTimestamp is before 1970")
    if reason := _why_ignored(event):
        return Ignored(at, reason)
    if event.responseStatus is None or not event.responseStatus.code:
        raise LedgerError("the event has no responseStatus.code")
    if not keep_heartbeats and _is_heartbeat(event, event.responseStatus.code):
        return Ignored(at, _HEARTBEATS)
    write = _as_write(event, event.responseStatus.code, at)
    detail = _read_bodies(event, event.responseStatus, write)
    if dig(detail, "options", "dryRun"):
        return Ignored(at, "dry runs")
    if detail:
        # The fold copies names from here into columns, where PostgreSQL allows no NUL.
        write.detail = to_text(detail).replace(r"\u0000", r"\ufffd")
    return place(write)


def _why_ignored(event: Event) -> str | None:
    target = event.objectRef
    if event.stage not in ("ResponseComplete", "Panic"):
        return EARLY_STAGES
    if event.verb not in _OPERATIONS:
        return "reads"
    if target is None and _must_have_a_target(event):
        raise LedgerError("the event has no objectRef: export each event whole, and not field by field")
    if target is None or target.subresource in _CONNECTIONS or target.apiGroup in _REVIEW_GROUPS:
        return "requests that store nothing"
    if qualified(target.resource, target.apiGroup) in EVENTS:
        return "Events, which no quota counts"
    return "dry runs" if "dryRun" in event.requestURI and _DRY_RUN.search(event.requestURI) else None


def _must_have_a_target(event: Event) -> bool:
    """A log store can drop or flatten members, and what is left must not pass for a request that stores nothing."""
    result = event.responseStatus
    return result is None or (200 <= result.code < 300 and _RESOURCE_PATH.match(event.requestURI) is not None)


def _is_heartbeat(event: Event, code: int) -> bool:
    """Not an update that makes a lease, is refused, or may remove a deleted one's last finalizer."""
    target, body = event.objectRef, event.responseObject
    assert target is not None
    return (
        (target.apiGroup, target.resource, target.subresource) in _RENEWED
        and event.verb in ("update", "patch")
        and code not in (201, 403)
        and not (isinstance(body, Body) and body.metadata and body.metadata.get("deletionTimestamp"))
    )


def _as_write(event: Event, code: int, at: int) -> Observation:
    """All that an event shows at level Metadata."""
    target = event.objectRef
    assert target is not None
    resource, subresource = qualified(target.resource, target.apiGroup), target.subresource
    if resource == "bindings":
        resource, subresource = "pods", "binding"
    if subresource:
        operation = _SUBRESOURCE_OPERATIONS.get(subresource, "update")
    else:
        operation = "create" if code == 201 else _OPERATIONS[event.verb]
    return Observation(
        WRITE,
        at,
        from_datetime(event.requestReceivedTimestamp) if event.requestReceivedTimestamp else at,
        event.auditID,
        target.namespace,
        resource,
        target.name,
        subresource,
        operation=operation,
        outcome="admitted" if 200 <= code < 300 else "denied" if code == 403 else "failed",
        code=code,
        actor=event.user.username,
        client=_client(event.userAgent, event.user.extra, event.impersonatedUser),
    )


def _read_bodies(event: Event, result: _Result, write: Observation) -> Object:
    """Give the write its object, and return whatever else is worth keeping."""
    detail: Object = {}
    if write.outcome == "admitted":
        _read_response(event, result, write, detail)
    else:
        _read_refusal(event, result, write, detail)
    if event.verb == "deletecollection":
        query = parse_qs(event.requestURI.partition("?")[2])
        detail["collection"] = {
            key: query[key][0] for key in ("labelSelector", "fieldSelector", "limit") if key in query
        }
    if event.verb != "update" or not write.metadata:
        try:
            _read_request(event, write, detail)
        except (msgspec.ValidationError, LedgerError):
            # A client can send anything, and its request is evidence all the same.
            detail["unreadable"] = True
    if event.responseObject.__class__ is str or (event.annotations and event.annotations.get(TRUNCATED) == "true"):
        detail["truncated"] = True
    return detail


@lru_cache(maxsize=1024)
def _client(agent: str, extra: _Extra | None, impersonated: _User | None) -> str:
    client = {
        "userAgent": agent,
        "impersonatedUser": impersonated and impersonated.username,
        "arn": extra and extra.arn,
        "sessionName": extra and extra.sessionName,
    }
    return to_text({key: value for key, value in client.items() if value})


def _read_response(event: Event, result: _Result, write: Observation, detail: Object) -> None:
    body = event.responseObject
    if not isinstance(body, Body) or responses.is_status(body):
        # Only a delete that finished answers with a Status. A subresource answers with one whatever happened.
        if event.verb == "delete" and (result.details or isinstance(body, Body)):
            write.uid = result.details.uid if result.details else ""
            detail["finished"] = True
    elif event.verb == "deletecollection":
        responses.read_collection(write.resource, body, detail)
    else:
        responses.read_object(write, body, detail)


def _read_refusal(event: Event, result: _Result, write: Observation, detail: Object) -> None:
    body, message = event.responseObject, result.message
    if not message and isinstance(body, Body) and responses.is_status(body):
        message = responses.message_of(body)  # Where old API servers put it.
    refusal = parse_refusal(message)
    if refusal is None or (
        refusal.reason == CONFLICT and write.resource in QUOTA_KINDS and write.name == refusal.quota
    ):
        return
    detail["message"] = message
    if refusal.reason in (EXCEEDED, MUST_SPECIFY) and (webhooks := sorted(set(_mutating_webhooks(event)))):
        detail["mutatedBy"] = webhooks


def _mutating_webhooks(event: Event) -> Iterator[str]:
    """Only their names: their patches can hold env values."""
    for key, value in (event.annotations or {}).items():
        with suppress(msgspec.DecodeError, TypeError):
            if key.startswith(_MUTATION) and (mutation := msgspec.json.decode(value, type=_Mutation)).mutated:
                yield mutation.webhook[:LONGEST_NAME]


def _read_request(event: Event, write: Observation, detail: Object) -> None:
    raw = event.requestObject
    if bytes(memoryview(raw)[:1]) not in (b"{", b"["):
        return
    if len(raw) > LARGEST_OBJECT:
        raise TooLarge("the request")
    if write.subresource == "binding":
        binding = msgspec.convert(msgspec.json.decode(raw), _Binding)
        write.name = write.name or binding.metadata.name
        detail["node"] = binding.target.name
    elif write.operation == "delete":
        request = msgspec.json.decode(raw)
        options = dig(request, "deleteOptions") if write.subresource == "eviction" else request
        if options := msgspec.convert(options or {}, _Options, strict=False):
            detail["options"] = options
    elif event.verb == "patch":
        detail["patch"] = trim_patch(write.resource, msgspec.json.decode(raw))
    elif write.outcome != "admitted":
        namespace = write.namespace
        set_object(write, decode_body(raw))
        write.namespace = namespace
    elif not write.metadata:
        detail["request"] = trim_patch(write.resource, msgspec.json.decode(raw))


class _Binding(msgspec.Struct):
    metadata: _Reference
    target: _Reference
