"""An object as the fold last knew it."""

import msgspec

from ledger.journal.observations import Entry, as_object
from ledger.quota.objects import QUOTAS, Object

# How an object is known to be gone: by its absence, by a delete that may not have finished, or for certain.
ABSENT, PRESUMED, PROVED = 1, 2, 3


class Version(msgspec.Struct, gc=False, omit_defaults=True):
    """An object as last known, and the time and type of the entry that showed it. With no `metadata`, it only exists.

    `unseen` is set while bodiless writes reach an object that hasn't been seen whole since the last gap. It holds what
    they may have changed and when, for `backfill` to use once the object is seen. `stale` names the fields of
    `metadata` that such writes may have changed since. `disputed` holds the aspects in which a listing contradicted
    an unbroken log, and its time: the log may yet show those changes, later than the listing was dated. `client`
    is kept for quotas alone, since the programs that write their status name the version of Kubernetes.
    """

    at: int
    type: str
    uid: str = ""
    version: int = 0
    metadata: str = ""
    spec: str = ""
    status: str = ""
    gone: int = 0
    deleting: bool = False
    unseen: dict[str, int] | None = None
    stale: tuple[str, ...] = ()
    disputed: dict[str, int] | None = None
    client: str = ""

    def as_object(self) -> Object:
        return as_object(self.metadata, self.spec, self.status)


decode_version = msgspec.json.Decoder(Version).decode


def version_in(entry: Entry) -> Version:
    version = Version(entry.at, entry.type, entry.uid, entry.version, entry.metadata, entry.spec, entry.status)
    if entry.resource == QUOTAS:
        version.client = entry.client
    return version
