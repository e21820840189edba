"""Alembic's entry point. `schema.upgrade` supplies the connection and owns the transaction."""

from alembic import context

from surecall.store.schema_version import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
