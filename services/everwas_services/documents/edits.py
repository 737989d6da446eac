"""Which stored rows a file's new rows are edits of.

A row with no id is named by a hash of its values, so an edit shows as one row lost and one new. The next export under
the same file name shows in the same way, and its earlier rows must stay. So a row is only replaced on evidence.
"""

import re
from collections.abc import Callable, Mapping
from datetime import datetime

from everwas.models.documents import DocumentInput
from everwas_pipelines.readers.results import RowWithoutId
from everwas_services.documents.stored import StoredDocument, are_alike

_NAMED_BY_HASH = re.compile(r"[#!][0-9a-f]{16}$")
_VALUE = re.compile(r"\w(?:\S*\w)?")
# Each new row is compared with each lost one, whose text takes a request.
_MAX_COMPARED = 100


class RowEdits:
    """Watches one file's rows go by, and then tells which of its stored ones they replace."""

    def __init__(self, stored: Mapping[str, StoredDocument]) -> None:
        self._lost = {name: row for name, row in stored.items() if _NAMED_BY_HASH.search(name)}
        self._stored = stored
        self._kept = 0
        self._new = 0
        self._was_new: bool | None = None
        self._switches = 0
        """How often a new row follows a stored one, or the reverse."""
        self._period: list[datetime] = []
        self._new_texts: list[str] = []
        self._new_values: set[str] = set()

    def see(self, row: DocumentInput) -> None:
        """Take in the file's next row."""
        if _NAMED_BY_HASH.search(row.source_id) and not isinstance(row, RowWithoutId):
            self._lost.clear()  # The file's own ids look like hashes.
        self._lost.pop(row.source_id, None)
        if not self._lost:
            return
        is_new = row.source_id not in self._stored
        self._switches += self._was_new not in (None, is_new)
        self._was_new = is_new
        if row.occurred_at:
            dates = [*self._period, row.occurred_at]
            self._period = [min(dates), max(dates)]
        if not is_new:
            self._kept += 1
            return
        self._new += 1
        self._new_values.update(_VALUE.findall(row.text))
        if self._new <= _MAX_COMPARED:
            self._new_texts.append(row.text)

    def replaced(self, text_of: Callable[[StoredDocument], str]) -> list[str]:
        """The names of the stored rows that are now in the file in another form."""
        lost = {name: row for name, row in self._lost.items() if self._is_in_period(row.occurred_at)}
        # An export of the last few days gains its new rows in one block, at its start or its end.
        is_in_place = self._new == 1 or (self._new <= self._kept and self._switches > 1)
        if is_in_place and len(lost) <= min(self._new, self._kept):
            return list(lost)
        if is_in_place and max(len(lost), self._new) <= _MAX_COMPARED:
            alike = [name for name, row in lost.items() if self._has_alike(text_of(row))]
            if 0 < len(alike) <= self._new:
                return alike
        # A column was added, or an earlier release read the same rows in another way.
        values = (_VALUE.findall(text_of(row)) for row in lost.values())
        return list(lost) if len(lost) <= self._new and all(map(self._new_values.issuperset, values)) else []

    def _is_in_period(self, date: datetime | None) -> bool:
        return date is None or not self._period or self._period[0] <= date <= self._period[1]

    def _has_alike(self, text: str) -> bool:
        return any(are_alike(text, new) for new in self._new_texts)
