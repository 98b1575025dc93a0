"""Two generations of projections, summaries of the batches, and pruning."""

import re

import sqlalchemy as sa
from alembic import context, op

revision = "0003"
down_revision = "0002"

_NEW_COLUMNS = {"generation": 1, "pruned_position": 0, "pruned_before": -(2**62), "pruned_by": 0}
_QUOTAS = sa.text("resource = 'resourcequotas'")
# The owner could drop the guard in any case, but that would keep every recorder waiting.
_GUARD = """
CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
    IF TG_OP = 'DELETE' AND current_setting('ledger.pruning', true) = 'on'
       AND pg_has_role((SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'USAGE') THEN
        RETURN NULL;
    END IF;
    RAISE 'the ledger is append-only';
END$$"""
_SQLITE_STATISTICS = (
    "INSERT INTO sqlite_stat1 VALUES ('stored_batches', 'stored_batches', '100000 100000 1'), "
    "('stored_batches', 'batches_by_position', '100000 100000 1')",
    "ANALYZE sqlite_master",
)


def upgrade() -> None:
    connection, first = op.get_bind(), context.script.get_revision("0001").module
    sqlite = connection.dialect.name == "sqlite"
    for column, value in _NEW_COLUMNS.items():
        op.add_column("clusters", sa.Column(column, sa.BigInteger, nullable=False, server_default=sa.text(str(value))))
    first._table("summaries", "#position", "summary", clustered=False)
    first._table("carried", "namespace #position", "entry", clustered=False)
    op.create_index("batches_by_position", "stored_batches", ["cluster_id", "position"])
    columns = ["cluster_id", "namespace", "name", "since"]
    op.create_index("quota_versions", "stored_charges", columns, sqlite_where=_QUOTAS, postgresql_where=_QUOTAS)

    # Replacing a view keeps its grants, and the views that users have built on it.
    replacement = r"DROP VIEW \1;\nCREATE VIEW \1" if sqlite else r"CREATE OR REPLACE VIEW \1"
    statements = list(_SQLITE_STATISTICS) if sqlite else [_GUARD]
    for view in first.statements_in("0003_views.sql", sqlite):
        statements += re.sub(r"CREATE VIEW (\w+)", replacement, view).split(";\n")
    for statement in statements:
        connection.execution_options(no_parameters=True).exec_driver_sql(statement)
    connection.execution_options(no_parameters=False)
