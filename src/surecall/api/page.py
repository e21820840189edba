"""One page of a listing."""

from typing import Generic, TypeVar

from pydantic import BaseModel

T = TypeVar("T")

MAX_PAGE = 500


class Page(BaseModel, Generic[T], frozen=True):
    """Pass `next` as `cursor` to get the following page. It is None on the last one."""

    items: list[T]
    next: str | None = None
