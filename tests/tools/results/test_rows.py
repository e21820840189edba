"""Database rows as results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import pytest
from sqlalchemy import create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, registry
from sqlmodel import Field, SQLModel

from surecall.api.errors import DefinitionError
from surecall.tools.results import Hidden, Shaper


class Base(DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "shaped_users"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]


class Table(SQLModel, registry=registry()):
    pass


class ShapedOrder(Table, table=True):
    id: int = Field(primary_key=True)
    name: Annotated[str, Hidden]


@dataclass
class View:
    id: int
    name: str


@pytest.fixture
def engine():
    engine = create_engine("sqlite://")
    User.__table__.create(engine)
    ShapedOrder.__table__.create(engine)
    with Session(engine) as session:
        session.add(User(id=1, name="u1"))
        session.commit()
    yield engine
    engine.dispose()


def place(engine, order_id, *, refresh=False, **options):
    with Session(engine, **options) as session:
        session.add(order := ShapedOrder(id=order_id, name="n"))
        session.commit()
        if refresh:
            session.refresh(order)
        return order


@pytest.mark.parametrize("annotation", [ShapedOrder, None])
def test_an_expired_row_names_remedies_that_work(engine, annotation):
    shaper = Shaper(annotation)
    problem = shaper.shape(place(engine, 1), "seed").problem
    assert "session.refresh(" in problem
    assert "expire_on_commit=False" in problem
    assert shaper.shape(place(engine, 2, refresh=True), "seed").data == {"id": 2}
    assert shaper.shape(place(engine, 3, expire_on_commit=False), "seed").data == {"id": 3}


@pytest.mark.parametrize("annotation", [User, User | None, list[User], Sequence[User], dict[str, User]])
def test_an_opaque_return_type_needs_a_view(annotation):
    with pytest.raises(DefinitionError, match=r"User declares no fields.*view="):
        Shaper(annotation)
    assert Shaper(annotation, View).typed


def test_a_result_of_only_opaque_objects_is_a_problem(engine):
    with Session(engine) as session:
        query = select(User)
        for value, name in [
            (session.get(User, 1), "<User>"),
            (session.scalars(query), "<ScalarResult>"),
            (session.scalars(query).all(), "<User>"),
            (session.execute(query).all(), "<User>"),
            ({"users": session.scalars(query)}, "<ScalarResult>"),
        ]:
            shaped = Shaper(None).shape(value, "seed")
            assert shaped.data is None
            assert name in shaped.problem


@pytest.mark.parametrize("value", ["<User>", ["<b>"], [], {}, None])
def test_text_and_emptiness_are_not_opaque(value):
    shaped = Shaper(None).shape(value, "seed")
    assert (shaped.data, shaped.problem) == (value, None)


def test_a_record_view_applies_to_each_item(engine):
    shown = {"id": 1, "name": "u1"}
    with Session(engine) as session:
        rows = session.execute(select(User.id, User.name)).all()
        assert Shaper(list[User], View).display(session.scalars(select(User)).all()) == [shown]
    assert Shaper(None, View).display(rows) == [shown]
    assert Shaper(None, View).display(rows[0]) == shown
    assert Shaper(None, View).display([]) == []
    assert Shaper(list[ShapedOrder], View).display([shown]) == [{"id": 1}]
