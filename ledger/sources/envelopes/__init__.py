"""The clouds' wrappings around an audit event. A new cloud is one module, listed here.

A module has `KEYS`, the top-level keys of which any one marks its records, and `unwrap`.
"""

from collections.abc import Callable, Iterable

from ledger.sources.envelopes import aks, eks, gke
from ledger.sources.envelopes.unwrapped import Unwrapped

Unwrap = Callable[[bytes], list[Unwrapped]]

_BY_KEY: dict[str, Unwrap] = {key: cloud.unwrap for cloud in (gke, aks, eks) for key in cloud.KEYS}


def find_envelope(keys: Iterable[str]) -> Unwrap | None:
    present = set(keys)
    return next((unwrap for key, unwrap in _BY_KEY.items() if key in present), None)
