"""Reading the API server's quota and LimitRange refusals."""

import re
from typing import NamedTuple

from ledger.errors import LedgerError
from ledger.quota.quantity import Amounts, parse_quantity

LONGEST_MESSAGE = 16_384

_PREFIX = r'(?:admission webhook "[^"\s]+" denied the request: )?[a-z0-9.-]+(?: "[^"\s]*")? is forbidden: '
_NAME = r"(?P<quota>[a-z0-9.-]+)"
_REASONS = {
    "exceeded-quota": rf"exceeded quota: {_NAME}, requested: (?P<requested>\S+), "
    r"used: (?P<used>\S+), limited: (?P<limited>\S+)$",
    "must-specify": f"failed quota: {_NAME}: must specify ",
    "status-unknown": f"status unknown for quota: {_NAME}",
    "no-matching-quota": "insufficient quota to (?:match these scopes|consume): ",
    "limit-range": r"\[?(?:(?:minimum|maximum) \S+ usage|\S+ max limit to request ratio) per \w+ is ",
}
_PATTERNS = {reason: re.compile(_PREFIX + pattern) for reason, pattern in _REASONS.items()}


# The reason for a 403 that no quota or LimitRange gave.
OTHER = "other"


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
                amounts = (_amounts(found.get(part)) for part in ("requested", "used", "limited"))
                return Refusal(reason, found.get("quota"), *amounts)
            except LedgerError:
                return None
    return None


def _amounts(text: str | None) -> Amounts:
    pairs = (pair.partition("=") for pair in text.split(",")) if text else ()
    return {name: parse_quantity(amount) for name, _, amount in pairs}
