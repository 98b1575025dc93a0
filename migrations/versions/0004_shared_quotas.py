"""The tables of quotas that span namespaces, what is remembered of buckets, and a cheaper guard."""

import re

import sqlalchemy as sa
from alembic import context, op

revision = "0004"
down_revision = "0003"

_HAS_SPEC = sa.text("spec <> ''")


def upgrade() -> None:
    connection, first = op.get_bind(), context.script.get_revision("0001").module
    sqlite = connection.dialect.name == "sqlite"
    op.add_column("stored_findings", sa.Column("shared", first._TEXT, nullable=False, server_default=""))
    first._table("shared_marks", "#at", "state", clustered=False)
    first._table("shares", "quota namespace", "figures state", clustered=False)
    first._table("memberships", "namespace quota #since", "name #until #opened_by #closed_by limits predicate")
    columns = ["cluster_id", "resource", "namespace", "closed_at"]
    op.create_index("governing", "stored_charges", columns, sqlite_where=_HAS_SPEC, postgresql_where=_HAS_SPEC)

    def text(name: str, key: bool = False) -> sa.Column[str]:
        return sa.Column(name, first._TEXT, nullable=False, primary_key=key)

    op.create_table("buckets", text("feed", key=True), text("state"))
    op.create_table(
        "bucket_objects", text("feed", key=True), text("name", key=True), text("stamp"), sqlite_with_rowid=False
    )

    if sqlite:
        # To ABORT, SQLite would copy each page that an insert touches, in case that one statement has to be undone.
        guard = connection.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = 'journal_guard_insert'").scalar()
        if guard:
            connection.exec_driver_sql("DROP TRIGGER journal_guard_insert")
            connection.exec_driver_sql(guard.replace("RAISE(ABORT", "RAISE(ROLLBACK"))

    # Replacing a view keeps its grants, and the views that users have built on it.
    for view in first.statements_in("0004_views.sql", sqlite):
        replaced = re.sub(r"CREATE OR REPLACE VIEW (\w+)", r"DROP VIEW \1;\nCREATE VIEW \1", view) if sqlite else view
        for statement in replaced.split(";\n"):
            connection.execution_options(no_parameters=True).exec_driver_sql(statement)
    connection.execution_options(no_parameters=False)
