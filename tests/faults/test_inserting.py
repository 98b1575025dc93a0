"""Rows that a thread inserts belong to their transaction, whatever happens to either."""

import sqlite3
import threading

import pytest

from ledger.errors import DatabaseError
from ledger.journal.database import Database
from ledger.journal.inserting import inserting_meanwhile
from ledger.journal.schema import buckets
from tests.faults.bench import at_each_step
from tests.proof.intruder import execute

COLUMNS = ("feed", "state")


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path / "ledger.db", create=True) as opened:
        yield opened


def rows(count, start=0):
    return [(f"feed-{number:05}", str(number)) for number in range(start, start + count)]


def stored(database):
    return list(map(tuple, execute(str(database.path), "SELECT feed, state FROM buckets ORDER BY feed")))


@pytest.mark.parametrize("count", [57, 59, 60, 61, 120, 1099])
def test_every_row_is_inserted_once(database, count):
    threads = set()
    with database.writing() as connection, at_each_step(lambda *_: threads.add(threading.current_thread())):  # noqa: SIM117
        with inserting_meanwhile(connection, count) as insert:
            insert(connection, buckets, COLUMNS, rows(count))
            insert(connection, buckets, COLUMNS, rows(3, count))
    assert stored(database) == rows(count + 3)
    assert threads - {threading.current_thread()}


def test_nothing_follows_a_failure_that_ended_the_transaction(database):
    """As a full disk does. The next statement would be committed by itself."""

    def fail(number, _):
        if number == 1:
            connection.connection.driver_connection.rollback()
            raise sqlite3.OperationalError("injected")

    with pytest.raises(DatabaseError, match="injected"), database.writing() as connection:  # noqa: SIM117
        with at_each_step(fail), inserting_meanwhile(connection, 300) as insert:
            for start in (0, 100, 200):
                insert(connection, buckets, COLUMNS, rows(100, start))
    assert stored(database) == []


def test_an_interrupt_leaves_nothing(database):
    with pytest.raises(KeyboardInterrupt), database.writing() as connection:  # noqa: SIM117
        with inserting_meanwhile(connection, 50_000) as insert:
            insert(connection, buckets, COLUMNS, rows(50_000))
            raise KeyboardInterrupt
    assert stored(database) == []
