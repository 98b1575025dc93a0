"""Reading the API server's quota and LimitRange refusals."""

import re
from typing import NamedTuple

from ledger.errors import LedgerError
from ledger.quota.quantity import Amounts, parse_quantity

LONGEST_MESSAGE = 16_384

EXCEEDED, MUST_SPECIFY, STATUS_UNKNOWN = "exceeded-quota", "must-specify", "status-unknown"
UNCOVERED, CONFLICT, LIMIT_RANGE = "no-matching-quota", "quota-conflict", "limit-range"
# The reason for a 403 that no quota or LimitRange gave.
OTHER = "other"

_FORBIDDEN = r'(?:admission webhook "[^"\s]+" denied the request: )?[a-z0-9.-]+(?: "[^"\s]*")? is forbidden: '
_NAME = r"(?P<quota>[a-z0-9.-]+)"
_REASONS = {
    EXCEEDED: rf"{_FORBIDDEN}exceeded quota: {_NAME}, requested: (?P<requested>\S+), "
    r"used: (?P<used>\S+), limited: (?P<limited>\S+)$",
    MUST_SPECIFY: f"{_FORBIDDEN}failed quota: {_NAME}: must specify ",
    STATUS_UNKNOWN: f"{_FORBIDDEN}status unknown for quota: {_NAME}",
    # These two come with a 500 and a 409, and name no request.
    UNCOVERED: f"(?:{_FORBIDDEN})?insufficient quota to (?:match these scopes|consume): ",
    CONFLICT: f'Operation cannot be fulfilled on resourcequotas "{_NAME}": the object has been modified; [a-z ]+$',
    LIMIT_RANGE: rf"{_FORBIDDEN}\[?(?:(?:minimum|maximum) \S+ usage|\S+ max limit to request ratio) per \w+ is ",
}
_PATTERNS = {reason: re.compile(pattern) for reason, pattern in _REASONS.items()}


class Refusal(NamedTuple):
    """`requested`, `used` and `limited` hold the exceeded resources, and are empty for any other reason."""

    reason: str
    quota: str | None
    requested: Amounts
    used: Amounts
    limited: Amounts


def parse_refusal(message: str) -> Refusal | None:
    """None for any other error. Such text can quote a whole spec, so it must not be stored."""
    if len(message) > LONGEST_MESSAGE:
        return None
    for reason, pattern in _PATTERNS.items():
        if match := pattern.match(message):
            found = match.groupdict()
            try:
                requested, used, limited = (_amounts(found.get(part)) for part in ("requested", "used", "limited"))
            except LedgerError:
                return None
            is_whole = requested.keys() == used.keys() == limited.keys()
            return Refusal(reason, found.get("quota"), requested, used, limited) if is_whole else None
    return None


def _amounts(text: str | None) -> Amounts:
    pairs = (pair.partition("=") for pair in text.split(",")) if text else ()
    return {name: parse_quantity(amount) for name, _, amount in pairs}
