"""One thing seen, in the same shape whatever its source."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from ledger.journal.allow_list import DIGESTS, IDENTITY, METADATA, SPEC_AT_TOP, as_type, to_text, trim_spec, trim_status
from ledger.journal.sizes import check_object
from ledger.quota.kinds import SEEN_FROM_INSIDE
from ledger.quota.objects import DEFINITIONS, DEVICE_CLASSES, NAMESPACES, Object
from ledger.quota.selectors import ANNOTATION_DIGESTS, digests_of
from ledger.quota.shared import SHARED_KINDS
from ledger.times import parse_timestamp

# What an observation is. At one moment, the fold takes them in this order.
WRITE = "write"  # a request, from an audit log or the sandbox
WATCHED = "watched"  # a change that a watch delivered
REFUSAL = "refusal"  # a refused create that a controller reported in an Event
LISTED = "listed"  # one object of a listing
LISTING = "listing"  # the names of all that a listing held in one namespace
CHUNK = "chunk"  # a batch's origin, and what it vouches for so far
RETRACTION = "retraction"
BALANCE = "balance"  # a part of what was live when history was pruned
PRUNE = "prune"  # that history was dropped, and which balances stand in for it
# These are about the ledger itself, and no fold sees them.
BOOKKEEPING = (CHUNK, RETRACTION, BALANCE, PRUNE)

OPERATIONS = ("create", "update", "delete")
OUTCOMES = ("admitted", "denied", "failed")

CLUSTER_WIDE = ""
EVERY_NAMESPACE = "*"
LONGEST_NAME = 512


class Observation(msgspec.Struct, array_like=True, gc=False):
    """An absent value is "" or 0. `client`, `metadata`, `spec`, `status` and `detail` are canonical JSON.

    The object is the one that an admitted write left, or the one that a refused or failed create asked for.
    The write was made between `received` and `at`. A watch gives `received` only to a change that it got late.
    The journal sets the last five fields, which make the observation an entry.
    """

    type: str
    at: int
    received: int = 0
    source_id: str = ""
    namespace: str = ""
    resource: str = ""
    name: str = ""
    subresource: str = ""
    uid: str = ""
    version: int = 0
    operation: str = ""
    outcome: str = ""
    code: int = 0
    actor: str = ""
    client: str = ""
    metadata: str = ""
    spec: str = ""
    status: str = ""
    detail: str = ""
    fingerprint: int = 0
    position: int = 0
    batch: int = 0
    old_scopes: str = ""
    new_scopes: str = ""

    @property
    def key(self) -> str:
        return f"{self.resource}/{self.name}"


Entry = Observation
# The indexes of the fields whose texts repeat from entry to entry.
REPETITIVE = [
    index
    for index, field in enumerate(msgspec.structs.fields(Observation))
    if field.type is str and field.name != "source_id"
]


def without_copies(texts: Sequence[str]) -> list[str]:
    """Equal texts become one object. Folding is bound by memory, and most of a column's texts repeat."""
    return list(map(dict[str, str]().setdefault, texts, texts))


def size_of(entry: Entry) -> int:
    """The characters in those of its fields that can be long."""
    return len(entry.metadata) + len(entry.spec) + len(entry.status) + len(entry.detail)


def in_pages(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Each can be stored in a moment."""
    page, size = list[Entry](), 0
    for entry in entries:
        if len(page) >= 5000 or size >= 8_000_000:
            yield page
            page, size = [], 0
        page.append(entry)
        size += size_of(entry)
    yield page


# Which annotations are kept depends on the kind, so they are read later.
_MetadataType: Any = as_type(METADATA | IDENTITY | DIGESTS | {"annotations": msgspec.Raw})
_decode_allowed = msgspec.json.Decoder(as_type(METADATA["annotations"]) | None, strict=False).decode
_decode_annotations = msgspec.json.Decoder(dict[str, str | None] | None).decode


class Body(msgspec.Struct, gc=False):
    """An object's JSON, with the parts that depend on its kind still unread."""

    kind: str | None = None
    apiVersion: str | None = None
    metadata: _MetadataType | None = None
    spec: msgspec.Raw = msgspec.Raw()
    status: msgspec.Raw = msgspec.Raw()
    items: msgspec.Raw = msgspec.Raw()
    rows: msgspec.Raw = msgspec.Raw()
    message: msgspec.Raw = msgspec.Raw()
    value: msgspec.Raw = msgspec.Raw()
    globalDefault: msgspec.Raw = msgspec.Raw()
    overhead: msgspec.Raw = msgspec.Raw()


_decode_body = msgspec.json.Decoder(Body, strict=False).decode


def decode_body(raw: bytes | msgspec.Raw) -> Body:
    check_object(raw)
    return _decode_body(raw)


def set_object(observation: Observation, body: Body) -> None:
    """Give an observation whose `resource` is set the allowed parts of an object."""
    resource, metadata = observation.resource, dict(body.metadata or ())
    observation.name = metadata.pop("name", None) or observation.name
    observation.namespace = metadata.pop("namespace", None) or observation.namespace
    observation.uid = metadata.pop("uid", None) or ""
    observation.version = parse_version(metadata.pop("resourceVersion", None))
    if created := metadata.get("creationTimestamp"):
        parse_timestamp(created)
    if deleted := metadata.get("deletionTimestamp"):
        parse_timestamp(deleted)
    if owners := metadata.pop("ownerReferences", None):
        metadata["ownerReferences"] = [owner for owner in owners if owner.get("controller")]
    annotations, digests = metadata.pop("annotations", None), metadata.pop(ANNOTATION_DIGESTS, None)
    if annotations and (allowed := _decode_allowed(annotations)):
        metadata["annotations"] = allowed
    if resource == NAMESPACES:
        metadata[ANNOTATION_DIGESTS] = digests or digests_of((annotations and _decode_annotations(annotations)) or {})
    observation.metadata = to_text(metadata)
    if resource in SPEC_AT_TOP:
        top = {key: raw for key in ("value", "globalDefault", "overhead") if len(raw := getattr(body, key))}
        observation.spec = trim_spec(resource, msgspec.json.encode(top))
    else:
        observation.spec = trim_spec(resource, body.spec)
    observation.status = trim_status(resource, body.status)


def parse_version(text: str | None) -> int:
    """Storage backed by etcd numbers its versions. Any other spelling gives no order, which 0 stands for."""
    return int(text) if text and len(text) <= 18 and text.isascii() and text.isdigit() else 0


def place(observation: Observation) -> Observation:
    """File an observation under the namespace whose fold must see it."""
    if observation.resource == NAMESPACES:
        observation.namespace = observation.name
    elif observation.resource in SHARED_KINDS:
        observation.namespace = CLUSTER_WIDE
    elif observation.resource == DEVICE_CLASSES or (
        observation.resource == DEFINITIONS and observation.operation == "delete"
    ):
        observation.namespace = EVERY_NAMESPACE
    return observation


def observe_object(type_: str, at: int, resource: str, obj: Object | bytes, **fields: Any) -> Observation:
    """An observation of a whole object. Raises msgspec.DecodeError or LedgerError where that is malformed."""
    observation = Observation(type_, at, resource=SEEN_FROM_INSIDE.get(resource, resource), **fields)
    set_object(observation, decode_body(obj if isinstance(obj, bytes) else msgspec.json.encode(obj)))
    return place(observation)


def observe_listing(
    at: int, namespace: str, present: Mapping[str, Mapping[str, str]], newest_version: int = 0
) -> Observation:
    """The claim that a namespace held just these objects: for each listed resource, each name and its uid.

    It goes into the same chunk as its LISTED observations, or a later one, with the same `at`. `newest_version` is
    the list's own resourceVersion, or else the highest one in it.
    """
    return Observation(LISTING, at, namespace=namespace, version=newest_version, detail=to_text({"present": present}))


def observe_empty_elsewhere(
    at: int, resources: Iterable[str], namespaces: Iterable[str], newest_version: int = 0
) -> Observation:
    """The claim that these resources were listed in all namespaces, and only `namespaces` held any."""
    detail = {"present": {resource: {} for resource in resources}, "except": sorted(namespaces)}
    return Observation(LISTING, at, namespace=EVERY_NAMESPACE, version=newest_version, detail=to_text(detail))


@lru_cache(maxsize=1024)
def read_part(text: str) -> Object:
    """A stored part as a value, which callers share and so must not change."""
    value: Object = msgspec.json.decode(text) if text else {}
    return value


def as_object(metadata: str, spec: str, status: str) -> Object:
    return {"metadata": read_part(metadata), "spec": read_part(spec), "status": read_part(status)}
