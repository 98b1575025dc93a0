"""The journal with its guards, the projections, and the views."""

import re
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_APPEND_ONLY = {"journal": "position", "parts": "id", "replays": "number"}
_REFUSAL = "the ledger is append-only"
# With no statistics, SQLite takes a cluster's id to narrow a search to a few rows, and then scans the whole cluster.
_SQLITE_STATISTICS = [
    "ANALYZE sqlite_master",
    "INSERT INTO sqlite_stat1 VALUES ('journal', 'journal', '1000000 1000000 1'), "
    "('journal', 'journal_by_time', '1000000 1000000 2'), "
    "('journal', 'journal_by_namespace', '1000000 1000000 5000 1')",
    "ANALYZE sqlite_master",
]


def upgrade() -> None:
    op.create_table(
        "clusters",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", _TEXT, nullable=False, unique=True),
        *_columns("#position %hash #parts #batches #latest_at"),
        sa.Column("horizon", sa.BigInteger),
        *_columns("rules #rules_version #settle #rebuilds"),
    )
    _create_cluster_tables()
    _table("reservations", "#serial", "namespace resource name uid #version scopes cost #expires")
    connection = op.get_bind()
    sqlite = connection.dialect.name == "sqlite"
    views = statements_in("0001_views.sql", sqlite)
    for statement in (*(_sqlite_guards() + _SQLITE_STATISTICS if sqlite else _postgresql_guards()), *views):
        connection.execution_options(no_parameters=True).exec_driver_sql(statement)
    connection.execution_options(no_parameters=False)


def _create_cluster_tables() -> None:
    _table("anchors", "namespace #at #serial", "resources")
    _table("cursors", "name", "value")
    _table(
        "doubts",
        "namespace #serial",
        "resource name aspect scopes reason #since #until #opened_at #closed_at #withdrawn #position",
    )
    op.create_index("doubts_by_end", "doubts", ["cluster_id", "namespace", "closed_at"])
    _table(
        "journal",
        "#position",
        "#format #batch type #at #received source_id namespace resource name subresource uid #version "
        "operation outcome #code #actor #client #metadata #spec #status #detail #old_scopes #new_scopes "
        "#fingerprint %hash",
    )
    op.create_index("journal_by_namespace", "journal", ["cluster_id", "namespace", "at"])
    op.create_index("journal_by_time", "journal", ["cluster_id", "at"])
    _table("marks", "namespace #at", "state", clustered=False)
    _table("matches", "predicate resource scopes", "#matched")
    _table("namespaces", "namespace", "#latest_at #due #serial #changed_by figures", clustered=False)
    op.create_index("namespaces_due", "namespaces", ["cluster_id", "due"])
    _table("parts", "#id", "text", clustered=False)
    _table("replays", "#number", "#at #position by old_rules rules #rules_version #settle")
    _table(
        "stored_batches",
        "#batch",
        "source origin by #recorded #entries #repeated #position vouches #retracted_at retracted_by reason",
    )
    _table(
        "stored_charges",
        "namespace #serial",
        "resource name uid #since #until #opened_at #closed_at #opened_by #closed_by status cost amounts "
        "scopes #expires #lingers labels owner spec predicate limits",
        clustered=False,
    )
    op.create_index("charges_by_end", "stored_charges", ["cluster_id", "namespace", "closed_at"])
    _table(
        "stored_denials",
        "namespace #at #position",
        "type resource name operation workload actor reason quota message",
        clustered=False,
    )
    _table(
        "stored_findings",
        "namespace id",
        "quota kind cause #since #until #closed_at #count amounts numbers evidence subjects reasons",
        clustered=False,
    )
    _table("stored_gaps", "#number", "namespace resource #since #until reason")
    _table("versions", "namespace object #at", "#position state")
    _table("voided", "#position", "")


def _table(name: str, key: str, rest: str, *, clustered: bool = True) -> None:
    op.create_table(name, *_columns(f"#cluster_id {key}", key=True), *_columns(rest), sqlite_with_rowid=not clustered)


def _columns(names: str, *, key: bool = False) -> list[sa.Column[Any]]:
    """`#name` is a number, `%name` is bytes, and any other is text."""
    types: dict[str, Any] = {"#": sa.BigInteger, "%": sa.LargeBinary}
    return [
        sa.Column(name.lstrip("#%"), types.get(name[0], _TEXT), nullable=False, primary_key=key, autoincrement=False)
        for name in names.split()
    ]


def _sqlite_guards() -> list[str]:
    guards = []
    for table, key in _APPEND_ONLY.items():
        # INSERT OR REPLACE removes the old row without firing a delete trigger.
        taken = f"WHEN EXISTS (SELECT 1 FROM {table} WHERE cluster_id = NEW.cluster_id AND {key} = NEW.{key})"
        if table == "parts":
            taken += " OR EXISTS (SELECT 1 FROM parts WHERE rowid = NEW.rowid)"
        for action, condition in (("UPDATE", ""), ("DELETE", ""), ("INSERT", taken)):
            guards.append(
                f"CREATE TRIGGER {table}_guard_{action.lower()} BEFORE {action} ON {table} {condition} "
                f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
            )
    return guards


def _postgresql_guards() -> list[str]:
    guards = [f"CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE '{_REFUSAL}'; END$$"]
    for table in _APPEND_ONLY:
        guards += [
            f"CREATE TRIGGER {table}_guard BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()",
            # Otherwise session_replication_role would switch it off.
            f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {table}_guard",
        ]
    return guards


def statements_in(name: str, sqlite: bool) -> list[str]:
    """The views are written once, with `@macro(argument)` wherever the two databases differ."""
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    macros = {name: forms[not sqlite] for name, forms in _MACROS.items()}
    text = re.sub(r"@(\w+)\(([^()]*)\)", lambda m: macros[m[1]].format(*m[2].split(", ")), text)
    text = text.replace("GREATEST(", "max(").replace("LEAST(", "min(") if sqlite else text
    return [statement for statement in text.split(";\n") if statement.strip()]


# Each macro for SQLite, then for PostgreSQL. Times beyond these bounds stand for "never" and "always".
_IF_DATED = "CASE WHEN {0} BETWEEN -62135596800000000 AND 253402300799999999 THEN "
_MICROS = "({0} % 1000000 + 1000000) % 1000000"
_MACROS = {
    "time": (
        _IF_DATED + f"strftime('%Y-%m-%dT%H:%M:%S', ({{0}} - {_MICROS}) / 1000000, 'unixepoch') "
        f"|| printf('.%06dZ', {_MICROS}) END",
        _IF_DATED + "to_timestamp({0} / 1000000) + {0} % 1000000 * interval '1 microsecond' END",
    ),
    "plural": ("NULLIF(substr({0}, 1, instr({0} || '.', '.') - 1), '')", "NULLIF(split_part({0}, '.', 1), '')"),
    "group": (
        "NULLIF(substr({0}, instr({0} || '.', '.') + 1), '')",
        "NULLIF(substr({0}, strpos({0} || '.', '.') + 1), '')",
    ),
    "hex": ("lower(hex({0}))", "encode({0}, 'hex')"),
    "fields": ("json_each({0})", "json_each_text(CAST({0} AS json))"),
    "elements": ("json_each({0})", "json_array_elements(CAST({0} AS json))"),
    "number": ("{0}", "CAST({0} AS numeric)"),
    "text_at": ("json_extract({0}, '$[{1}]')", "({0} ->> {1})"),
    "number_at": ("json_extract({0}, '$[{1}]')", "CAST({0} ->> {1} AS numeric)"),
    "field": ("json_extract(NULLIF({0}, ''), '$.\"' || {1} || '\"')", "(CAST(NULLIF({0}, '') AS json) ->> {1})"),
    # SQLite adds fractions as floats, which is exact again once rounded to Kubernetes' nano-unit.
    "sum": ("CASE typeof(sum({0})) WHEN 'integer' THEN sum({0}) ELSE round(sum({0}), 9) END", "sum({0})"),
}
