"""The triggers by which the database refuses to change what was recorded."""

from sqlalchemy import Connection

_GUARDED = ("journal", "parts", "replays")


def unguarded_tables(connection: Connection) -> list[str]:
    if connection.dialect.name == "sqlite":
        query = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        endings = ["_guard_update", "_guard_delete", "_guard_insert"]
    else:
        query = "SELECT tgname FROM pg_trigger WHERE tgenabled IN ('A', 'O') AND pg_table_is_visible(tgrelid)"
        endings = ["_guard"]
    present = set(connection.exec_driver_sql(query).scalars())
    return [table for table in _GUARDED if any(table + ending not in present for ending in endings)]
