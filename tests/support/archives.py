"""Reading an archive as an engine does."""

from datetime import datetime
from pathlib import Path

import duckdb

from ledger.archive.columns import SCHEMAS


def engine(archive):
    """DuckDB, with each of the archive's folders as a view."""
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")
    for view, schema in SCHEMAS.items():
        if (Path(archive) / view).exists():
            files = f"read_parquet('{archive}/{view}/*/*/*.parquet', hive_partitioning = true)"
            connection.execute(f"CREATE VIEW {view} AS SELECT * FROM {files}")
        else:
            connection.register(view, schema.empty_table())
    return connection


def query(archive, sql):
    """Rows as dictionaries, with times as the ledger writes them."""
    with engine(archive) as connection:
        rows = connection.sql(sql).to_arrow_table().to_pylist()
    return [{key: _plain(value) for key, value in row.items()} for row in rows]


def _plain(value):
    return value.strftime("%Y-%m-%dT%H:%M:%S.%fZ") if isinstance(value, datetime) else value


def files_of(archive):
    return {str(path.relative_to(archive)): path.read_bytes() for path in Path(archive).rglob("*") if path.is_file()}
