"""Reading the refusals of quotas and LimitRanges."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ledger.errors import LedgerError
from ledger.quota.quantity import Amounts, parse_quantity
from ledger.quota.quotas import QUOTA_KINDS
from ledger.quota.shared import SHARED_KINDS

LONGEST_MESSAGE = 16_384

EXCEEDED, MUST_SPECIFY, STATUS_UNKNOWN = "exceeded-quota", "must-specify", "status-unknown"
UNCOVERED, CONFLICT, LIMIT_RANGE = "no-matching-quota", "quota-conflict", "limit-range"
# The reason for a 403 that no quota or LimitRange gave.
OTHER = "other"

_FORBIDDEN = r'(?:admission webhook "[^"\s]+" denied the request: )?[a-z0-9.-]+(?: "[^"\s]*")? is forbidden: '
_NAME = r"(?P<quota>[a-z0-9.-]+)"
CHARGED_KINDS = "|".join(re.escape(resource) for resource, kind in QUOTA_KINDS.items() if kind.charges_requests)
_REASONS = {
    EXCEEDED: rf"{_FORBIDDEN}exceeded quota: {_NAME}, requested: (?P<requested>\S+), "
    r"used: (?P<used>\S+), limited: (?P<limited>\S+)$",
    MUST_SPECIFY: f"{_FORBIDDEN}failed quota: {_NAME}: must specify ",
    STATUS_UNKNOWN: f"{_FORBIDDEN}status unknown for quota: {_NAME}",
    # These two come with a 500 and a 409, and name no request.
    UNCOVERED: f"(?:{_FORBIDDEN})?insufficient quota to (?:match these scopes|consume): ",
    CONFLICT: f'Operation cannot be fulfilled on (?:{CHARGED_KINDS}) "{_NAME}": the object has been modified; [a-z ]+$',
    LIMIT_RANGE: rf"{_FORBIDDEN}\[?(?:(?:minimum|maximum) \S+ usage|\S+ max limit to request ratio) per \w+ is ",
}
_PATTERNS = [
    (reason, re.compile(pattern), re.compile(each))
    for patterns, each in [(_REASONS, ""), *((kind.refusals, kind.refused_amounts) for kind in SHARED_KINDS.values())]
    for reason, pattern in patterns.items()
]
_PARTS = ("requested", "used", "limited")


class Refusal(NamedTuple):
    """`requested`, `used` and `limited` hold the exceeded resources, and are empty for any other reason."""

    reason: str
    quota: str | None
    requested: Amounts
    used: Amounts
    limited: Amounts

    def may_be_by(self, enforced: Amounts) -> bool:
        """A ResourceQuota and a shared quota may have one name, and then only their limits tell them apart."""
        return all(enforced.get(name) == hard for name, hard in self.limited.items())


def parse_refusal(message: str) -> Refusal | None:
    """None for any other error. Such text can quote a whole spec, so it must not be stored."""
    if len(message) > LONGEST_MESSAGE:
        return None
    for reason, pattern, each in _PATTERNS:
        if match := pattern.match(message):
            found = match.groupdict()
            try:
                requested, used, limited = _by_resource(each, found["each"]) if "each" in found else _by_part(found)
            except LedgerError:
                return None
            is_whole = requested.keys() == used.keys() == limited.keys()
            return Refusal(reason, found.get("quota"), requested, used, limited) if is_whole else None
    return None


def _by_part(found: dict[str, str]) -> Iterator[Amounts]:
    for part in _PARTS:
        pairs = (pair.partition("=") for pair in found[part].split(",")) if part in found else ()
        yield {name: parse_quantity(amount) for name, _, amount in pairs}


def _by_resource(each: re.Pattern[str], text: str) -> Iterator[Amounts]:
    pieces = [match for piece in text.split("; ") if (match := each.fullmatch(piece))]
    if len(pieces) <= text.count("; "):
        raise LedgerError("the message holds more than amounts")
    for part in _PARTS:
        yield {piece["name"]: parse_quantity(piece[part]) for piece in pieces}
