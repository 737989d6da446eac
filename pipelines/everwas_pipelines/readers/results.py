"""What readers are given and what they yield."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePosixPath
from typing import Literal

from pydantic import ValidationError

from everwas.errors import InvalidInput
from everwas.models.documents import MAX_DOCUMENT_CHARACTERS, DocumentInput

DateOrder = Literal["dmy", "mdy"]

MAX_TITLE = 1024
MAX_URL = 4096
_MAX_AUTHOR = 256
TOO_LONG = f"over the {MAX_DOCUMENT_CHARACTERS:,} characters that a document may have; split it"


@dataclass(frozen=True)
class RowOptions:
    """How to read a file with one document a row. What is left out is found from the file."""

    text_column: str | None = None
    id_column: str | None = None
    date_order: DateOrder | None = None


class RowWithoutId(DocumentInput):
    """A row that is named by a hash of its values, so that editing it changes its name."""


@dataclass(frozen=True)
class BadRow:
    """A row that could not be read. The rows after it still are."""

    line: int
    cause: str
    unit: str = "line"
    """What `line` counts, as a message names it: `line`, `item` or `sheet 'Sales', row`."""


@dataclass(frozen=True)
class Note:
    """A guess that a reader made, or a part of the file that it left out."""

    text: str


Result = DocumentInput | BadRow | Note


@dataclass
class Content:
    """What a reader finds in a file that is one document."""

    text: str
    title: str | None = ""
    """Empty if the file's name must do. None if the text's front matter has one, which a title sent would override."""
    date: datetime | None = None
    author: str = ""
    url: str | None = None
    notes: list[Note] = field(default_factory=list)

    def as_document(self, source_id: str, source_type: str) -> DocumentInput:
        return document(
            source_id=source_id,
            title="" if self.title is None else self.title or PurePosixPath(source_id).stem,
            text=self.text,
            occurred_at=self.date,
            author=" ".join(self.author.split())[:_MAX_AUTHOR] or None,
            url=self.url,
            source_type=source_type,
        )


def document(*, source_id: str, title: str, text: str, **fields: object) -> DocumentInput:
    """Build a document, or say in one line which field the service would refuse."""
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise InvalidInput(f"the text is {TOO_LONG}")
    title = " ".join(title.split())[:MAX_TITLE]
    try:
        return DocumentInput.model_validate({"source_id": source_id, "title": title, "text": text, **fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"{first['loc'][0]}: {first['msg']}") from None
