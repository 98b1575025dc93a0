"""Each chain's head, written down to be kept where the ledger's owner can't change it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from ledger.errors import LedgerError
from ledger.times import format_time, now

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

FORMAT = 1
_LARGEST_FILE = 16 * 1024 * 1024

Hash = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
_Line = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z")]


class Head(msgspec.Struct, frozen=True):
    """A chain's `identity` is the hash of its first entry."""

    cluster: _Line
    identity: Hash
    position: Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]
    hash: Hash


class Checkpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    format: int
    at: _Line
    chains: Annotated[list[Head], msgspec.Meta(min_length=1)]
    public_key: str | None = None
    signature: str | None = None

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()

    def signed_bytes(self) -> bytes:
        """The values and not their JSON, which a tool on the way may lay out anew."""
        values = (value for head in self.chains for value in msgspec.structs.astuple(head))
        return "\0".join(map(str, ("quota-ledger checkpoint", self.format, self.at, *values))).encode()


def sign(heads: list[Head], key: "Ed25519PrivateKey | None") -> Checkpoint:
    checkpoint = Checkpoint(FORMAT, format_time(now()), heads)
    if key is None:
        return checkpoint
    public_key, signature = key.public_key().public_bytes_raw(), key.sign(checkpoint.signed_bytes())
    return msgspec.structs.replace(checkpoint, public_key=public_key.hex(), signature=signature.hex())


def signature_problem(checkpoint: Checkpoint, key: "Ed25519PublicKey | None") -> str | None:
    """Without a `key`, a signature is checked against the key beside it, which shows damage but not forgery."""
    if checkpoint.signature is None:
        return None if key is None else "the checkpoint is not signed, though a key was given"
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    if key is not None and checkpoint.public_key != key.public_bytes_raw().hex():
        return "the checkpoint was not signed with this key"
    try:
        signer = key or Ed25519PublicKey.from_public_bytes(bytes.fromhex(checkpoint.public_key or ""))
        signer.verify(bytes.fromhex(checkpoint.signature), checkpoint.signed_bytes())
    except (InvalidSignature, ValueError):
        return "the checkpoint does not match its signature"
    return None


def read_checkpoint(path: str | Path) -> Checkpoint:
    try:
        checkpoint = msgspec.convert(json.loads(_read(path)), Checkpoint)
        checkpoint.signed_bytes()
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise LedgerError(f"{path} is not a checkpoint as `ledger checkpoint` writes them ({error})") from None
    if checkpoint.format != FORMAT:
        raise LedgerError(f"{path} is a checkpoint of format {checkpoint.format}: install a newer quota-ledger")
    return checkpoint


def read_private_key(path: str | Path) -> "Ed25519PrivateKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    if isinstance(key := _load(path, lambda pem: load_pem_private_key(pem, None)), Ed25519PrivateKey):
        return key
    raise LedgerError(
        f"{path} is not an Ed25519 private key in PEM without a passphrase: "
        "make one with `openssl genpkey -algorithm ed25519 -out key.pem`"
    )


def read_public_key(path: str | Path) -> "Ed25519PublicKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    if isinstance(key := _load(path, load_pem_public_key), Ed25519PublicKey):
        return key
    raise LedgerError(
        f"{path} is not an Ed25519 public key in PEM: make one with `openssl pkey -in key.pem -pubout -out public.pem`"
    )


def _load(path: str | Path, load: Callable[[bytes], Any]) -> Any:
    from cryptography.exceptions import UnsupportedAlgorithm

    try:
        return load(_read(path))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None


def _read(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise LedgerError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _LARGEST_FILE:
        raise LedgerError(f"{path} is larger than {_LARGEST_FILE >> 20} MiB, so it is no checkpoint or key")
    return data
