"""Limits on what is decoded. A value takes up to thirty times its JSON's size in memory."""

import msgspec

from ledger.errors import LedgerError

# An API server takes no request of more than 3 MiB.
LARGEST_OBJECT = 4 * 1024 * 1024


class TooLarge(LedgerError):
    def __init__(self, what: str, limit: int = LARGEST_OBJECT) -> None:
        super().__init__(f"{what} is larger than the limit of {limit >> 20} MiB")


class _Metadata(msgspec.Struct):
    annotations: msgspec.Raw = msgspec.Raw()
    managedFields: msgspec.Raw = msgspec.Raw()


class _Unread(msgspec.Struct):
    """The parts of an object that may be of any size, since they are passed over or read piece by piece."""

    metadata: _Metadata | None = None
    data: msgspec.Raw = msgspec.Raw()
    items: msgspec.Raw = msgspec.Raw()
    rows: msgspec.Raw = msgspec.Raw()


def check_object(raw: bytes | msgspec.Raw) -> None:
    if len(raw) > LARGEST_OBJECT:
        unread = msgspec.json.decode(raw, type=_Unread)
        parts = (unread.data, unread.items, unread.rows, *msgspec.structs.astuple(unread.metadata or _Metadata()))
        if len(raw) - sum(map(len, parts)) > LARGEST_OBJECT:
            raise TooLarge("an object in it")
