"""The books for Kubernetes resource quotas. The names here are the whole public library: see docs/library.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ledger.books.findings import Finding
    from ledger.books.log import LogEntry
    from ledger.books.usage import Figure
    from ledger.errors import LedgerError
    from ledger.library import Ledger
    from ledger.quota.quantity import Quantity, parse_quantity
    from ledger.quota.rules import DEFAULT, KUBERNETES, Rules
    from ledger.times import format_time, parse_time, to_datetime

__all__ = [
    "DEFAULT",
    "KUBERNETES",
    "Figure",
    "Finding",
    "Ledger",
    "LedgerError",
    "LogEntry",
    "Quantity",
    "Rules",
    "format_time",
    "parse_quantity",
    "parse_time",
    "to_datetime",
]

# Lightest first. Every command and the parsing process import this package, and must not pay for all of it.
_HOMES = ("errors", "times", "quota.quantity", "quota.rules", "books.findings", "books.log", "books.usage", "library")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ledger' has no attribute {name!r}")
    modules = (import_module(f"ledger.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
