"""What an API server's answer to an admitted write shows of the object.

A client chooses the form: the object, its metadata alone, or a Table. A subresource may answer with another kind.
"""

import msgspec

from ledger.journal.allow_list import keeps_spec
from ledger.journal.observations import WRITE, Body, Observation, parse_version, set_object
from ledger.quota.objects import Object, resource_of

_PARTIAL = "PartialObjectMetadata"


class _Row(msgspec.Struct):
    object: Body | None = None


_decode_items = msgspec.json.Decoder(list[Body] | None, strict=False).decode
_decode_rows = msgspec.json.Decoder(list[_Row] | None, strict=False).decode
_decode_scale = msgspec.json.Decoder(dict[str, int], strict=False).decode


def is_status(body: Body) -> bool:
    return _is(body, "Status", "")


def message_of(status: Body) -> str:
    message = msgspec.json.decode(status.message or b"null")
    return message if isinstance(message, str) else ""


def read_object(write: Observation, body: Body, detail: Object) -> None:
    if _is(body, "Table", "meta.k8s.io"):
        body = next(iter(_in_table(body) or ()), Body())
    if write.subresource == "scale":
        # A Scale has its object's uid and version, but none of its other metadata.
        identity = body.metadata or {}
        write.uid, write.version = identity.get("uid") or "", parse_version(identity.get("resourceVersion"))
        if body.kind == "Scale":
            detail["replicas"] = _decode_scale(body.spec or b"{}").get("replicas", 0)
    elif body.metadata and (write.subresource in ("", "status") or _is_of(body, write.resource)):
        _set_object(write, body)


def read_collection(resource: str, body: Body, detail: Object) -> None:
    if _is(body, "Table", "meta.k8s.io"):
        items = _in_table(body)
    elif len(body.items) or (body.kind or "").endswith("List"):
        items = _decode_items(body.items or b"null") or []
        for item in items if body.kind == f"{_PARTIAL}List" else ():
            item.kind = _PARTIAL
    else:
        return
    if items is not None:
        detail["items"] = [_item(resource, item) for item in items]


def _is(body: Body, kind: str, group: str) -> bool:
    """A custom resource may bear the same name as one of the API's own kinds."""
    return body.kind == kind and (not body.apiVersion or body.apiVersion.rpartition("/")[0] == group)


def _is_of(body: Body, resource: str) -> bool:
    return body.kind in (None, _PARTIAL) or resource_of("", body.kind) == resource.partition(".")[0]


def _in_table(table: Body) -> list[Body] | None:
    """None where the client asked for the cells alone."""
    rows = _decode_rows(table.rows or b"null") or []
    objects = [row.object for row in rows if row.object]
    return objects if len(objects) == len(rows) else None


def _set_object(write: Observation, body: Body) -> None:
    set_object(write, body)
    # Metadata with neither spec nor status is how the journal holds a partial answer.
    if not (write.spec or write.status) and body.kind != _PARTIAL and keeps_spec(write.resource):
        write.spec = "{}"


def _item(resource: str, body: Body) -> Object:
    item = Observation(WRITE, 0, resource=resource)
    _set_object(item, body)
    parts = {part: msgspec.Raw(text) for part in ("metadata", "spec", "status") if (text := getattr(item, part))}
    return {"name": item.name, "uid": item.uid, "version": item.version, **parts}
