"""How one charge of an object follows another, and who brought that about."""

from ledger.fold.charges import Charge
from ledger.journal.observations import WRITE, Entry, read_part


def goes_on(old: Charge | None, new: Charge | None) -> bool:
    """Whether these are two versions of one object, and not a delete and a create."""
    return bool(old and new and old.until == new.since and (old.uid == new.uid or not (old.uid and new.uid)))


def author_of(entry: Entry, resource: str) -> tuple[str | None, str | None]:
    """Its actor, and who used that shared cloud role or was impersonated. Neither, unless it wrote this kind's spec."""
    if entry.type != WRITE or entry.resource != resource or entry.subresource == "status":
        return None, None
    client = read_part(entry.client)
    names = [*(client.get("sessionName") or client.get("arn") or ())]
    names += [f"as {other}"] if (other := client.get("impersonatedUser")) else []
    return entry.actor or None, ", ".join(names) or None
