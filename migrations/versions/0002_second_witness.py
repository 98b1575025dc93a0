"""Confirmed findings, and the version of the code that made the projections."""

import sqlalchemy as sa
from alembic import op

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
