"""One document a row."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas.models.documents import DocumentInput
from everwas_pipelines.readers.columns import find_columns, named_columns, plain
from everwas_pipelines.readers.dates import evident_order, is_dotted, needs_order, read_cell_date
from everwas_pipelines.readers.decoding import detect_encoding
from everwas_pipelines.readers.delimited import delimited_rows
from everwas_pipelines.readers.jsonl import jsonl_rows
from everwas_pipelines.readers.lines import Row
from everwas_pipelines.readers.results import BadRow, DateOrder, Note, Result, RowOptions, document
from everwas_pipelines.readers.row_text import RowTexts, cell_text, present


def read_rows(path: Path, name: str, source_type: str, options: RowOptions) -> Iterator[Result]:
    """Stream the rows as documents named `name#id`. A row with no id is named by a hash of its values."""
    encoding = detect_encoding(path)
    yield from encoding.notes()

    def rows() -> Iterator[Row | BadRow | Note]:
        with encoding.open(path) as file:
            if source_type == "jsonl":
                yield from jsonl_rows(file)
            else:
                yield from delimited_rows(file, "\t" if source_type == "tsv" else ",", options)

    yield from _Table(rows, name, source_type, options).results()


class _Table:
    def __init__(
        self,
        rows: Callable[[], Iterator[Row | BadRow | Note]],
        name: str,
        source_type: str,
        options: RowOptions,
    ) -> None:
        self._rows = rows
        self._name = name
        self._source_type = source_type
        self._options = options
        self._first_seen: dict[str, tuple[int, str]] = {}
        self._notes: dict[str, str] = {}
        self._repeats = 0
        self._texts = RowTexts(options)

    def results(self) -> Iterator[Result]:
        self._require_named_columns()
        for row in self._rows():
            if not isinstance(row, Row):
                yield row
                continue
            try:
                if found := self._document(row):
                    yield found
            except InvalidInput as error:
                yield BadRow(row.line, str(error))
        yield from self._texts.notes()
        if self._repeats:
            yield Note(f"rows that repeat an earlier one are stored once ({self._repeats} left out)")
        for text, example in self._notes.items():
            yield Note(f"{text}, such as {example}")

    def _require_named_columns(self) -> None:
        """A misspelt option is one mistake, not one for each row."""
        for field, wanted in named_columns(self._options).items():
            names: list[str] = []
            for row in self._rows():
                if isinstance(row, Row):
                    names = list(row.values)
                    if field in find_columns(names, self._options):
                        break
            else:
                if names:
                    raise InvalidInput(f"it has no column {wanted!r} for --{field}-column, only {', '.join(names)}")

    @cached_property
    def _date_order(self) -> DateOrder | None:
        """What the file's other dates prove. It costs a second pass, so is asked for only when needed."""
        return self._options.date_order or evident_order(
            cell_text(row.values.get(find_columns(row.values, self._options).get("date", "")))
            for row in self._rows()
            if isinstance(row, Row)
        )

    def _document(self, row: Row) -> DocumentInput | None:
        values: dict[str, JsonValue] = {k: v for k, v in row.values.items() if v not in ("", None)}
        columns = find_columns(row.values, self._options)
        cell = {field: cell_text(values.get(column)) for field, column in columns.items()}
        source_id = self._source_id(row.line, cell.get("id", ""), values)
        if source_id is None or not values:
            return None
        occurred_at = self._date(row.line, cell.get("date", ""))
        used = {column for field, column in columns.items() if field != "date" or occurred_at}
        metadata = _metadata({name: value for name, value in values.items() if name not in used})
        tags = _tags(values.get(columns["tags"])) if "tags" in columns else []
        return document(
            source_id=source_id,
            title=cell.get("title", ""),
            text=self._texts.text(columns, values, tags, metadata),
            occurred_at=occurred_at,
            url=present(cell.get("url", "")),
            author=present(cell.get("author", "")),
            tags=tags,
            metadata=metadata,
            source_type=self._source_type,
        )

    def _source_id(self, line: int, key: str, values: dict[str, JsonValue]) -> str | None:
        """None for a row that only repeats an earlier one."""
        if not key and self._options.id_column:
            raise InvalidInput(f"no id in the column {self._options.id_column!r}")
        content = sorted((plain(name), normalize("NFC", cell_text(value))) for name, value in values.items())
        digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
        key = key or digest
        first_line, first_digest = self._first_seen.setdefault(key, (line, digest))
        if first_line == line:
            return f"{self._name}#{key}"
        if first_digest != digest:
            raise InvalidInput(f"line {first_line} has the id {key!r} too; name a unique column with --id-column")
        self._repeats += bool(values)
        return None

    def _date(self, line: int, value: str) -> datetime | None:
        if not present(value):
            return None
        order = self._date_order if needs_order(value) else "dmy"
        example = f"{value[:80]!r} on line {line}"
        if order is None and not is_dotted(value):
            raise InvalidInput(f"the date {value!r} is ambiguous; pass --date-order dmy or --date-order mdy")
        if order is None:
            self._notes.setdefault("without --date-order, dates with dots are read day first", example)
        moment = read_cell_date(value, order or "dmy")
        if moment is None:
            self._notes.setdefault("dates that cannot be read are kept as metadata", example)
        return moment


def _tags(value: JsonValue) -> list[str]:
    """From a list, from `a, b`, `a; b` or `a|b`, or from a list that was printed into a cell."""
    if isinstance(value, list):
        tags = [cell_text(item.get("name", item) if isinstance(item, dict) else item) for item in value]
    else:
        text = present(cell_text(value)) or ""
        listed = text.startswith("[") and text.endswith("]")
        tags = [tag.strip(" '\"" if listed else None) for tag in re.split(r"[,;|\n]", text[1:-1] if listed else text)]
    return list(dict.fromkeys(filter(None, tags)))


def _metadata(values: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """The entries of a `metadata` object become the document's own, unless a column has the same name."""
    nested = values.get("metadata")
    if isinstance(nested, dict) and not nested.keys() & values.keys():
        return nested | {name: value for name, value in values.items() if name != "metadata"}
    return values
