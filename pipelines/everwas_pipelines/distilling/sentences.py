"""Reads turns as sentences. Code and markup are left out, and what was quoted or pasted carries no cues."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from everwas.protocols import Turn
from everwas_pipelines.distilling.cues import Cue, cues_in
from everwas_pipelines.distilling.words import terms_of, words_of
from everwas_pipelines.statements.shape import several_sentences

LONGEST = 480
"""Two sentences of this many characters make a memory."""

_END = 25_000
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]{0,40})[^<>]{0,200}>")
_MARKER = re.compile(r"(?:[-*•+]|\d{1,3}[.)])\s+(?:\[([ xX])\]\s+)?|#{1,6}\s+")
_CODE = re.compile(
    r"""[{}|<] | \[[\d{"] | \$\  | // | /\* | at\ \S+\ ?\(
      | (?:def|class|import|from|const|let|return)\ \S+\ ?(?:[(=:{]|import|$)""",
    re.VERBOSE,
)
_QUOTED = re.compile(r'"[^"]{12,}(?:"|$)|[“„«][^“”„«»]{12,}(?:[”“»]|$)|`[^`]{20,}`')
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]{0,20}m|[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
_PREAMBLE = re.compile(
    r"""(?: (?:ok(?:ay)?|oh|well|great|good|right|alright|thanks|hi|hey|hello|yes|no|sure|btw|fyi|by\ the\ way|anyway
             |one\ more\ thing|ja|nein|gut|danke|hallo|übrigens) \s* [,:!—–-]
          | (?:and|also|so|but|please|und|aber)\b,? ) \s+""",
    re.IGNORECASE | re.VERBOSE,
)
_SENTENCE_END = re.compile(r"""[.!?]["'”“»)*]{0,3}\s+(?=\S)|[。！？।]""")
# Most of a long answer is lists of general advice, which would take most of the time and never be chosen.
_NOTABLE = re.compile(r"[\d`]|^\W*\w+(?:ed|ote)\b|\b(?:I|[Ww]e|[Ii]ch|[Ww]ir|still|noch|yet|TODO|[Bb]lock\w+)\b")
_QUOTE_MARK = re.compile('["“”„«»]')
_CLOSING_TAG = re.compile(r"</[\w-]{1,41}>")
_LEADING: frozenset[Cue] = frozenset({"agenda", "obstacles", "standing", "noted"})
_PLAIN: frozenset[Cue] = frozenset({"dated"})


@dataclass(slots=True)
class Sentence:
    text: str
    words: list[str]
    terms: frozenset[str]
    cues: set[Cue]
    source: int = 0
    number: int = 0
    """Its position within its turn."""
    role: str = "user"
    speaker: str = ""
    """Empty for a user without a name."""
    lead: frozenset[Cue] = frozenset()
    """The cues of the line that introduces its list."""
    listed: bool = False
    pasted: bool = False

    @property
    def asks(self) -> bool:
        return self.text.rstrip("\"'”)*! ").endswith(("?", "？"))

    @property
    def place(self) -> tuple[int, int]:
        return self.source, self.number

    def has(self, *cues: Cue) -> bool:
        return not self.cues.isdisjoint(cues)

    def saying(self, text: str) -> "Sentence":
        """Other words from the same place."""
        other = sentence(text)
        return replace(self, text=other.text, words=other.words, terms=other.terms, cues=other.cues)


def sentence(text: str) -> Sentence:
    """The text as one sentence, without such openings as "Okay, and"."""
    text = clip(text, LONGEST)
    start = 0
    while opening := _PREAMBLE.match(text, start):
        start = opening.end()
    if start:
        first, space, rest = text[start:].partition(" ")
        text = (first.capitalize() if first.isalpha() and first.islower() else first) + space + rest
    words = words_of(text)
    own = words_of(_QUOTED.sub(" … ", text)) if _QUOTED.search(text) else words
    return Sentence(text, words, terms_of(words), cues_in(own[1:] if own[:1] == ["bitte"] else own))


def clip(text: str, length: int) -> str:
    """The text on one line, cut after a word if it is too long."""
    text = text[: 4 * length].replace("**", "")
    text = " ".join((text if text.isprintable() else _UNPRINTABLE.sub("", text)).split())
    if len(text) <= length:
        return text
    space = text.rfind(" ", length // 2, length)
    return text[: space if space > 0 else length - 1] + "…"


def read(turns: Sequence[Turn]) -> list[list[Sentence]]:
    """The sentences of each turn. A tool's has none."""
    spoken = [list(_spoken(turn)) if turn.text and turn.role != "tool" else [] for turn in turns]
    invented = False
    for source, (turn, sentences) in enumerate(zip(turns, spoken, strict=True)):
        name = clip(turn.author, 40).replace(":", "") if turn.author else ""
        speaker = name or ("Assistant" if turn.role == "assistant" else "")
        for number, said in enumerate(sentences):
            said.source, said.number, said.role, said.speaker = source, number, turn.role, speaker
            if invented and turn.role == "assistant":
                said.cues, said.pasted = set(), True
        if turn.role == "user":
            invented = any(said.has("fiction") and said.has("ask") for said in sentences)
    return spoken


def _spoken(turn: Turn) -> Iterator[Sentence]:
    lead: frozenset[Cue] = frozenset()
    pasting = False
    for number, line in enumerate(_ends("\n".join(_prose(turn.text))).splitlines()):
        marker = _MARKER.match(line)
        heading = line.startswith("#") or (line.startswith("**") and line.endswith("**"))
        listed = marker is not None and not heading
        lead, line = lead if listed else frozenset(), line[marker.end() :] if marker else line
        ticked = marker and marker[1]
        if listed and number > 3 and turn.role == "assistant" and not (lead or ticked or _NOTABLE.search(line)):
            continue
        for said, quoted in _parts(line):
            said.listed, said.lead = listed, lead
            if pasting or quoted:
                said.cues, said.pasted = said.cues & _PLAIN, True
            elif turn.role == "user" and _introduces_paste(said):
                pasting, said.cues = True, said.cues & {"ask"}
            elif not listed and (heading or said.text.endswith(":")):
                lead = _LEADING & said.cues if len(said.words) < 10 else frozenset()
            elif ticked:
                said.cues.add("todo" if ticked == " " else "over")
            if not heading:
                yield said


def _parts(line: str) -> Iterator[tuple[Sentence, bool]]:
    """Each sentence, and whether it starts inside a quotation."""
    block, marks = line.startswith(">"), 0
    for text in split(line.lstrip("> ")):
        if (said := sentence(text)).words:
            yield said, block or marks % 2 == 1
        marks += len(_QUOTE_MARK.findall(text))


def _introduces_paste(said: Sentence) -> bool:
    if "pastes" not in said.cues or ":" not in said.words or said.has("agenda"):
        return False
    before = said.words[: said.words.index(":") + 1]
    cues = cues_in(before)
    ours = not {"rules", "conventions", "preferences", "constraints", "plan", "regeln"}.isdisjoint(before)
    return "pastes" in cues and not ours and cues.isdisjoint(("standing", "order", "noted"))


def _ends(prose: str) -> str:
    """The middle of a huge message is a pasted document, and would hold up the request."""
    return prose if len(prose) <= 2 * _END else f"{prose[:_END]}…\n…{prose[-_END:]}"


def _prose(text: str) -> Iterator[str]:
    """The lines outside code and tagged blocks."""
    closing, closings = "", set(_CLOSING_TAG.findall(text))
    for raw in text.splitlines():
        line = raw.strip()
        if not closing and line.startswith(("```", "~~~", '"""')):
            closing, line = line[:3], line[3:]
        elif not closing and (tag := _OPENING_TAG.match(line)) and f"</{tag[1]}>" in closings:
            closing = f"</{tag[1]}>"
        if closing:
            _, closed, rest = line.partition(closing)
            closing, raw, line = "" if closed else closing, "", rest.strip(" `")
        if line and not _is_code(raw, line):
            yield line


def _is_code(raw: str, line: str) -> bool:
    indented = raw.startswith(("    ", "\t")) and not _MARKER.match(line)
    return indented or line.endswith(("{", "}", ");")) or _CODE.match(line) is not None


def split(line: str) -> Iterator[str]:
    """The line's sentences."""
    start = 0
    for end in _SENTENCE_END.finditer(line):
        before = line[max(start, end.start() - 30) : end.end()].split()[-2:]
        plain = not end[0].startswith(".") or (len(before[-1]) > 7 and before[-1][-2].isalpha())
        if plain or several_sentences(" ".join([*before, line[end.end() : end.end() + 3]])):
            yield line[start : end.end()]
            start = end.end()
    yield line[start:]
