"""What an API server's answer to an admitted write shows of the object.

A client chooses the form: the object, its metadata alone, or a Table. A subresource may answer with another kind.
"""

from collections.abc import Iterator

import msgspec

from ledger.journal.allow_list import keeps_spec
from ledger.journal.observations import WRITE, Body, Observation, decode_body, parse_version, set_object
from ledger.journal.sizes import LARGEST_OBJECT, TooLarge
from ledger.quota.objects import Object, resource_of

_PARTIAL = "PartialObjectMetadata"
# Of one deleted collection: the values in its JSON, its objects, and the bytes that are kept of them.
_MOST_VALUES, _MOST_ITEMS, _MOST_KEPT = 3_000_000, 100_000, 4 * LARGEST_OBJECT


class _Row(msgspec.Struct):
    object: msgspec.Raw = msgspec.Raw(b"null")


_decode_list = msgspec.json.Decoder(list[msgspec.Raw] | None).decode
_decode_row = msgspec.json.Decoder(_Row).decode
_decode_scale = msgspec.json.Decoder(dict[str, int], strict=False).decode


def is_status(body: Body) -> bool:
    return _is(body, "Status", "")


def message_of(status: Body) -> str:
    message = msgspec.json.decode(status.message or b"null")
    return message if isinstance(message, str) else ""


def read_object(write: Observation, body: Body, detail: Object) -> None:
    if _is(body, "Table", "meta.k8s.io"):
        body = next(map(decode_body, _in_table(body) or ()), Body())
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
        items = _elements(body.items)
    else:
        return
    if items is not None:
        detail["items"] = list(_items(resource, items, is_partial=body.kind == f"{_PARTIAL}List"))


def _is(body: Body, kind: str, group: str) -> bool:
    """A custom resource may bear the same name as one of the API's own kinds."""
    return body.kind == kind and (not body.apiVersion or body.apiVersion.rpartition("/")[0] == group)


def _is_of(body: Body, resource: str) -> bool:
    return body.kind in (None, _PARTIAL) or resource_of("", body.kind) == resource.partition(".")[0]


def _elements(array: msgspec.Raw) -> list[msgspec.Raw]:
    if bytes(array).count(b",") > _MOST_VALUES or len(elements := _decode_list(array or b"null") or []) > _MOST_ITEMS:
        raise TooLarge("its list of objects, once read,", _MOST_KEPT)
    return elements


def _in_table(table: Body) -> list[msgspec.Raw] | None:
    """None where the client asked for the cells alone."""
    objects = [_decode_row(row).object for row in _elements(table.rows)]
    return None if msgspec.Raw(b"null") in objects else objects


def _set_object(write: Observation, body: Body) -> None:
    set_object(write, body)
    # Metadata with neither spec nor status is how the journal holds a partial answer.
    if not (write.spec or write.status) and body.kind != _PARTIAL and keeps_spec(write.resource):
        write.spec = "{}"


def _items(resource: str, objects: list[msgspec.Raw], *, is_partial: bool) -> Iterator[Object]:
    kept = 0
    for body in map(decode_body, objects):
        item, body.kind = Observation(WRITE, 0, resource=resource), _PARTIAL if is_partial else body.kind
        _set_object(item, body)
        parts = {part: msgspec.Raw(text) for part in ("metadata", "spec", "status") if (text := getattr(item, part))}
        if (kept := kept + len(item.name) + len(item.uid) + sum(map(len, parts.values()))) > _MOST_KEPT:
            raise TooLarge("its list of objects, once read,", _MOST_KEPT)
        yield {"name": item.name, "uid": item.uid, "version": item.version, **parts}
