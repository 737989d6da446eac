"""The text of a row's document. Search looks at text and not at metadata, so other columns go in as lines."""

import json
import re
from collections.abc import Iterable, Iterator

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas_pipelines.readers.results import Note, RowOptions
from everwas_pipelines.redaction.values import kind_of_name

_MISSING = {"", "-", "n/a", "#n/a", "na", "nan", "nat", "none", "null", "\\n"}
_LONGEST_VALUE = 200
_MOST_ADDED = 2000
_MOST_NAMED = 8
# An id that someone would search for, such as `PAY-142`, unlike a row number or a hash.
_SPOKEN_ID = re.compile(r"(?=.*[^\W\d_])(?![0-9a-f-]{12,}$).{2,24}")


class RowTexts:
    """Makes the texts of one file's rows, and remembers which columns went where."""

    def __init__(self, options: RowOptions) -> None:
        self._named = options.text_column
        self._chosen: dict[str, None] = {}
        self._added: dict[str, None] = {}
        self._left_out: dict[str, None] = {}
        self._whole_rows = False

    def text(
        self, columns: dict[str, str], values: dict[str, JsonValue], tags: list[str], metadata: dict[str, JsonValue]
    ) -> str:
        """`columns` names the column of each field, and `metadata` holds the values that fill none."""
        if "text" not in columns and not self._named:
            self._whole_rows = True
            return "\n".join(_line(name, value) for name, value in values.items())
        cell = {field: cell_text(values.get(column)) for field, column in columns.items()}
        text = cell.get("text") or cell.get("title")
        if not text:
            raise InvalidInput(f"no text in the column {columns.get('text', self._named)!r}")
        if self._named:
            return text
        self._chosen[columns["text"]] = None
        cell["tags"] = ", ".join(tags)
        fields = ["id"] if _SPOKEN_ID.fullmatch(cell.get("id", "")) else []
        others = {columns[field]: cell[field] for field in (*fields, "author", "tags") if field in columns}
        lines = "\n".join(self._short_lines({**others, **metadata}))
        return f"{text}\n\n{lines}" if lines else text

    def notes(self) -> Iterator[Note]:
        """What was taken as the text, unless the user said so."""
        if self._chosen:
            added = f", followed by {_listed(self._added)}" if self._added else ""
            yield Note(f"the text is the column {_listed(self._chosen)}{added}; to choose it, pass --text-column")
        if self._left_out:
            yield Note(f"long or nested values are kept as metadata, which is not searched: {_listed(self._left_out)}")
        if self._whole_rows:
            yield Note("a row with no text column has all its columns as its text; to choose one, pass --text-column")

    def _short_lines(self, values: dict[str, JsonValue]) -> Iterator[str]:
        room = _MOST_ADDED
        for name, value in values.items():
            text = " ".join(cell_text(value).split())
            if not present(text) or value in ([], {}) or kind_of_name(name):
                continue
            items = value if isinstance(value, list) else [value]
            line = f"{name}: {text}"
            if len(text) > _LONGEST_VALUE or len(line) > room or any(isinstance(item, dict | list) for item in items):
                self._left_out[name] = None
            else:
                self._added[name] = None
                room -= len(line)
                yield line


def cell_text(value: JsonValue) -> str:
    """A value as a person would write it."""
    if value is None:
        return ""
    if isinstance(value, str):
        return re.sub(r"\r\n?", "\n", value).strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        parts = [cell_text(item) for item in value]
        return ("\n\n" if any(len(part) > 60 for part in parts) else ", ").join(parts)
    return json.dumps(value, ensure_ascii=False)


def present(value: str) -> str | None:
    """The value, unless it is one of the ways to write that there is none."""
    return None if value.lower() in _MISSING else value


def _line(name: str, value: JsonValue) -> str:
    """A password that is a plain word is redacted only in quotation marks."""
    text = cell_text(value)
    return f"{name}: {json.dumps(text, ensure_ascii=False) if kind_of_name(name) == 'password' else text}"


def _listed(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - _MOST_NAMED} more" if len(quoted) > _MOST_NAMED else ""
    return ", ".join(quoted[:_MOST_NAMED]) + more
