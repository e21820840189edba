"""What the tables are declared with."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel


class Row(SQLModel, registry=registry()):
    """Has metadata of its own, so that an application's `SQLModel.metadata` never sees these tables."""


def sealed(*, nullable: bool = False) -> Any:
    return Field(sa_column=sa.Column(sa.Text, nullable=nullable, info={"sealed": True}))


def conversation_key() -> Any:
    return Field(primary_key=True, foreign_key="surecall_conversations.id", ondelete="CASCADE")


def counter() -> Any:
    # SQLite counts only a column declared exactly INTEGER.
    return Field(sa_column=sa.Column(sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True))


def partial_index(name: str, *columns: str, where: str | None = None, unique: bool = False) -> sa.Index:
    only = sa.text(where or f"{columns[0]} IS NOT NULL")
    return sa.Index(name, *columns, unique=unique, sqlite_where=only, postgresql_where=only)
