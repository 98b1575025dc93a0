"""The kinds of quota that span namespaces. Each file here defines one, as `KIND`, and nothing else lists them."""

import pkgutil
from importlib import import_module

from ledger.quota.quota_kinds import QuotaKind

_FOUND: list[QuotaKind] = [import_module(f"{__name__}.{file.name}").KIND for file in pkgutil.iter_modules(__path__)]

SHARED_KINDS = {kind.resource: kind for kind in _FOUND}
