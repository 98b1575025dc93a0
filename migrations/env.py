"""Runs the migrations inside the transaction that ledger.journal.upgrades has opened and locked."""

from alembic import context

from ledger.journal.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
