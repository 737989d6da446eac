"""The usual names of the columns that fill a document's fields."""

import re
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

from everwas_pipelines.readers.results import RowOptions

# Where a row has several names of one field, the earliest here wins.
_NAMES = {
    "id": "source_id id doc_id document_id uuid key",
    "title": "title subject headline heading summary name titel betreff",
    "text": "text content contents body markdown page_content message inhalt description beschreibung abstract",
    "date": "occurred_at date datetime timestamp published_at published date_published created_at created "
    "date_created datum updated_at updated",
    "url": "url link uri permalink source_url",
    "tags": "tags tag labels keywords schlagworte",
    "author": "author creator created_by autor verfasser",
}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column's name without case, padding and punctuation: `Created At` is `createdAt`."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", name).casefold()) or name.strip()


_USUAL = {field: [plain(name) for name in names.split()] for field, names in _NAMES.items()}


def find_columns(names: Iterable[str], options: RowOptions) -> dict[str, str]:
    """The column for each field that has one. A column named in the options fills no other field."""
    columns: dict[str, str] = {}
    for name in names:
        columns.setdefault(plain(name), name)
    chosen = {field: plain(name) for field, name in named_columns(options).items()}
    found = {field: columns[name] for field, name in chosen.items() if name in columns}
    for field, usual in _USUAL.items():
        free = (columns[name] for name in usual if name in columns and name not in chosen.values())
        if field not in chosen and (column := next(free, None)):
            found[field] = column
    return found


def named_columns(options: RowOptions) -> dict[str, str]:
    """The columns that the user asked for, by field."""
    return {field: name for field, name in (("id", options.id_column), ("text", options.text_column)) if name}
