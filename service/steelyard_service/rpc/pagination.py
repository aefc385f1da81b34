"""Pagination of list responses."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from steelyard.errors import InvalidArgumentError

Item = TypeVar("Item")

DEFAULT_PAGE_SIZE = 50
MAX_PAGE_SIZE = 200
MAX_OFFSET_DIGITS = 9


class PagedRequest(Protocol):
    page_size: int
    page_token: str


def get_page_size(request: PagedRequest) -> int:
    return min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)


def get_page(items: Sequence[Item], request: PagedRequest) -> tuple[Sequence[Item], str]:
    """Return one page of an append-only list and the next page's token, which is an offset."""
    offset = request.page_token or "0"
    if not offset.isdecimal() or len(offset) > MAX_OFFSET_DIGITS:
        raise InvalidArgumentError(
            "page_token must be the next_page_token of an earlier response.", field="page_token"
        )
    start = int(offset)
    end = start + get_page_size(request)
    return items[start:end], str(end) if end < len(items) else ""
