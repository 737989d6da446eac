"""One document a row, from CSV, JSON, JSON Lines and workbooks.

Search reads a document's text and not its metadata, so the columns that fill no field go into both.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas.models.documents import DocumentInput
from everwas.text import CJK
from everwas_pipelines.dates.fields import DateColumn
from everwas_pipelines.readers.decoding import detect_encoding, without_noise
from everwas_pipelines.readers.json_rows import as_row, json_lines, parse_json, take_rows
from everwas_pipelines.readers.results import MAX_TITLE, BadRow, Note, Result, RowOptions, RowWithoutId, document
from everwas_pipelines.readers.tables import (
    Row,
    Table,
    column_key,
    csv_rows,
    find_columns,
    named_columns,
    workbook_tables,
)
from everwas_pipelines.redaction import redact_json
from everwas_pipelines.redaction.values import kind_of_name

_NO_VALUE = {"", "-", "n/a", "#n/a", "na", "nan", "nat", "none", "null", "\\n"}
# A value up to this long is a line of the text, and a longer one a paragraph.
_SHORT_VALUE = 200
_MAX_METADATA_BYTES = 64 * 1024
_MAX_JSON_BYTES = 256 * 2**20
_COLUMNS_NAMED_IN_A_NOTE = 8
# An id that someone would search for, such as `PAY-142`, unlike a row number or a hash.
_SEARCHABLE_ID = re.compile(r"(?=.*[^\W\d_])(?![0-9a-f-]{12,}$).{2,24}")
_VECTOR = re.compile(r"\[[-+\d\s.,eE\[\]]*\]")
_TWO_WORDS = re.compile(rf"[^\W\d_]{{2}}\W? [^\W\d_]|[{CJK}]{{4}}")

_secret_kind = lru_cache(maxsize=4096)(kind_of_name)


def read_rows(path: Path, name: str, source_type: str, options: RowOptions) -> Iterator[Result]:
    """The rows as documents named `name#id`. A row with no id is named by a hash of its values.

    Of several sheets, the first with ids has these names, and the others `name#Sheet!id`, so adding a sheet renames
    no row that has an id. JSON that holds no rows is one document, `name`.
    """
    if source_type == "json":
        parts = _json_parts(path, name)
    elif source_type in ("csv", "tsv", "jsonl"):
        parts = _text_parts(path, source_type, options)
    else:
        parts = workbook_tables(path, options)
    plain_names_taken = False
    for part in parts:
        if not isinstance(part, Table):
            yield part
            continue
        prefix = f"{name}#"
        if part.sheet and (plain_names_taken or not _has_ids(part, options)):
            prefix += f"{part.sheet}!"
        else:
            plain_names_taken = True
        yield from _TableReader(part, prefix, source_type, options).read()


def _has_ids(table: Table, options: RowOptions) -> bool:
    first = next((row for row in table.rows() if isinstance(row, Row)), None)
    return first is not None and "id" in find_columns(first.values, options)


def _text_parts(path: Path, source_type: str, options: RowOptions) -> Iterator[Table | Result]:
    encoding = detect_encoding(path)
    yield from encoding.notes()

    def rows() -> Iterator[Row | BadRow | Note]:
        with encoding.open(path) as file:
            if source_type == "jsonl":
                yield from (line if isinstance(line, BadRow) else as_row(*line) for line in json_lines(file))
            else:
                yield from csv_rows(file, "\t" if source_type == "tsv" else ",", options)

    yield Table(rows)


def _json_parts(path: Path, name: str) -> Iterator[Table | Result]:
    """The rows of a JSON file as a table, and its other text as one document."""
    if path.stat().st_size > _MAX_JSON_BYTES:
        raise InvalidInput(f"it is over {_MAX_JSON_BYTES >> 20} MiB; write it as JSON Lines, as `jq -c '.[]'` does")
    encoding = detect_encoding(path)
    yield from encoding.notes()
    with encoding.open(path) as file:
        value = parse_json(without_noise(file.read()))
    found = take_rows(value)
    if found is None:
        yield _json_document(name, value)
        return
    items, rest = found
    yield Table(lambda: (as_row(number, item) for number, item in enumerate(items, 1) if item is not None), "item")
    beside = dict(_flatten("", rest))
    # Beside the rows there is mostly a count or a cursor, which nobody searches for.
    if any(map(_TWO_WORDS.search, beside.values())):
        yield _json_document(name, rest)
    elif beside:
        yield Note(f"the values beside the rows are left out: {_quoted(beside)}")


def _json_document(name: str, value: JsonValue) -> DocumentInput:
    """A `path: value` line for each value."""
    text = "\n".join(_line(path, text) for path, text in _flatten("", redact_json(value)[0]))
    top = {key: item for key, item in value.items() if isinstance(item, str)} if isinstance(value, dict) else {}
    column = find_columns(top, RowOptions()).get("title")
    title = top[column].strip() if column else ""
    return document(source_id=name, title=title or PurePosixPath(name).stem, text=text, source_type="json")


class _TableReader:
    """Turns one table's rows into documents, and notes which columns went where."""

    def __init__(self, table: Table, id_prefix: str, source_type: str, options: RowOptions) -> None:
        self._table = table
        self._id_prefix = id_prefix
        self._source_type = source_type
        self._options = options
        self._dates = DateColumn(options.date_order, self._date_cells)
        self._first_rows: dict[str, tuple[int, str]] = {}
        """For each id, the number of its first row and the hash of that row's values."""
        self._repeats = 0
        self._unread_date: str | None = None
        # Dictionaries as ordered sets of columns' names.
        self._text_columns: dict[str, None] = {}
        self._whole_row_columns: dict[str, None] = {}
        self._added_columns: dict[str, None] = {}
        self._vector_columns: dict[str, None] = {}

    def read(self) -> Iterator[Result]:
        unit = self._table.unit
        if missing := self._missing_column():
            if self._table.sheet is None:
                raise InvalidInput(missing.cause)
            yield missing
            return
        for row in self._table.rows():
            if isinstance(row, Note):
                yield row
            elif isinstance(row, BadRow):
                yield BadRow(row.line, row.cause, unit)
            else:
                try:
                    if found := self._document(row):
                        yield found
                except InvalidInput as error:
                    yield BadRow(row.line, str(error), unit)
        sheet = f"sheet {self._table.sheet!r}: " if self._table.sheet else ""
        yield from (Note(sheet + text) for text in self._notes())

    def _good_rows(self) -> Iterator[Row]:
        return (row for row in self._table.rows() if isinstance(row, Row))

    def _date_cells(self) -> Iterator[str]:
        for row in self._good_rows():
            if column := find_columns(row.values, self._options).get("date"):
                yield _cell_text(row.values[column])

    def _missing_column(self) -> BadRow | None:
        """A misspelt option is one mistake, not one for each row."""
        for field, name in named_columns(self._options).items():
            if any(field in find_columns(row.values, self._options) for row in self._good_rows()):
                continue
            if first := next(self._good_rows(), None):
                cause = f"it has no column {name!r} for --{field}-column, only {', '.join(first.values)}"
                return BadRow(first.line, cause, self._table.unit)
        return None

    def _document(self, row: Row) -> DocumentInput | None:
        """None for a row that is empty, or only repeats an earlier one."""
        values: dict[str, JsonValue] = {name: value for name, value in row.values.items() if value not in ("", None)}
        if not values:
            return None
        columns = find_columns(row.values, self._options)
        fields = {field: _cell_text(values.get(column)) for field, column in columns.items()}
        row_id = self._row_id(row.line, fields.get("id", ""), values)
        if row_id is None:
            return None
        if self._table.sheet:
            values.setdefault("sheet", self._table.sheet)
        occurred_at = self._date(row.line, fields.get("date", ""))
        used = {column for field, column in columns.items() if field != "date" or occurred_at}
        metadata = _metadata({name: value for name, value in values.items() if name not in used})
        tags = _tags(values.get(columns["tags"])) if "tags" in columns else []
        fields["tags"] = ", ".join(tags)
        if self._options.text_column:
            text = fields.get("text") or fields.get("title", "")
        elif "text" in columns:
            text = self._text_with_other_columns(columns, fields, metadata)
        else:
            text = self._text_of_all_columns(values)
        if not text:
            raise InvalidInput(f"no text in the column {columns.get('text', self._options.text_column)!r}")
        found = document(
            source_id=self._id_prefix + row_id,
            title=fields.get("title", ""),
            text=text,
            occurred_at=occurred_at,
            url=_or_none(fields.get("url", "")),
            author=_or_none(fields.get("author", "")),
            tags=tags,
            metadata=metadata if self._options.text_column else _fit_metadata(metadata),
            source_type=self._source_type,
        )
        return found if fields.get("id") else RowWithoutId.model_construct(found.model_fields_set, **vars(found))

    def _row_id(self, line: int, given: str, values: dict[str, JsonValue]) -> str | None:
        """The row's own id, or else the hash of its values. None for a row that only repeats an earlier one."""
        if not given and self._options.id_column:
            raise InvalidInput(f"no id in the column {self._options.id_column!r}")
        # Stored rows are named by this hash, so it must not change between releases.
        content = sorted((column_key(name), normalize("NFC", _cell_text(value))) for name, value in values.items())
        digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
        row_id = given or digest
        first_line, first_digest = self._first_rows.setdefault(row_id, (line, digest))
        if first_line == line:
            return row_id
        if first_digest != digest:
            first = f"{self._table.unit} {first_line}"
            raise InvalidInput(f"{first} has the id {row_id!r} too; name a unique column with --id-column")
        self._repeats += 1
        return None

    def _date(self, line: int, text: str) -> datetime | None:
        if not _or_none(text):
            return None
        place = f"{self._table.unit} {line}"
        moment = self._dates.parse(text, place)
        if moment is None and self._unread_date is None:
            self._unread_date = f"{text[:80]!r} on {place}"
        return moment

    def _text_with_other_columns(
        self, columns: dict[str, str], fields: dict[str, str], metadata: dict[str, JsonValue]
    ) -> str:
        """The text column, then a line for each short value of the others, then a paragraph for each long one."""
        self._text_columns[columns["text"]] = None
        others = {columns[field]: fields[field] for field in _fields_to_repeat(fields) if field in columns}
        lines = []
        paragraphs = []
        for column, value in {**others, **metadata}.items():
            for name, text in _flatten(column, _redact_nested(value)):
                one_line = " ".join(text.split())
                if not _or_none(one_line) or _secret_kind(name):
                    continue
                if len(one_line) <= _SHORT_VALUE:
                    lines.append(f"{name}: {one_line}")
                elif _VECTOR.fullmatch(one_line):
                    self._vector_columns[name] = None
                    continue
                else:
                    paragraphs.append(f"{name}: {text}")
                self._added_columns[column] = None
        return "\n\n".join(filter(None, [fields["text"] or fields.get("title"), "\n".join(lines), *paragraphs]))

    def _text_of_all_columns(self, values: dict[str, JsonValue]) -> str:
        self._whole_row_columns.update(dict.fromkeys(values))
        pairs = (pair for name, value in values.items() for pair in _flatten(name, _redact_nested(value)))
        return "\n".join(_line(name, text) for name, text in pairs)

    def _notes(self) -> Iterator[str]:
        if self._text_columns:
            added = f", followed by {_quoted(self._added_columns)}" if self._added_columns else ""
            yield f"the text is the column {_quoted(self._text_columns)}{added}; to choose it, pass --text-column"
        if self._vector_columns:
            yield f"long lists of numbers are kept as metadata, which is not searched: {_quoted(self._vector_columns)}"
        if self._whole_row_columns:
            # The names show the user a title or a row of data that was taken for the header.
            names = _quoted(self._whole_row_columns)
            yield f"a row with no text column has all its columns as its text ({names}); to choose, pass --text-column"
        if self._repeats:
            yield f"rows that repeat an earlier one are stored once ({self._repeats} left out)"
        if self._unread_date:
            yield f"dates that cannot be read are kept as metadata, such as {self._unread_date}"
        yield from self._dates.notes()


def _fields_to_repeat(fields: dict[str, str]) -> Iterator[str]:
    """The fields whose words search would miss unless they are in the text too."""
    row_id = fields.get("id", "")
    if _SEARCHABLE_ID.fullmatch(row_id) or _TWO_WORDS.search(row_id):
        yield "id"
    yield from ("author", "tags")
    if fields["text"] and len(fields.get("title", "")) > MAX_TITLE:
        yield "title"
    if " " in fields.get("url", ""):
        yield "url"


def _cell_text(value: JsonValue) -> str:
    """A value as a person would write it."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value.replace("\r\n", "\n").replace("\r", "\n").strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        parts = [_cell_text(item) for item in value]
        separator = "\n\n" if any(len(part) > 60 for part in parts) else ", "
        return separator.join(parts)
    return json.dumps(value, ensure_ascii=False)


def _flatten(name: str, value: JsonValue) -> Iterator[tuple[str, str]]:
    """The text of each value that is nested in this one, with a path such as `comments.author`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, item)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for item in value:
            yield from _flatten(name, item)
    elif text := _cell_text(value):
        yield name, text


def _redact_nested(value: JsonValue) -> JsonValue:
    """The service redacts the text, but by then it has lost the structure that gives some secrets away."""
    if isinstance(value, dict | list) or (isinstance(value, str) and value.startswith(("{", "["))):
        return redact_json(value)[0]
    return value


def _line(name: str, text: str) -> str:
    """A password that is a plain word is redacted only in quotation marks."""
    if _secret_kind(name) == "password":
        text = json.dumps(text, ensure_ascii=False)
    return f"{name}: {text}" if name else text


def _or_none(text: str) -> str | None:
    """The text, unless it is one of the ways to write that there is none."""
    return None if text.lower() in _NO_VALUE else text


def _tags(value: JsonValue) -> list[str]:
    """From a list, from `a, b`, `a; b` or `a|b`, or from a list that was printed into a cell."""
    if isinstance(value, list):
        tags = [_cell_text(item.get("name", item) if isinstance(item, dict) else item) for item in value]
    else:
        text = _or_none(_cell_text(value)) or ""
        is_printed_list = text.startswith("[") and text.endswith("]")
        parts = re.split(r"[,;|\n]", text[1:-1] if is_printed_list else text)
        tags = [part.strip(" '\"" if is_printed_list else None) for part in parts]
    return list(dict.fromkeys(filter(None, tags)))


def _metadata(values: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """The entries of a `metadata` object become the document's own, unless a column has the same name."""
    nested = values.get("metadata")
    if isinstance(nested, dict) and not nested.keys() & values.keys():
        return nested | {name: value for name, value in values.items() if name != "metadata"}
    return values


def _fit_metadata(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Leave the long values to the text alone where the service would refuse so much metadata."""
    if len(json.dumps(metadata, ensure_ascii=False).encode()) <= _MAX_METADATA_BYTES:
        return metadata
    return {name: value for name, value in metadata.items() if len(_cell_text(value)) <= _SHORT_VALUE}


def _quoted(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    others = len(quoted) - _COLUMNS_NAMED_IN_A_NOTE
    return ", ".join(quoted[:_COLUMNS_NAMED_IN_A_NOTE]) + (f" and {others} more" if others > 0 else "")
