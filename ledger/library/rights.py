"""A cluster's word on who may read its books, for `ledger web`. None of it is public."""

from ledger.sources.live.api import ClusterError
from ledger.sources.live.rights import Rights, User

__all__ = ["ClusterError", "Rights", "User"]
