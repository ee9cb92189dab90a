"""Reading every result of a Prefect query, which the server returns one page at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def read_all_pages(read_page: Callable[..., list[Any]], **filters: object) -> list[Any]:
    """`read_page` is one of the client's `read_*` methods. The page size is the server's own setting."""
    results: list[Any] = []
    while page := read_page(offset=len(results), **filters):
        results += page
    return results
