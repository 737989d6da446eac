"""Reads what a page or a decision record says of itself: its date, its status, and what replaces what.

These are fields of a file format, as in ADRs, MADR, RFCs and PEPs. They stand in the front matter, in labelled opening
lines or a table there, in a Status section, or in a banner or the title. The body's prose is never read.
"""

import posixpath
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import NamedTuple

from pydantic import JsonValue

from everwas.models.base import DocumentStatus
from everwas_pipelines.dates.fields import DateOrder, parse_date

_READ_CHARACTERS = 30_000
_LONGEST_LINE = 600
_OPENING_LINES = 40
_OPENING_PROSE = 3
"""The opening ends after this many lines that are no fields."""
_SECTION_LINES = 12
_MOST_REFERENCES = 30

# The words below are in lower case and without accents: English, German, Spanish, French, Portuguese and Chinese.
_LABELS = {
    "date": "date|dated|(?:decision|effective|publication|issue) date|date of decision|decided(?: on)?|effective|"
    "datum|entscheidungsdatum|gultig ab|fecha(?: de (?:la )?(?:decision|publicacion))?|"
    "date de (?:la )?(?:decision|publication)|data(?: d[ae] (?:decisao|publicacao))?|(?:决策|发布|生效)?日期",
    "created": "(?:created|published|issued|written)(?: on)?|(?:creation|start) date|erstellt(?: am)?|"
    "creado(?: el)?|fecha de creacion|cree(?: le)?|date de creation|criado(?: em)?|data de criacao|创建(?:日期|时间)",
    "updated": "(?:last )?(?:updated|modified|revised)(?: on| at)?|last update|lastmod|stand|(?:zuletzt )?aktualisiert|"
    "actualizado|ultima (?:actualizacion|atualizacao)|mis a jour(?: le)?|(?:derniere )?mise a jour|"
    "atualizado(?: em)?|(?:最后)?更新(?:日期|时间)",
    "status": "(?:(?:decision|document|adr|rfc) )?status|state|zustand|estado|estatus|statut|etat|situacao|状态|狀態",
    "successors": "(?:super[sc]eded|replaced|obsoleted) ?by|(?:ersetzt|abgelost) (?:durch|von)|"
    "(?:reemplazad|subs?tituid|sustituid)[oa] (?:por|pel[oa])|remplacee? par|被(?:取代|替代)",
    "predecessors": "super[sc]edes|replaces|obsoletes|ersetzt|lost ab|(?:reemplaza|sustituye)(?: al?)?|"
    "(?:annule et )?remplace|substitui|取代了?|替代了?",
    "title": "title|titel|titulo|titre|标题",
    "number": "adr|rfc|pep|request for comments",
    "metadata": "metadata|metadaten|metadatos|metadonnees|metadados|元数据",
}
_DAY_FIRST = re.compile(r"datum|stand|erstellt|fecha|estado|statut|etat|situacao|data\b|date de|mise? a jour")
_STATUSES: dict[DocumentStatus, str] = {
    "superseded": "super[sc]eded|obsoleted|replaced|ersetzt|abgelost|(?:reemplazad|sustituid|substituid|superad)[oa]|"
    "remplacee?|supplantee?|已?被?(?:取代|替代|替换)",
    "deprecated": "deprecated|obsolete|outdated|out of date|veraltet|uberholt|obsolet[oa]?|en desuso|"
    "(?:deprecad|depreciad|descontinuad|desactualizad|desatualizad)[oa]|depreciee?|perimee?|"
    "已?(?:弃用|废弃|过时|作废|废止)",
    "rejected": "rejected|declined|abgelehnt|verworfen|(?:rechazad|rejeitad|recusad)[oa]|rejetee?|refusee?|"
    "已?被?(?:拒绝|否决)",
    "withdrawn": "withdrawn|retired|abandoned|revoked|reverted|archived|zuruckgezogen|aufgehoben|archiviert|"
    "(?:retirad|derogad|revogad|archivad|arquivad)[oa]|retiree?|abandonnee?|archivee?|已?(?:撤回|撤销|归档)",
    "accepted": "accepted|approved|adopted|decided|final|active|implemented|akzeptiert|angenommen|beschlossen|"
    "(?:aceptad|aprobad|aprovad|aceit)[oa]|acceptee?|approuvee?|adoptee?|已?(?:接受|采纳|批准|通过)",
    "proposed": "proposed|draft|deferred|(?:in|under) review|vorgeschlagen|entwurf|propuest[oa]|borrador|proposee?|"
    "brouillon|propost[oa]|rascunho|已?提议|草案|草稿",
}
ENDED: frozenset[DocumentStatus] = frozenset({"superseded", "deprecated", "rejected", "withdrawn"})

_BY = r"by|with|in favou?r of|durch|von|zugunsten von|por|pel[oa]|[ae]n? favor de|em favor de|par|au profit de"
_SEE = r"(?:please )?(?:see|use)|siehe|vease|ver|veja|consulte|voir|请?(?:参见|参阅|使用|见)"
_ON = r"on|in|since|as of|am|seit|el|desde|le|depuis(?: le)?|em|于"
_STATUS = re.compile(
    rf"(?:{'|'.join(f'(?P<{status}>{words})' for status, words in _STATUSES.items())})"
    rf"(?= *(?:$|[^\w ]|\d|(?:{_BY}|{_ON})\b))"
)
_CIRCUMFIX = re.compile(r"(?:已?[被由]|durch )(.+?)所?(?:取代|替代|替换| ersetzt| abgelost)")
_POINTER = re.compile(rf"(?<![a-z])(?:{_BY}|{_SEE})(?![a-z]):? *")
_PARTLY = re.compile(r"\b(?:in part|part(?:ial)?ly|teilweise|parcialmente|en partie|partiellement)\b|部分")
_THIS_PAGE = re.compile(
    r"(?:this (?:page|document|doc|guide|policy|record|decision|proposal|adr|rfc|pep) (?:is|was|has been)(?: now)?"
    r"|diese[sr]? (?:seite|dokument|adr|entscheidung) (?:ist|wurde)"
    r"|est[ae] (?:pagina|documento|adr|decision|decisao) (?:esta|fue|foi|ha sido)"
    r"|ce(?:t|tte)? (?:page|document|adr|decision) (?:est|a ete)) |[本此该](?:文档|页面|决策)"
)
_ADMONITION = re.compile(r"(?:\[!\w+\]|(?:warning|note|notice|important|caution|hinweis|achtung|aviso|nota|注意) *:) *")
_NOTHING = re.compile(r"\W*(?:none|n/?a|no|false|null|nothing|tb[ad]|keine?|nein|ningun[oa]|aucune?|nenhuma?|无)?\W*")
_TEMPLATE = re.compile(r"^[{<](?!http)|\?$|^\[[^\]]*\||\w \| \w|\w ?/ ?\w+ ?/ ?[^\W\d]+ ?/")

_KNOWN_SERIES = ("adr", "madr", "rfc", "rfd", "pep", "kep", "dr")
_NUMBER = r"(?:(?P<series>[a-z]{2,8})[-_ ]{0,2})?(?:#|no?[.°º] ?)?(?P<number>\d{1,6})(?![\da-z]|[-./]\d)"
_NUMBERED_TITLE = re.compile(rf"\[?{_NUMBER}\]?(?P<mark> *(?:[-–—.:)、]|$))? *")
_NUMBERS = re.compile(rf"{_NUMBER}(?: *\([^()]*\))?(?:[ ,;、&]|\b(?:and|und|y|et|e)\b|和)*")
_DECISIONS = re.compile(r"(?<![a-z])(?:m?adrs?|rfcs?|peps?|decisions?|proposals?)(?![a-z])")
_LINK = re.compile(
    r"\[\[[^\[\]]+\]\]|\[(?P<label>[^\[\]]*)\]\((?P<href>[^()]*)\)|`(?P<name>[^`<>]*)<(?P<target>[^`<>]+)>`_*"
    r"|https?://[^\s<>()]*[^\s<>().,;]|(?<![\w./-])[\w./-]+\.(?:md|mdx|rst|txt|adoc|html?|pdf|docx)\b"
)
_WRITTEN_DATE = re.compile(
    r"(?<![\w/-])(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|[^\W\d]{3,9}\.? \d\d?(?:st|nd|rd|th)?,? \d{4}"
    r"|\d\d?(?:st|nd|rd|th|er|\.)?[- ](?:de )?[^\W\d]{3,9}\.?[- ](?:de )?\d{4})(?![\w/-])"
    r"|\d{4} ?年 ?\d\d? ?月 ?\d\d? ?日"
)
_DATED = re.compile(rf"(?:(?<![a-z])(?:{_ON}) *)?(?:{_WRITTEN_DATE.pattern})", re.IGNORECASE)

_UNREAD = re.compile(r"<!--.*?(?:-->|\Z)|^ *(```|~~~).*?(?:^ *\1|\Z)|~~[^~\n]+~~", re.DOTALL | re.MULTILINE)
_MARKUP = re.compile(r"\*+|(?<![\w`])_+|(?<![`_])_+(?!\w)|</?(?:b|strong|em|i|span|p|br)\b[^<>]*>|\\(?=\W|$)")
_HEADING = re.compile(r" {0,3}(?:#{1,6} *|={1,6} +)(.+?)[ #=]*")
_RULE = re.compile(r" *([-=~^*_#+])\1{2,} *")
_TABLE_RULE = re.compile(r"[ |:]*-[-| :]*")
_LEAD = re.compile(r"^(?:[^\w\[{<(\"“«]|\ufe0f)+")
_FIELD = re.compile(r"([^\W\d][\w ()'-]{0,30}?) *:(?!//) *(.*)")
_NEXT_FIELD = re.compile(r" *[|·•;,]? +(?=(?:Date|Datum|Fecha|Data|Status|Statut|Estado|Authors?|日期|状态) ?:)")
_TITLE_MARK = re.compile(r"[\[(【]([^\[\]()【】]+)[\])】]|^([A-Z]+) *[-–—:]| [-–—] ([^-–—]+)$")


class Number(NamedTuple):
    """A record's place in a series, such as ADR 9."""

    series: str
    """In lower case. Empty if it is not named."""
    value: int


class Reference(NamedTuple):
    """The ways in which one other document is named."""

    link: str = ""
    """In Markdown."""
    title: str = ""
    number: Number | None = None


@dataclass
class Header:
    """What a document says of itself."""

    date: datetime | None = None
    status: DocumentStatus | None = None
    ended_at: datetime | None = None
    """The date beside a status that ends it."""
    titles: list[str] = field(default_factory=list)
    """What else others may call it: its first heading, and its title without its number."""
    number: Number | None = None
    successors: list[Reference] = field(default_factory=list)
    predecessors: list[Reference] = field(default_factory=list)


class _Field(NamedTuple):
    name: str
    """A key of `_LABELS`, `banner` for a line with no label, or `section` for a line of the Status section."""
    label: str
    value: str


def read_header(body: str, front_matter: Mapping[str, JsonValue], title: str, source_id: str) -> Header:
    """Read the header of the text after a document's front matter. `front_matter` has its remaining keys."""
    heading, written = _read_fields(body)
    fields = [*_front_matter_fields(front_matter), *written]
    heading = next((each.value for each in _named(fields, "title")), heading)
    titles = [each for each in dict.fromkeys(map(_clean, (title, heading))) if each]
    number = _own_number(fields, titles, source_id)
    in_series = number is not None and number.series in _KNOWN_SERIES
    is_decision = (
        in_series
        or (number is not None and not number.series)
        or any(each.name == "section" for each in fields)
        or bool(_DECISIONS.search(_fold(source_id)))
    )
    order: DateOrder | None = "dmy" if any(_DAY_FIRST.match(each.label) for each in fields) else None
    dates = (_date_in(each.value, order) for name in ("date", "created", "updated") for each in _named(fields, name))
    header = Header(date=next(filter(None, dates), None))

    marks = ("".join(mark) for each in titles for mark in _TITLE_MARK.findall(each))
    for each in [*fields, *(_Field("banner", "", mark) for mark in marks)]:
        _read_field(header, each, order, is_decision=is_decision)
    del header.successors[_MOST_REFERENCES:], header.predecessors[_MOST_REFERENCES:]
    # The chapters of a guide are numbered too, but have no header.
    has_header = header.status or any(each.name not in ("banner", "title", "updated") for each in fields)
    header.number = number if in_series or has_header or _DECISIONS.search(_fold(source_id)) else None
    names = [*titles, *(_split_number(each)[1] for each in titles if header.number)]
    header.titles = [name for name in dict.fromkeys(names) if name and name != title]
    return header


# Finding the fields


def _front_matter_fields(front_matter: Mapping[str, JsonValue]) -> Iterator[_Field]:
    for key, value in front_matter.items():
        label = _fold(re.sub(r"[-_]|(?<=[a-z])(?=[A-Z])", " ", key))
        if value is True and _STATUS.fullmatch(label):
            yield _Field("status", "", label)
        elif name := _field_name(label):
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, str | int) and not isinstance(item, bool):
                    yield _Field(name, label, _clean(str(item)))


def _read_fields(body: str) -> tuple[str, list[_Field]]:
    """The heading that the text opens with, and the fields of its opening and of its Status and Date sections."""
    (_, opening), *sections = _sections(body)
    heading = ""
    if sections and not _field_name(_fold(sections[0][0])):
        heading, lines = sections.pop(0)
        opening += lines
    by_name: dict[str | None, list[list[_Field]]] = {}
    for place, (name, lines) in enumerate(sections):
        label, _, value = name.partition(":")
        label = _fold(_split_number(label)[1])
        kind = _field_name(label)
        if kind == "metadata" and place == 0:
            opening += lines
        elif kind == "status" or (kind and place < 3):
            values = filter(None, [value.strip(), *lines[: _SECTION_LINES if kind == "status" else 1]])
            found = [_Field("section" if kind == "status" else kind, label, _clean(each)) for each in values]
            by_name.setdefault(kind, []).append(found)
    # A log of many decisions has a Status section for each, and none of them is the file's.
    from_sections = [each for found in by_name.values() if len(found) == 1 for each in found[0]]
    fields = [*_opening_fields(opening[:_OPENING_LINES]), *from_sections]
    fields += [found for each in _named(fields, "section") for found in _labelled(each.value) if found.name != "banner"]
    return heading, [] if len(_named(fields, "status")) > 2 else fields


def _sections(body: str) -> list[tuple[str, list[str]]]:
    """Each heading with the lines under it that are not blank. The first has no heading."""
    sections: list[tuple[str, list[str]]] = [("", [])]
    previous = ""
    for whole in _UNREAD.sub("", body[:_READ_CHARACTERS]).splitlines():
        line = " ".join(whole[:_LONGEST_LINE].split())
        lines = sections[-1][1]
        if _RULE.fullmatch(line):
            if lines and lines[-1] == previous and not _is_known_field(previous):
                sections.append((_clean(lines.pop()), []))
        elif heading := _HEADING.fullmatch(line):
            sections.append((_clean(heading[1]), []))
        elif len(line) < 20 and _field_name(_fold(_clean(line)).rstrip(" :")) in ("status", "date"):
            sections.append((_clean(line).rstrip(" :"), []))
        elif lines and line and previous and _goes_on(lines[-1], whole):
            lines[-1] = f"{lines[-1]} {line}"[:_LONGEST_LINE]
        elif line:
            lines.append(line)
        previous = line
    return sections


def _goes_on(above: str, line: str) -> bool:
    """Whether a line is the rest of the one above: of a field's value, if it is indented, or of a broken phrase."""
    is_folded = line[0].isspace() and _FIELD.match(above) and not _is_known_field(line)
    return bool(is_folded or re.search(rf"\b(?:{_BY})$", above))


def _opening_fields(lines: Sequence[str]) -> Iterator[_Field]:
    prose = 0
    for line in _tables_as_fields(lines):
        found = _labelled(_clean(line))
        # "Deprecated: …" in a list is an entry of a changelog.
        yield from (each for each in found if each.name != "banner" or not re.match(r"[-*+] ", line))
        prose += not _FIELD.match(_clean(line)) and not line.startswith((">", "!", "[!"))
        if prose > _OPENING_PROSE:
            return


def _tables_as_fields(lines: Sequence[str]) -> Iterator[str]:
    """The lines, with `label: value` for each pair in a table of two columns, or of a header and one row."""
    rows: list[list[str]] = []
    for line in [*lines, ""]:
        if line.startswith("|"):
            if not _TABLE_RULE.fullmatch(line):
                rows.append([_clean(cell) for cell in line.strip("| ").split("|")])
            continue
        if len(rows) == 2 and (len(rows[0]) > 2 or all(_field_name(_fold(cell)) for cell in rows[0])):
            rows = [list(pair) for pair in zip(*rows, strict=False)]
        yield from (f"{row[0].rstrip(':')}: {row[1]}" for row in rows if len(row) == 2)
        rows = []
        if line:
            yield line


def _labelled(line: str) -> list[_Field]:
    """The known fields on a line, which may have several. A line that has none is a banner."""
    found = []
    for part in _NEXT_FIELD.split(line) if _FIELD.match(line) and line.count(":") > 1 else [line]:
        if match := _FIELD.fullmatch(part):
            label = _fold(match[1]).replace("-", " ")
            if name := _field_name(label):
                found.append(_Field(name, label, match[2]))
    return found or [_Field("banner", "", line)]


def _is_known_field(line: str) -> bool:
    return _labelled(_clean(line))[0].name not in ("banner", "number", "title")


def _field_name(label: str) -> str | None:
    return next((name for name, words in _LABELS.items() if re.fullmatch(words, label.strip())), None)


def _named(fields: Sequence[_Field], name: str) -> list[_Field]:
    return [each for each in fields if each.name == name]


def _clean(text: str) -> str:
    """A line without emphasis, or the bullet, quote mark or emoji before it."""
    line = unicodedata.normalize("NFC", text[:_LONGEST_LINE]).translate(str.maketrans("：（），；。", ":(),;."))
    return _LEAD.sub("", " ".join(_MARKUP.sub("", line).split()))


def _fold(text: str) -> str:
    """In lower case and without accents, with every character in its place."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


@cache
def _fold_character(character: str) -> str:
    return unicodedata.normalize("NFD", character.lower())[0]


# Reading their values


def _read_field(header: Header, found: _Field, order: DateOrder | None, *, is_decision: bool) -> None:
    """Add what a field says about the document's status."""
    value = found.value
    if _TEMPLATE.search(_LINK.sub("link", value)) or _NOTHING.fullmatch(_fold(value)):
        return
    if found.name == "predecessors":
        header.predecessors += _references(value)
    elif found.name == "successors":
        _set_status(header, "superseded", value, order)
        header.successors += _references(value)
    elif found.name == "banner":
        _read_banner(header, value, order, is_decision=is_decision)
    elif found.name in ("status", "section"):
        for start in [0, *(mark.end() for mark in re.finditer(r"[,;(→]+ *|[-–—.>:] +", value))]:
            clause = _LEAD.sub("", value[start:])
            if _read_clause(header, clause, order, is_decision=is_decision):
                break


def _read_banner(header: Header, line: str, order: DateOrder | None, *, is_decision: bool) -> None:
    """A line with no label can only end a page, and only in words that can mean nothing else."""
    warning = _ADMONITION.match(_fold(line))
    line = line[warning.end() if warning else 0 :]
    folded = _fold(line)
    status = _STATUS.match(folded)
    if is_decision or _THIS_PAGE.match(folded):
        is_clear = not status or status.lastgroup in ENDED or status.end() == len(line)
    elif status and status.lastgroup in ("superseded", "deprecated"):
        rest = folded[status.end() :]
        is_plain = status.lastgroup == "deprecated" or folded.startswith("supe")
        is_clear = bool(_LINK.search(line)) or (is_plain and (not rest.startswith(":") or bool(_POINTER.search(rest))))
        is_clear |= line[: status.end()].isupper()
    else:
        is_clear = folded.startswith("supersedes ")
    if is_clear:
        _read_clause(header, line, order, is_decision=is_decision)


def _read_clause(header: Header, clause: str, order: DateOrder | None, *, is_decision: bool) -> bool:
    """Read words such as "Superseded by 9 on 2024-06-10". Return whether nothing after them is left to read."""
    dated = _DATED.match(clause)
    words = _LEAD.sub("", clause[dated.end() if dated else 0 :]).removeprefix("[")
    if page := _THIS_PAGE.match(_fold(words)):
        words = words[page.end() :]
    folded = _fold(words)
    if _PARTLY.search(re.split("[,;]", folded, maxsplit=1)[0]):
        return False
    if between := _CIRCUMFIX.match(folded):
        _set_status(header, "superseded", clause, order)
        header.successors += _references(words[between.start(1) : between.end(1)])
        return True
    verb = re.match(rf"(?:{_LABELS['predecessors']})(?![a-z]):? *(?=[\w\[\"“`#])", folded)
    if verb and not re.match(rf"(?:{_BY}|{_ON})\b", folded[verb.end() :]):
        header.predecessors += _references(words[verb.end() :])
        return True
    match = _STATUS.match(folded)
    status = next((name for name in _STATUSES if match and match[name]), None)
    # What is rejected or withdrawn in a ticket or a form is its subject, and the page is as true as ever.
    if not (match and status) or (status in ("rejected", "withdrawn") and not is_decision):
        return False
    _set_status(header, status, clause, order)
    if status not in ("superseded", "deprecated"):
        return False
    rest = words[match.end() :]
    pointer = _POINTER.search(_fold(_LINK.sub(lambda link: "x" * len(link[0]), rest)))
    if pointer or _LINK.search(rest) or status == "superseded":
        header.successors += _references(rest[pointer.end() if pointer else 0 :])
    return True


def _set_status(header: Header, status: DocumentStatus, words: str, order: DateOrder | None) -> None:
    """Where a record lists its history, the furthest stage counts."""
    stages = list(_STATUSES)
    if header.status is None or stages.index(status) < stages.index(header.status):
        header.status = status
    date = _date_in(_LINK.sub("", words), order)
    if status in ENDED:
        header.ended_at = header.ended_at or date
    else:
        header.date = header.date or date


def _date_in(value: str, order: DateOrder | None) -> datetime | None:
    """The whole value as a date, or else the first date in it. A plain number is none."""
    is_number = re.fullmatch(r"\d*(?:[.,]\d+)?", value) and len(value) != len("20240610")
    if whole := None if is_number else parse_date(value, order):
        return whole
    written = _WRITTEN_DATE.search(value)
    return parse_date(written[0], order) if written else None


def _references(value: str) -> list[Reference]:
    """The documents that a value names: by links, by a list of numbers, or by one title."""
    if links := list(_LINK.finditer(value)):
        return [_linked(link) for link in links]
    name = _DATED.sub(
        "", re.sub(r":(pep|rfc|doc|ref):", lambda role: f"{role[1]} " * (role[1] in _KNOWN_SERIES), value)
    )
    name = re.sub(r"\(\W*\)|[`\[\]]|\binstead\b", "", name)
    name = re.sub(r"^(?:the|el|la|le|o|a|das|den) |^l['’]", "", name.strip(" .,;:-–—")).strip(" .,;:\"'“”„«»《》")
    if name.count(")") > name.count("("):
        name = name.rpartition(")")[0]
    numbers = list(_NUMBERS.finditer(_fold(name)))
    if numbers and sum(len(each[0]) for each in numbers) == len(name):
        return [Reference(number=_number(each)) for each in numbers]
    leading = _NUMBERS.match(_fold(name))
    return [Reference(title=name, number=leading and _number(leading))] if name else []


def _linked(link: re.Match[str]) -> Reference:
    label = (link["label"] or link["name"] or "").strip()
    if link[0].startswith("[["):
        return Reference(link[0], number=_split_number(link[0].strip("[]"))[0])
    href = link["href"] or link["target"] or link[0]
    number = _split_number(label)[0] or (None if "//" in href else _file_number(href))
    return Reference(link[0] if link["href"] else f"[link]({href})", label, number)


def _own_number(fields: Sequence[_Field], titles: Sequence[str], source_id: str) -> Number | None:
    labelled = (
        Number(each.label if each.label in _KNOWN_SERIES else "rfc", int(each.value))
        for each in _named(fields, "number")
        if re.fullmatch("[0-9]{1,6}", each.value)
    )
    found = [*labelled, *(_split_number(title)[0] for title in titles), _file_number(source_id)]
    numbers = [number for number in found if number]
    return next((each for each in numbers if each.series in _KNOWN_SERIES), numbers[0] if numbers else None)


def _file_number(path: str) -> Number | None:
    folder, name = posixpath.split(posixpath.splitext(path.replace("\\", "/"))[0])
    name = posixpath.basename(folder) if name.lower() in ("readme", "index") else name
    return _split_number(name.replace("_", "-"))[0]


def _split_number(title: str) -> tuple[Number | None, str]:
    """The number that a title starts with, as in "9. Use Tern" or "ADR-0009 Use Tern", and the rest of it."""
    match = _NUMBERED_TITLE.match(_fold(title))
    if match and (match["mark"] is not None or match["series"] in _KNOWN_SERIES or match["number"].startswith("0")):
        return _number(match), title[match.end() :]
    return None, title


def _number(match: re.Match[str]) -> Number:
    series = match["series"] or ""
    return Number("" if series in ("decision", "record", "no", "nr") else series, int(match["number"]))
