"""Entry format 1: which bytes are hashed, and how each entry is tied to the one before. docs/format.md specifies it."""

from hashlib import sha256

from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE, LONGEST_NAME, Entry, Observation

FORMAT = 1
GENESIS = bytes(32)
SEPARATORS = 18

_FREE_TEXT = ("source_id", "namespace", "resource", "name", "subresource", "uid", "actor")


def evidence(seen: Observation) -> str:
    """All that was observed, and nothing that depends on the ledger. No field may hold a NUL."""
    return (
        f"{seen.type}\0{seen.at}\0{seen.received}\0{seen.source_id}\0{seen.namespace}\0{seen.resource}\0{seen.name}\0"
        f"{seen.subresource}\0{seen.uid}\0{seen.version}\0{seen.operation}\0{seen.outcome}\0{seen.code}\0{seen.actor}\0"
        f"{seen.client}\0{seen.metadata}\0{seen.spec}\0{seen.status}\0{seen.detail}"
    )


def digest(seen: Observation) -> bytes:
    return sha256(evidence(seen).encode()).digest()


def fingerprint(evidence_digest: bytes) -> int:
    """Tells apart the entries of one microsecond, which is all that finding a repeat takes."""
    return int.from_bytes(evidence_digest[:8], signed=True)


def seal(observation: Observation) -> bytes:
    """Make an observation fit to store, set its fingerprint, and return the digest of its evidence."""
    # A refused request can name anything, and neither database can index or hold everything.
    names = f"{observation.namespace}{observation.resource}{observation.name}{observation.subresource}"
    if len(names) > LONGEST_NAME or "\0" in f"{names}{observation.source_id}{observation.uid}{observation.actor}":
        for field in _FREE_TEXT:
            setattr(observation, field, getattr(observation, field).replace("\0", "\ufffd")[:LONGEST_NAME])
    if observation.namespace == EVERY_NAMESPACE and observation.outcome in ("denied", "failed"):
        observation.namespace = CLUSTER_WIDE
    sealed = digest(observation)
    observation.fingerprint = fingerprint(sealed)
    return sealed


def link(previous: bytes, evidence_digest: bytes, cluster: str, entry: Entry) -> bytes:
    placement = f"{FORMAT}\0{cluster}\0{entry.position}\0{entry.batch}\0{entry.old_scopes}\0{entry.new_scopes}"
    return sha256(previous + evidence_digest + placement.encode()).digest()


def is_unambiguous(entry: Entry) -> bool:
    """Whether no field holds a NUL."""
    return f"{evidence(entry)}{entry.old_scopes}{entry.new_scopes}".count("\0") == SEPARATORS


def is_storable(text: object) -> bool:
    """A NUL would let bytes move between two fields and leave the hash as it was."""
    try:
        return isinstance(text, str) and b"\0" not in text.encode()
    except UnicodeEncodeError:
        return False
