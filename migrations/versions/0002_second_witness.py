"""Confirmed findings, the copies among the entries, and the version of the code that made the projections."""

import re

import sqlalchemy as sa
from alembic import context, op

revision = "0002"
down_revision = "0001"

# All but the first are filled in by the replay that follows.
_NEW_COLUMNS = (
    ("clusters", "projection_version", "1"),
    ("namespaces", "pending_at", "0"),
    ("namespaces", "marked_at", "0"),
    ("stored_findings", "confirmed", "0"),
)


def upgrade() -> None:
    connection = op.get_bind()
    sqlite = connection.dialect.name == "sqlite"
    for table, column, value in _NEW_COLUMNS:
        op.add_column(table, sa.Column(column, sa.BigInteger, nullable=False, server_default=sa.text(value)))
        if not sqlite:
            # So that a server of the older version, if one still runs, fails to write.
            op.alter_column(table, column, server_default=None)
    op.execute("UPDATE stored_findings SET confirmed = 1 WHERE cause <> 'unknown'")
    # Replacing a view keeps its grants, and the views that users have built on it.
    replacement = r"DROP VIEW \1;\nCREATE VIEW \1" if sqlite else r"CREATE OR REPLACE VIEW \1"
    for view in context.script.get_revision("0001").module.statements_in("0002_views.sql", sqlite):
        for statement in re.sub(r"CREATE VIEW (\w+)", replacement, view).split(";\n"):
            connection.execution_options(no_parameters=True).exec_driver_sql(statement)
    connection.execution_options(no_parameters=False)
