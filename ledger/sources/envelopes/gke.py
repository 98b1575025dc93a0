"""Google GKE: Cloud Logging entries and their rows in BigQuery, which hold an event's facts under other names."""

import msgspec

from ledger.quota.objects import NAMESPACES, PODS, Object
from ledger.sources.audit import TRUNCATED
from ledger.sources.envelopes.unwrapped import BlindSpot, Unwrapped, envelope_time
from ledger.times import SECOND

_BIGQUERY_PAYLOAD = "protopayload_auditlog"
KEYS = ("protoPayload", _BIGQUERY_PAYLOAD, "insertId")

NO_DATA_ACCESS = BlindSpot(
    (PODS,),
    "This GKE log never shows a pod finishing, so figures that count pods stay incomplete. Turn on Data Access audit"
    " logs (Data Write) for the Kubernetes Engine API, and export them with the Admin Activity log.",
)
_HTTP_CODES = {1: 499, 3: 400, 4: 504, 5: 404, 6: 409, 7: 403, 8: 429, 9: 400, 10: 409, 11: 400, 14: 503, 16: 401}
# GKE does not log the query. Only a namespace's teardown is known to have none, so others get one that can't be parsed.
_UNKNOWN_SELECTOR = "(not logged)"
_DRY_RUN = "command.gke.io/dryRun"
_BIGQUERY_LABELS = {"audit_k8s_io_truncated": TRUNCATED, "command_gke_io_dryrun": _DRY_RUN}
_NODES = ("system:node:", "kubelet")
_NAMESPACE_CONTROLLERS = ("system:serviceaccount:kube-system:namespace-controller", "system:kube-controller-manager")


class _Status(msgspec.Struct, frozen=True):
    code: int = 0
    message: str = ""


class _Response(msgspec.Struct, frozen=True):
    kind: str = ""
    code: int = 0
    message: str = ""
    details: Object | None = None


class _Manager(msgspec.Struct):
    operation: str = ""


class _Metadata(msgspec.Struct):
    name: str
    creationTimestamp: str | None = None
    generation: int = 0
    managedFields: list[_Manager] = []


class _Named(msgspec.Struct):
    metadata: _Metadata


class _Authentication(msgspec.Struct, frozen=True):
    principalEmail: str = ""


class _Caller(msgspec.Struct, frozen=True):
    callerSuppliedUserAgent: str = ""


class _Payload(msgspec.Struct):
    methodName: str = ""
    resourceName: str = ""
    serviceName: str = "k8s.io"
    authenticationInfo: _Authentication = _Authentication()
    requestMetadata: _Caller = _Caller()
    status: _Status | None = None
    request: msgspec.Raw = msgspec.Raw()
    response: msgspec.Raw = msgspec.Raw()


class _Operation(msgspec.Struct, frozen=True):
    id: str = ""
    first: bool = False
    last: bool = False


class _Resource(msgspec.Struct):
    labels: dict[str, str] = {}


class _Entry(msgspec.Struct):
    timestamp: str
    protoPayload: _Payload | None = None
    insertId: str = ""
    logName: str = ""
    operation: _Operation = _Operation()
    resource: _Resource | None = None
    labels: dict[str, str] | None = None


_decode_entry = msgspec.json.Decoder(_Entry, strict=False).decode
_decode_response = msgspec.json.Decoder(_Response, strict=False).decode
_decode_named = msgspec.json.Decoder(_Named, strict=False).decode


def unwrap(record: bytes) -> list[Unwrapped]:
    entry = _decode_entry(_from_bigquery(record) if _BIGQUERY_PAYLOAD.encode() in record else record)
    payload, labels = entry.protoPayload, entry.labels or {}
    if payload is None or payload.serviceName != "k8s.io":
        return [Unwrapped(None)]
    if not payload.methodName:
        raise msgspec.ValidationError("it has no protoPayload.methodName")
    verb, actor = payload.methodName.rpartition(".")[2], payload.authenticationInfo.principalEmail
    target = _target(payload.resourceName)
    bodies = {"requestObject": payload.request, "responseObject": payload.response}
    bodies = {key: body for key, body in bodies.items() if bytes(memoryview(body)[:1]) not in (b"", b"n")}
    truncated = labels.get(TRUNCATED) == "true"
    result = _result(payload, verb)
    at = envelope_time(entry.timestamp)
    if verb == "patch" and result["code"] == 200 and at and _created_by_apply(payload, at):
        result["code"] = 201
    if verb == "delete" and "responseObject" not in bodies and not truncated:
        result["details"] = {}  # Nothing shows whether finalizers held it, so it is taken as finished.
    query = "?dryRun=All" if labels.get(_DRY_RUN, "") not in ("", "false") else ""
    if verb == "deletecollection" and actor not in _NAMESPACE_CONTROLLERS:
        query = query or f"?labelSelector={_UNKNOWN_SELECTOR}"
    event = {
        "auditID": entry.operation.id or entry.insertId,
        "stage": "ResponseStarted" if entry.operation.first and not entry.operation.last else "ResponseComplete",
        "requestURI": query,
        "verb": verb,
        "user": {"username": actor},
        "userAgent": payload.requestMetadata.callerSuppliedUserAgent,
        "objectRef": target,
        "responseStatus": result,
        "stageTimestamp": entry.timestamp,
        "annotations": labels,
        **bodies,
    }
    # The scheduler and the controllers write a pod's status too, which proves nothing about the nodes' writes.
    shows_nodes = ".pods.status." in payload.methodName and verb in ("patch", "update") and actor.startswith(_NODES)
    cluster = entry.resource.labels.get("cluster_name") if entry.resource else None
    blind_spot = None if shows_nodes else NO_DATA_ACCESS
    return [Unwrapped(msgspec.json.encode(event), cluster, at, blind_spot, entry.logName.endswith("data_access"))]


def _from_bigquery(record: bytes) -> bytes:
    """A sink's table has the bodies as text, labels renamed to fit columns, and times in UTC with no offset."""
    row = _without_nulls(msgspec.json.decode(record))
    if not isinstance(payload := row.pop(_BIGQUERY_PAYLOAD, None), dict):
        return record
    for body in ("request", "response"):
        if isinstance(text := payload.pop(f"{body}Json", None), str):
            payload[body] = msgspec.json.decode(text, type=msgspec.Raw)
    if isinstance(labels := row.get("labels"), dict):
        row["labels"] = {_BIGQUERY_LABELS.get(key.lower(), key): value for key, value in labels.items()}
    if isinstance(time := row.get("timestamp"), str) and " " in time and "+" not in time:
        row["timestamp"] = time.removesuffix(" UTC").replace(" ", "T") + "Z"
    return msgspec.json.encode(row | {"protoPayload": payload})


def _without_nulls(row: Object) -> Object:
    filled = {key: cell for key, cell in row.items() if cell is not None}
    return {key: _without_nulls(cell) if isinstance(cell, dict) else cell for key, cell in filled.items()}


def _target(resource_name: str) -> dict[str, str] | None:
    """From GROUP/VERSION[/namespaces/NS]/PLURAL[/NAME[/SUBRESOURCE]]."""
    group, *path = resource_name.split("/")
    if not (path := path[1:]):
        return None
    target = {"apiGroup": "" if group == "core" else group}
    if path[0] == NAMESPACES and len(path) > 2 and path[2] not in ("status", "finalize"):
        target["namespace"], path = path[1], path[2:]
    return target | dict(zip(("resource", "name", "subresource"), path, strict=False))


def _created_by_apply(payload: _Payload, at: int) -> bool:
    """With no 201 to say so: the request named a whole object, which is brand new and has only ever been applied."""
    try:
        _decode_named(payload.request)
        made = _decode_named(payload.response).metadata
    except msgspec.DecodeError:
        return False
    # creationTimestamp is floored, and the request may have run into the next second.
    is_new = at - (envelope_time(made.creationTimestamp) or 0) < 2 * SECOND and made.generation <= 1
    return is_new and all(manager.operation == "Apply" for manager in made.managedFields)


def _result(payload: _Payload, verb: str) -> Object:
    """Several HTTP codes share a gRPC code, so a Status in the response is the better witness."""
    try:
        response = _decode_response(payload.response)
    except msgspec.DecodeError:
        response = _Response()
    if response.kind != "Status":
        response = _Response()
    if payload.status and payload.status.code:
        code = response.code if response.code >= 300 else _HTTP_CODES.get(payload.status.code, 500)
        return {"code": code, "message": response.message or payload.status.message}
    code = response.code or (201 if verb == "create" else 200)
    return {"code": code, "message": response.message, "details": response.details}
