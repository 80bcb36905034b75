"""Pagination of long lists."""

from typing import Annotated, Generic, Self, TypeVar

from pydantic import ConfigDict, Field

from gateway.core.wire import Answer, Request

DEFAULT_PAGE_SIZE = 50
LARGEST_PAGE_SIZE = 200
LAST_PAGE = 1_000_000

Item = TypeVar("Item")
Search = Annotated[str, Field(max_length=200)]


class Paging(Request):
    page: int = Field(default=1, ge=1, le=LAST_PAGE)
    page_size: int = Field(default=DEFAULT_PAGE_SIZE, ge=1, le=LARGEST_PAGE_SIZE)

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.page_size

    def cut(self, everything: list[Item]) -> list[Item]:
        return everything[self.offset : self.offset + self.page_size]


class Page(Answer, Generic[Item]):
    # `Page[...]` makes a class that has no source, and looking for that searches every loaded module.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[Item]
    total: int = Field(description="On all pages together.")
    page: int
    page_size: int

    @classmethod
    def of(cls, items: list[Item], total: int, paging: Paging) -> Self:
        return cls(items=items, total=total, page=paging.page, page_size=paging.page_size)
