"""Tables in CSV files and workbooks: where the header is, and which column fills which field of a document.

CleverCSV tells the delimiter, `csv` splits the lines, and calamine reads workbooks.
"""

import csv
import re
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice, pairwise, repeat, takewhile
from pathlib import Path
from typing import TextIO
from unicodedata import normalize

from pydantic import JsonValue
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, PasswordError, SheetVisibleEnum

from everwas.errors import InvalidInput
from everwas.models.documents import MAX_BODY_BYTES, MAX_DOCUMENT_CHARACTERS
from everwas_pipelines.readers.decoding import without_noise
from everwas_pipelines.readers.results import BadRow, Note, RowOptions

# Where a row has several names of one field, the earliest here wins.
_USUAL_NAMES = {
    "id": "source_id id doc_id document_id uuid key",
    "title": "title subject headline heading summary name titel betreff",
    "text": "text content contents body markdown page_content message inhalt description beschreibung abstract",
    "date": "occurred_at date datetime timestamp published_at published date_published created_at created "
    "date_created datum updated_at updated",
    "url": "url link uri permalink source_url",
    "tags": "tags tag labels keywords schlagworte",
    "author": "author creator created_by autor verfasser",
}
_DELIMITERS = ",;\t|"
# Splits no line, for a file of one column.
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2**15
_HEADER_WITHIN = 20
_SEPARATOR_LINE = re.compile(r'(?i)"?sep=(.)"?[,;\t]*$')
# Opens or closes a table that was pasted from a chat.
_FENCE = re.compile(r"```\w*\s*")
_NUMBER = re.compile(r"\W*\d[\d\W]*")
_NUMBER_OR_LABEL = re.compile(r"[\d\W]+|.*:")
_FORMULA_WITHOUT_VALUE = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')

# The default of 128 kB is less than many documents, and can only be raised for the whole process.
csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_CHARACTERS + 1))


@dataclass(frozen=True)
class Row:
    """The values of one row by column, and the number of its first line, or of its place in a list or sheet."""

    line: int
    values: dict[str, JsonValue]


@dataclass(frozen=True)
class Table:
    """Rows that share their columns: a file, or one sheet of a workbook. `rows` starts afresh at each call."""

    rows: Callable[[], Iterable[Row | BadRow | Note]]
    unit: str = "line"
    """What the rows' numbers count, as in `BadRow`."""
    sheet: str | None = None
    """The sheet's name, if its workbook has several."""


@dataclass(frozen=True)
class _Cells:
    """A row before its columns have names."""

    line: int
    values: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.values))


def find_columns(names: Iterable[str], options: RowOptions) -> dict[str, str]:
    """The column for each field that has one. A column named in the options fills no other field."""
    return _find_columns(tuple(names), options)


def named_columns(options: RowOptions) -> dict[str, str]:
    """The columns that the user asked for, by field."""
    columns = {"id": options.id_column, "text": options.text_column}
    return {field: name for field, name in columns.items() if name}


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name without case, padding and punctuation: `Created At` is `createdAt`."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", name).casefold()) or name.strip()


def numbered_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Lines with their numbers. One that could never be sent stops the file before it fills the memory."""
    for number, line in enumerate(iter(partial(file.readline, MAX_BODY_BYTES), ""), 1):
        if len(line) == MAX_BODY_BYTES:
            raise InvalidInput(f"line {number} is over {MAX_BODY_BYTES:,} characters; put one row on each line")
        yield number, without_noise(line)


def is_fence(line: str) -> bool:
    """Whether the line only opens or closes a block of code."""
    return _FENCE.fullmatch(line) is not None


def csv_rows(file: TextIO, usual_delimiter: str, options: RowOptions) -> Iterator[Row | BadRow | Note]:
    """Stream the rows below the header. `usual_delimiter` is the one that the file's extension suggests."""
    lines = numbered_lines(file)
    sample = list(islice(lines, _SAMPLE_LINES))
    declared = _SEPARATOR_LINE.match(sample[0][1]) if sample else None
    if declared:
        delimiter = declared[1]
        del sample[0]
    else:
        delimiter = _detect_delimiter(sample, usual_delimiter, options)
    return _name_cells(_split_lines(chain(sample, lines), delimiter), "line", options)


def workbook_tables(path: Path, options: RowOptions) -> Iterator[Table | Note]:
    """Each visible sheet of an Excel or OpenDocument workbook. Formulas are read as the values last saved."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            if hidden := [repr(name) for name in workbook.sheet_names if name not in visible]:
                yield Note(f"hidden sheets are left out: {', '.join(hidden)}")
            for name in visible:
                cells = _sheet_cells(workbook, name)
                unit = f"sheet {name!r}, row"
                yield Table(partial(_name_cells, cells, unit, options), unit, name if len(visible) > 1 else None)
    except PasswordError:
        raise InvalidInput("it is encrypted; save a copy without the password") from None
    except CalamineError as error:
        raise InvalidInput(
            f"it is not a workbook of the kind that its name suggests, or is damaged ({error})"
        ) from None
    if _has_formulas_without_values(path):
        yield Note("some formulas were saved without their values and are read as empty; save it in a spreadsheet")


@lru_cache(maxsize=256)
def _find_columns(names: tuple[str, ...], options: RowOptions) -> dict[str, str]:
    by_key = {column_key(name): name for name in reversed(names)}
    named = {field: column_key(name) for field, name in named_columns(options).items()}
    found = {field: by_key[key] for field, key in named.items() if key in by_key}
    for field, usual in _USUAL_NAMES.items():
        keys = [key for key in map(column_key, usual.split()) if key in by_key and key not in named.values()]
        if keys and field not in named:
            found[field] = by_key[keys[0]]
    return found


# From rows of cells to rows of named values, for CSV files and sheets alike.


def _name_cells(rows: Iterable[_Cells | BadRow], unit: str, options: RowOptions) -> Iterator[Row | BadRow | Note]:
    """Find the header among the first rows, and name the cells of those below it."""
    rows = iter(rows)
    start = list(islice(rows, _SAMPLE_LINES))
    sample = [row for row in start if isinstance(row, _Cells)]
    if not sample:
        yield from (row for row in start if isinstance(row, BadRow))
        return
    header = _find_header(sample, options)
    if len(start) == 1:
        words = " ".join(filter(None, header.values))
        # A lone sentence heads nothing, as on a sheet that holds one remark.
        if header.filled == 1 and len(words.split()) > 4:
            yield Row(header.line, {"text": words})
        else:
            yield Note(f"{unit} {header.line} is a header with no rows")
        return
    if header is not sample[0]:
        yield Note(f"{unit} {header.line} is read as the header, and the lines above it are left out")
    names = _column_names(header.values)
    below = [row for row in sample if row.line > header.line and row.values != header.values]
    is_numbered = not header.values[0] and _counts_rows([row.values[0] for row in below])
    for row in chain(start, rows):
        if isinstance(row, BadRow):
            yield row
        elif row.line <= header.line or row.values == header.values:
            continue
        elif any(row.values[len(names) :]):
            cause = f"{len(row.values)} cells under a header of {len(names)}; quote cells that hold the delimiter"
            yield BadRow(row.line, cause)
        else:
            cells = zip(names, chain(row.values, repeat("")), strict=False)
            # A row's number would change it whenever another row is inserted above.
            first = 1 if is_numbered and row.values[0].isdecimal() else 0
            yield Row(row.line, dict(islice(cells, first, None)))


def _find_header(rows: list[_Cells], options: RowOptions) -> _Cells:
    """Titles and remarks fill fewer cells than the table does, so the header is no later than the first full row."""
    width = _table_width(rows)
    top = rows[:_HEADER_WITHIN]
    fullest = max((row.filled for row in top if len(row.values) == width), default=0)
    last = next(index for index, row in enumerate(top) if row.filled >= fullest)
    # A full row that groups the columns may stand right above their names.
    names_below = [row for row in top[last + 1 : last + 2] if len(find_columns(row.values, options)) > 1]
    header = max(top[: last + 1] + names_below, key=lambda row: _header_score(row, width, options))
    if len(find_columns(header.values, options)) > 1:
        return header
    is_double_spaced = all(below.line > above.line + 1 for above, below in pairwise(top))
    # A title or `Account:,123` can be as wide as the table. Then only a gap or the colon sets it apart.
    for above, row in pairwise(top[top.index(header) :]):
        is_remark = above.values[0].endswith(":")
        has_gap = row.line > above.line + 1 + "".join(above.values).count("\n")
        if (is_remark or (has_gap and not is_double_spaced)) and _heads_numbers(row, rows[rows.index(row) + 1 :]):
            return row
        if not is_remark:
            break
    return header


def _heads_numbers(row: _Cells, below: list[_Cells]) -> bool:
    """Whether a row is all names, with nothing but numbers below one of them."""
    if len(below) < 2 or not all(row.values) or any(map(_NUMBER_OR_LABEL.fullmatch, row.values)):
        return False
    columns = zip(*(other.values for other in below), strict=False)
    return any(all(map(_NUMBER.fullmatch, column)) for column in columns)


def _table_width(rows: list[_Cells]) -> int:
    """The most cells that a good share of the rows have."""
    widths = Counter(len(row.values) for row in rows)
    return max(widths, key=lambda width: (widths[width] > len(rows) / 4, width))


def _header_score(row: _Cells, width: int, options: RowOptions) -> tuple[int, bool, bool]:
    """How many usual names a row has, whether it spans the table, and whether it reads like a list of names."""
    # pandas and pivot tables leave the columns that label the rows unnamed, as in `,sales` or `,2023,2024`.
    unnamed = len(list(takewhile(lambda cell: not cell, row.values)))
    has_corner = 0 < unnamed <= 2 and all(row.values[unnamed:])
    covered = row.filled + (unnamed if has_corner or row.filled > 1 else 0)
    needed = max(min(2, width), width - 1) if width <= 4 else 0.6 * width
    spans_table = covered >= needed and len(row.values) >= width
    is_words = not any(map(_NUMBER_OR_LABEL.fullmatch, row.values))
    fields = find_columns(row.values, options)
    # `Summary` or `Author,Ana` above a table has one usual name, and is no header.
    names_count = len(fields) > 1 or (is_words and (spans_table or ("text" in fields and row.filled > 1)))
    return len(fields) if names_count else 0, spans_table, has_corner or (is_words and all(row.values))


def _column_names(header: list[str]) -> list[str]:
    """A name for each column, so that none is lost under another's."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"column {number}"
        names[f"{name} {number}" if name in names else name] = None
    return list(names)


def _counts_rows(column: list[str]) -> bool:
    """Whether a column numbers the rows from 0 or 1, as pandas and R do, and does not hold years or codes."""
    return any(re.fullmatch(r"\d", cell) for cell in column)


# CSV files.


def _detect_delimiter(sample: list[tuple[int, str]], usual: str, options: RowOptions) -> str:
    """The delimiter that CleverCSV scores best, unless another shows a header with more of the usual names."""
    # Importing it takes a tenth of a second, which other formats need not pay.
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [SimpleDialect(delimiter, '"', "") for delimiter in dict.fromkeys(usual + _DELIMITERS)]
    text = "".join(line for _, line in sample)[:_SAMPLE_CHARACTERS]
    scores = ConsistencyDetector().compute_consistency_scores(text, dialects)
    ranked = [str(dialect.delimiter) for dialect in sorted(dialects, key=lambda dialect: -(scores[dialect].Q or 0))]
    rows = {each: [row for row in _split_lines(sample, each) if isinstance(row, _Cells)] for each in ranked}

    def usual_names(delimiter: str) -> int:
        top = rows[delimiter][:_HEADER_WITHIN]
        return max((len(find_columns(row.values, options)) for row in top if row.filled > 1), default=0)

    best = max(ranked, key=lambda delimiter: max(1, usual_names(delimiter)))
    return _NO_DELIMITER if usual_names(best) < 2 and _is_one_column(rows[best], options) else best


def _is_one_column(rows: list[_Cells], options: RowOptions) -> bool:
    """Whether a lone first cell heads lines of prose, whose commas part nothing, or is the title of a table."""
    if not rows or len(rows[0].values) > 1:
        return False
    if "text" in find_columns(rows[0].values, options):
        return True
    header = _find_header(rows, options)
    below = [row for row in rows if row.line > header.line]
    fitting = sum(len(row.values) == len(header.values) for row in below)
    return len(header.values) == 1 or 2 * fitting <= len(below)


def _split_lines(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[_Cells | BadRow]:
    """The rows that are not empty. A quote that is never closed costs one line, and not the rest of the file."""
    unread = iter(lines)
    put_back: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take_lines() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(unread, None):
            taken.append(line)
            yield line[1]

    while True:
        taken.clear()
        try:
            values = next(csv.reader(take_lines(), delimiter=delimiter, skipinitialspace=True, strict=True), None)
        except csv.Error:
            put_back.extendleft(reversed(taken[1:]))
            values = _split_misquoted(taken[0][1], delimiter)
        if not taken:
            return
        number, first_line = taken[0]
        if values is None:
            yield BadRow(number, 'a quote is not closed; inside a quoted cell, write " as ""')
        elif any(map(str.strip, values)) and not is_fence(first_line):
            yield _Cells(number, [value.strip() for value in values])


def _split_misquoted(line: str, delimiter: str) -> list[str] | None:
    """The cells of a line whose quotes pair up but are padded, escaped by backslashes, or simply part of the text."""
    if len(line) > MAX_DOCUMENT_CHARACTERS:
        return None
    unpadded = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line)
    for escape in (None, "\\"):
        reader = csv.reader([unpadded], delimiter=delimiter, escapechar=escape, skipinitialspace=True, strict=True)
        try:
            return next(reader)
        except csv.Error:
            continue
    return line.split(delimiter) if delimiter == "\t" or line.count('"') % 2 == 0 else None


# Workbooks.


def _sheet_cells(workbook: CalamineWorkbook, name: str) -> list[_Cells]:
    """The rows that are not empty, as a CSV file would hold them, without the empty columns to their left."""
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        ranges = []
    if sheet.start is None:
        return []
    top, left = sheet.start
    grid = [[_cell_as_text(value) for value in row] for row in sheet.to_python()]
    merges = []
    for (first_row, first_column), (last_row, last_column) in ranges:
        # A merged range can reach beyond the cells that have values, or lie outside them.
        down = range(first_row - top, min(last_row - top + 1, len(grid)))
        across = range(first_column - left, min(last_column - left + 1, len(grid[0])))
        if down and across and down[0] >= 0 and across[0] >= 0:
            merges.append((down, across))
    _fill_merged_cells(grid, merges)
    rows = [_Cells(number, values) for number, values in enumerate(grid, top + 1) if any(values)]
    return _join_header_rows(rows, {top + 1 + down[0] for down, across in merges if len(across) > 1})


def _cell_as_text(value: object) -> str:
    """A cell much as a spreadsheet shows it: 15 digits of a number, and dates in ISO 8601."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else f"{value:.15g}"
    return str(value).strip()


def _fill_merged_cells(grid: list[list[str]], merges: list[tuple[range, range]]) -> None:
    """Repeat each merged cell's value over its range. One that has its row to itself is a title, and stays single."""
    titles = {rows[0] for rows, columns in merges if len(columns) > 1 and sum(map(bool, grid[rows[0]])) == 1}
    for rows, columns in merges:
        if rows[0] in titles and len(columns) > 1:
            continue
        value = grid[rows[0]][columns[0]]
        for row in rows:
            for column in columns:
                grid[row][column] = value


def _join_header_rows(rows: list[_Cells], merged_across: set[int]) -> list[_Cells]:
    """Make one row of a header in two, where `Q1` is merged above `Jan` and `Feb`. The set holds row numbers."""
    index = next((index for index, row in enumerate(rows[:_HEADER_WITHIN]) if row.filled > 1), len(rows))
    if index + 1 >= len(rows) or rows[index].line not in merged_across:
        return rows
    upper, lower = rows[index : index + 2]
    pairs = list(zip(upper.values, lower.values, strict=True))
    repeats = Counter(upper.values)
    if any(above and below and above != below and repeats[above] == 1 for above, below in pairs):
        # The lower row has a value of its own under a name that is not merged, so it is data.
        return rows
    names = [
        below if above == below or find_columns([below], RowOptions()) else f"{above} {below}".strip()
        for above, below in pairs
    ]
    return [*rows[:index], _Cells(lower.line, names), *rows[index + 2 :]]


def _has_formulas_without_values(path: Path) -> bool:
    """Scripts write formulas and do not work them out. calamine cannot tell such a cell from an empty one."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/sheet"):
                with archive.open(name) as sheet:
                    if any(map(_FORMULA_WITHOUT_VALUE.search, iter(partial(sheet.read, 2**22), b""))):
                        return True
    return False
