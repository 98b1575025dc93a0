"""With the guards dropped, whatever is done to a row shows."""

import pytest

from ledger.journal.schema import PART_COLUMNS, journal
from tests.proof.intruder import execute

# The patch of test-pod, which has every shared part.
ROW = "position = 43"
COLUMNS = [column.name for column in journal.columns]


def problems(ledger, db, *flags):
    result = ledger("verify", "--db", db, "-o", "json", *flags)
    found = [(problem["position"], problem["message"]) for chain in result.json for problem in chain["problems"]]
    assert result.exit_code == (1 if found else 0)
    return found


def positions(ledger, db, *flags):
    return [position for position, _ in problems(ledger, db, *flags)]


def test_dropped_guards_alone_are_a_warning(ledger, unguarded):
    result = ledger("verify", "--db", unguarded)
    ((head,),) = execute(unguarded, "SELECT hash FROM entries WHERE position = 90")
    assert (result.exit_code, result.stdout) == (0, f"Cluster default is intact: 90 entries, head {head}.\n")
    assert "guards against changing journal, parts, replays were dropped" in result.stderr


@pytest.mark.parametrize("column", COLUMNS)
def test_a_change_to_any_stored_column_is_named_by_position(ledger, unguarded, column):
    changed = {
        int: f'"{column}" + 1000',
        str: f"\"{column}\" || 'x'",
        bytes: "(SELECT hash FROM journal WHERE position = 1)",
    }[journal.c[column].type.python_type]
    execute(unguarded, f'UPDATE journal SET "{column}" = {changed} WHERE {ROW}')
    result = ledger("verify", "--db", unguarded)
    assert result.exit_code == 1
    assert "position 43: " in result.stdout
    assert result.stdout.count("position ") <= 2, "only the row itself is blamed"


@pytest.mark.parametrize("column", ["actor", "new_scopes"])
@pytest.mark.parametrize(
    "change",
    [
        "UPDATE parts SET text = text || ' ' WHERE id = {part}",
        "DELETE FROM parts WHERE id = {part}",
        "UPDATE journal SET {column} = 1 WHERE position = 43",
    ],
)
def test_a_shared_part_is_covered_by_each_entry_that_names_it(ledger, unguarded, column, change):
    ((part,),) = execute(unguarded, f"SELECT {column} FROM journal WHERE {ROW}")
    naming = execute(unguarded, f"SELECT position FROM journal WHERE {part} IN ({', '.join(PART_COLUMNS)}) ORDER BY 1")
    execute(unguarded, change.format(part=part, column=column))
    assert positions(ledger, unguarded) == ([43] if "journal" in change else [position for (position,) in naming[:10]])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("DELETE FROM journal WHERE position = 1", [1]),
        ("DELETE FROM journal WHERE position = 43", [43]),
        ("DELETE FROM journal WHERE position BETWEEN 43 AND 50", [43]),
        ("DELETE FROM journal WHERE position = 90", [90]),
        ("DELETE FROM journal", [1]),
        ("UPDATE journal SET position = 0 WHERE position = 43", [0, 43]),
        ("UPDATE journal SET position = 91 WHERE position = 90", [91, 90]),
        ("UPDATE journal SET actor = 9999 WHERE position = 90", [90]),
        ("UPDATE journal SET name = '' WHERE position IN (20, 60)", [20, 60]),
        ("UPDATE clusters SET position = 89", [90]),
        ("UPDATE clusters SET position = 91", [91]),
        ("UPDATE clusters SET hash = (SELECT hash FROM journal WHERE position = 89)", [90]),
        ("UPDATE clusters SET name = 'production'", list(range(1, 11))),
        ("UPDATE clusters SET latest_at = 0", [None]),
        ("UPDATE clusters SET batches = 0", [None]),
        ("UPDATE clusters SET parts = 0", [None]),
        ("UPDATE clusters SET id = 7", [1, 1]),
        ("DELETE FROM clusters", [1]),
        ("INSERT INTO parts VALUES (1, 0, 'somebody else')", [None]),
        ("INSERT INTO parts VALUES (2, 1, 'of no cluster')", [None]),
    ],
)
def test_rows_that_were_removed_moved_or_planted(ledger, unguarded, change, expected):
    execute(unguarded, change)
    assert positions(ledger, unguarded) == expected


def test_two_entries_that_changed_places(ledger, unguarded):
    moves = ((55, 0), (56, 55), (0, 56))
    execute(unguarded, *(f"UPDATE journal SET position = {to} WHERE position = {at}" for at, to in moves))
    assert positions(ledger, unguarded)[:2] == [55, 56]


def test_an_absent_part_may_not_become_an_empty_one(ledger, unguarded):
    execute(
        unguarded,
        "UPDATE clusters SET parts = parts + 1",
        "INSERT INTO parts SELECT id, parts, '' FROM clusters",
        "UPDATE journal SET actor = (SELECT parts FROM clusters) WHERE position = 90",
    )
    assert positions(ledger, unguarded) == [90]


def test_a_removed_cluster_is_tampering_even_when_asked_for_by_name(ledger, unguarded):
    assert ledger("verify", "--db", unguarded, "--cluster", "other").exit_code == 2
    execute(unguarded, "DELETE FROM clusters")
    assert positions(ledger, unguarded, "--cluster", "default") == [1]


@pytest.mark.parametrize("recorded", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "change",
    [
        *(f"\"{column}\" = 'text'" for column in COLUMNS if journal.c[column].type.python_type is not str),
        *(f'"{column}" = CAST("{column}" AS BLOB)' for column in ("name", "subresource", "at", "actor", "position")),
        "hash = CAST(hash AS TEXT)",
        "at = at + 0.5",
        "position = 43.5",
        "name = CAST(x'ff' AS TEXT)",
        "name = name || char(0)",
    ],
)
def test_values_that_only_sqlite_can_hold(ledger, unguarded, change):
    execute(unguarded, f"UPDATE journal SET {change} WHERE {ROW}")
    assert 43 in positions(ledger, unguarded)


@pytest.mark.parametrize("recorded", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "change",
    [
        "parts SET text = CAST(text AS BLOB) WHERE id = 1",
        "parts SET text = CAST(x'ff' AS TEXT) WHERE id = 1",
        "parts SET text = text || char(0) WHERE id = 1",
        "clusters SET position = 'text'",
        "clusters SET settle = 'text'",
        "clusters SET name = CAST(x'ff' AS TEXT)",
        "clusters SET name = CAST(name AS BLOB)",
    ],
)
def test_such_values_in_the_other_tables(ledger, unguarded, change):
    execute(unguarded, f"UPDATE {change}")
    assert positions(ledger, unguarded)[0] == 1


ALTERED_FIGURES = [
    (
        "UPDATE stored_charges SET cost = '{\"requests.cpu\":\"1m\"}' WHERE name = 'nightly'",
        "the charge of pods/nightly in reports from 2026-12-25T12:13:40.554826Z has cost",
    ),
    (
        "DELETE FROM stored_charges WHERE name = 'second'",
        "pods/second in batch from 2026-12-25T12:13:37.213530Z is",
    ),
    (
        "UPDATE namespaces SET figures = replace(figures, ',3,2,', ',1,2,') WHERE namespace = 'reports'",
        "requests.cpu of quota compute in reports has used '1', but the entries give '3'",
    ),
    ("UPDATE namespaces SET figures = '[' WHERE namespace = 'ci'", "the figures of ci cannot be read"),
    ("DELETE FROM stored_findings WHERE kind = 'over-admission'", " in batch is missing"),
    ("UPDATE stored_denials SET actor = 'bob' WHERE position = 44", "at position 44 has actor 'bob', but the"),
    (
        "INSERT INTO voided SELECT id * generation, 43 FROM clusters",
        "the retraction of position 43 does not follow from the entries",
    ),
    ("INSERT INTO stored_gaps SELECT id * generation, 9, '', '', 0, 1, 'none' FROM clusters", "the gap from 1970"),
    ("UPDATE stored_batches SET origin = 'elsewhere'", "batch 1 has origin 'elsewhere'"),
    ("UPDATE versions SET position = 27 WHERE position = 87", "the state of resourcequotas/not-terminating"),
    ("DELETE FROM anchors WHERE namespace = 'ml'", "the full view of ml"),
    ("UPDATE matches SET matched = 1 - matched WHERE predicate <> ''", "whether the scopes"),
    ("UPDATE clusters SET horizon = horizon + 1", "the cluster has horizon 2026-12-25T12:14:49.123855Z"),
]


def test_figures_that_no_longer_follow_are_named_and_a_replay_mends_them(ledger, unguarded, monkeypatch):
    monkeypatch.setattr("ledger.proof.verification.MOST_PROBLEMS", 100)
    execute(unguarded, *(change for change, _ in ALTERED_FIGURES))
    assert problems(ledger, unguarded) == []
    found = "\n".join(message for _, message in problems(ledger, unguarded, "--projections"))
    assert [message for _, message in ALTERED_FIGURES if message not in found] == []
    assert ledger("replay", "--db", unguarded).exit_code == 0
    assert problems(ledger, unguarded, "--projections") == []


def test_a_broken_chain_is_neither_exported_nor_vouched_for(ledger, unguarded):
    execute(unguarded, f"UPDATE journal SET code = 201 WHERE {ROW}")
    export, checkpoint = ledger("export", "--db", unguarded), ledger("checkpoint", "--db", unguarded)
    assert (export.exit_code, checkpoint.exit_code, checkpoint.stdout) == (2, 2, "")
    assert "position 43" in export.stderr and "position 43" in checkpoint.stderr
    assert '"end"' not in export.stdout
