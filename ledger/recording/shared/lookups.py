"""What the judge of a shared quota asks of the stored rows."""

from collections.abc import Iterable

from ledger.books.cluster import ClusterBooks
from ledger.coverage.periods import period_around
from ledger.fold.charges import Charge
from ledger.journal.observations import Entry, read_part
from ledger.quota.costs import counted_resources, is_tracked
from ledger.quota.objects import Object
from ledger.store.namespace import NamespaceStore
from ledger.store.periods import read_charges


class StoredLookups:
    def __init__(self, books: ClusterBooks) -> None:
        self._store, self._coverage = books.store, books.coverage

    def charges(self, namespaces: Iterable[str], since: int, until: int) -> list[Charge]:
        return read_charges(self._store, list(namespaces), since, until)

    def entries(self, namespace: str, positions: Iterable[int]) -> dict[int, Entry]:
        return NamespaceStore(self._store, namespace).entries_at(list(filter(None, positions)))

    def failed_requests(self, namespace: str, since: int, until: int) -> list[Entry]:
        stored = NamespaceStore(self._store, namespace)
        found = (
            entry for outcome in ("denied", "failed") for entry in stored.find_entries(since, until, outcome=outcome)
        )
        return sorted(found, key=lambda entry: (entry.at, entry.fingerprint))

    def status(self, namespace: str, key: str, at: int) -> Object:
        version = NamespaceStore(self._store, namespace).versions([key], at).get(key)
        return read_part(version.status) if version else {}

    def is_witnessed(self, namespace: str, name: str, since: int, until: int) -> bool:
        anchors = NamespaceStore(self._store, namespace).anchors(since)
        listed = {kind for anchor in anchors if anchor.at <= until for kind in anchor.resources}
        return is_tracked(name) and all(
            kind in listed or period_around(self._coverage.stretches(namespace, kind).watched, until)
            for kind in counted_resources(name)
        )
