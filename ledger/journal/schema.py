"""The journal's tables. They are private: the views are the public SQL interface."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Select, Table, Text, select

VERSION_TABLE = "ledger_version"
REVISION = "0004"
# Raise this when the fold or the judge comes to conclude otherwise from the same entries. `db upgrade` then replays.
PROJECTION_VERSION = 5

metadata = MetaData()

# Byte order makes both databases sort alike, and keeps PostgreSQL's indexes independent of its locale.
_TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def texts(*names: str, key: bool = False) -> list[Column[Any]]:
    return [Column(name, _TEXT, nullable=False, primary_key=key) for name in names]


def numbers(*names: str, key: bool = False) -> list[Column[Any]]:
    return [Column(name, BigInteger, nullable=False, primary_key=key, autoincrement=False) for name in names]


def cluster_table(name: str, *columns: Any, clustered: bool = True) -> Table:
    """Its key starts with the cluster. `clustered` stores SQLite's rows in key order, which suits short ones."""
    return Table(name, metadata, *numbers("cluster_id", key=True), *columns, sqlite_with_rowid=not clustered)


def select_columns(table: Table, names: Iterable[str]) -> Select[*tuple[Any, ...]]:
    """Given a record's fields, each row fits that record, whatever the order of the table's columns."""
    return select(*(table.c[name] for name in names))


# Only the owner may set these.
PRUNING_COLUMNS = ("pruned_position", "pruned_before", "pruned_by")

# The head of each chain, and the row that its writers lock.
clusters = Table(
    "clusters",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", _TEXT, nullable=False, unique=True),
    *numbers("position"),
    Column("hash", LargeBinary, nullable=False),
    *numbers("parts", "batches", "latest_at"),
    Column("horizon", BigInteger),
    *texts("rules"),
    *numbers("rules_version", "settle", "rebuilds", "projection_version", "generation"),
    *numbers(*PRUNING_COLUMNS),
)

# Text that many entries repeat. An entry's hash covers the text itself, never this id.
parts = cluster_table("parts", *numbers("id", key=True), *texts("text"), clustered=False)

PART_COLUMNS = ("actor", "client", "metadata", "spec", "status", "detail", "old_scopes", "new_scopes")

journal = cluster_table(
    "journal",
    *numbers("position", key=True),
    *numbers("format", "batch"),
    *texts("type"),
    *numbers("at", "received"),
    *texts("source_id", "namespace", "resource", "name", "subresource", "uid"),
    *numbers("version"),
    *texts("operation", "outcome"),
    *numbers("code", *PART_COLUMNS, "fingerprint"),
    Column("hash", LargeBinary, nullable=False),
    Index("journal_by_time", "cluster_id", "at"),
    Index("journal_by_namespace", "cluster_id", "namespace", "at"),
)

cursors = cluster_table("cursors", *texts("name", key=True), *texts("value"))

# A bucket may hold the logs of several clusters, so these belong to none.
buckets = Table("buckets", metadata, *texts("feed", key=True), *texts("state"))
bucket_objects = Table(
    "bucket_objects", metadata, *texts("feed", "name", key=True), *texts("stamp"), sqlite_with_rowid=False
)

replays = cluster_table(
    "replays",
    *numbers("number", key=True),
    *numbers("at", "position"),
    *texts("by", "old_rules", "rules"),
    *numbers("rules_version", "settle"),
)
