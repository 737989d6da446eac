"""Cursors. One holds the sort key of the last item sent, so writes between pages skip and repeat nothing."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from pydantic import TypeAdapter

from everwas.errors import InvalidInput
from everwas.models.base import parse_utc_time

T = TypeVar("T")
_SORT_KEY = TypeAdapter(list[str])
BAD_CURSOR = "This cursor is not one that Everwas gave. Pass `next_cursor` from the page before, unchanged."


@dataclass(frozen=True)
class Paging:
    """Which page of a list a request asks for."""

    cursor: str | None = None
    limit: int = 100

    def page(
        self, fetch: Callable[[list[str] | None, int], list[T]], sort_key: Callable[[T], list[str]]
    ) -> tuple[list[T], str | None]:
        """One page of what `fetch(after, limit)` lists, and the cursor of the next."""
        items = fetch(self._after(), self.limit + 1)
        if len(items) <= self.limit:
            return items, None
        last = json.dumps(sort_key(items[self.limit - 1])).encode()
        return items[: self.limit], base64.urlsafe_b64encode(last).decode().rstrip("=")

    def _after(self) -> list[str] | None:
        try:
            return _SORT_KEY.validate_json(base64.urlsafe_b64decode(self.cursor + "==")) if self.cursor else None
        except ValueError:
            raise InvalidInput(BAD_CURSOR) from None


def cursor_time(after: Sequence[str]) -> datetime:
    """The time with which a cursor's sort key begins."""
    try:
        return parse_utc_time(after[0])
    except (IndexError, ValueError):
        raise InvalidInput(BAD_CURSOR) from None


def cursor_time_and_id(after: Sequence[str] | None) -> tuple[datetime, str] | None:
    """The time and the id that make up a cursor's sort key. None on the first page."""
    if after is None:
        return None
    if len(after) != 2:
        raise InvalidInput(BAD_CURSOR)
    return cursor_time(after), after[1]
