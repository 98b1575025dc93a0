"""Kubernetes' AdmissionReview: the write that it asks about, and the answer."""

from typing import Literal, NamedTuple

import msgspec

from ledger.admission.verdict import AdmissionRequest
from ledger.errors import LedgerError
from ledger.journal.observations import LONGEST_NAME, WRITE, as_object, observe_object
from ledger.quota.objects import NAMESPACES, Object, qualified
from ledger.sources.salvage import MALFORMED


class _Resource(msgspec.Struct):
    resource: str
    group: str = ""


class Review(msgspec.Struct):
    uid: str
    operation: str
    resource: _Resource
    subResource: str = ""
    namespace: str = ""
    name: str = ""
    dryRun: bool | None = None
    object: msgspec.Raw = msgspec.Raw()
    oldObject: msgspec.Raw = msgspec.Raw()


class _Envelope(msgspec.Struct):
    request: Review
    kind: Literal["AdmissionReview"] = "AdmissionReview"


class Write(NamedTuple):
    """`identity` is the object's name, or else stands in for it. `version` is the one that an update replaces."""

    namespace: str
    request: AdmissionRequest
    identity: str
    uid: str
    version: int
    dry_run: bool


class Answer(NamedTuple):
    """`refusal` is None where the write is admitted. `doubts` say what could not be checked."""

    refusal: str | None = None
    doubts: tuple[str, ...] = ()


def read_review(body: bytes) -> Review:
    try:
        return msgspec.json.decode(body, type=_Envelope).request
    except MALFORMED:
        raise LedgerError("the body is no AdmissionReview with a request's uid, operation and resource") from None


def write_in(review: Review) -> Write | None:
    """None for what is never refused: a delete, a status write, and whatever no namespace holds."""
    resource = qualified(review.resource.resource, review.resource.group)
    if review.operation not in ("CREATE", "UPDATE") or review.subResource not in ("", "resize"):
        return None
    if not review.namespace or resource == NAMESPACES:
        return None
    try:
        new = observe_object(WRITE, 0, resource, bytes(review.object), name=review.name)
        old = observe_object(WRITE, 0, resource, bytes(review.oldObject)) if review.operation == "UPDATE" else None
    except MALFORMED:
        raise LedgerError("the object cannot be read") from None
    identity = new.name or f"/{new.uid or review.uid}"
    if not all(
        len(text) <= LONGEST_NAME and "\0" not in text for text in (review.namespace, resource, identity, new.uid)
    ):
        raise LedgerError("the object's name cannot be stored")
    after = as_object(new.metadata, new.spec, new.status)
    before = as_object(old.metadata, old.spec, old.status) if old else None
    request = AdmissionRequest(resource, new.name or after["metadata"].get("generateName") or "", after, before)
    return Write(review.namespace, request, identity, new.uid, old.version if old else 0, bool(review.dryRun))


def respond(review: Review, answer: Answer, *, enforce: bool) -> Object:
    response: Object = {"uid": review.uid, "allowed": answer.refusal is None or not enforce}
    warnings = [f"quota-ledger can't tell: {doubt}" for doubt in answer.doubts]
    if answer.refusal and enforce:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": answer.refusal}
    elif answer.refusal:
        warnings.insert(0, f"quota-ledger would refuse this: {answer.refusal}")
    if warnings:
        response["warnings"] = warnings
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
