"""What the owner of a database can do to it behind the ledger's back."""

import sqlite3
from contextlib import closing
from hashlib import sha256

import psycopg

GUARDED = ("journal", "parts", "replays")
REFUSALS = (sqlite3.Error, psycopg.Error)


def is_sqlite(db):
    return "://" not in str(db)


def execute(db, *statements):
    """The last statement's rows."""
    opened = sqlite3.connect(db, isolation_level=None) if is_sqlite(db) else psycopg.connect(db, autocommit=True)
    with closing(opened) as connection:
        if is_sqlite(db):
            connection.execute("PRAGMA synchronous = OFF")
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def drop_guards(db):
    if is_sqlite(db):
        actions = ("update", "delete", "insert")
        execute(db, *(f"DROP TRIGGER IF EXISTS {table}_guard_{action}" for table in GUARDED for action in actions))
    else:
        execute(db, *(f"DROP TRIGGER IF EXISTS {table}_guard ON {table}" for table in GUARDED))


def contents(db, tables=("clusters", *GUARDED)):
    return {table: sorted(execute(db, f"SELECT * FROM {table}")) for table in tables}


def rehash(lines):
    """Exported entries of one cluster, changed at will, made into a sound chain again."""
    previous = bytes(32)
    for line in lines:
        values = [str(value) for value in line.values()]
        digest = sha256("\0".join(values[4:23]).encode()).digest()
        line["previous"] = previous.hex()
        previous = sha256(previous + digest + "\0".join(values[:4] + values[23:25]).encode()).digest()
        line["hash"] = previous.hex()
    return lines
