"""Reads turns as sentences. Code and markup are left out, and what was quoted or pasted carries no cues."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest

from everwas.protocols import Turn
from everwas.text import STOP_WORDS, UNSPACED, word_set
from everwas_pipelines.dates.written import MONTH
from everwas_pipelines.distilling.cues import Cue, cues_in
from everwas_pipelines.text.sentences import split_sentences

# Thai, Japanese and Chinese put no spaces between words, so pairs of letters stand in for them.
_WORD = re.compile(rf"\d+(?:[.,:]\d+)+|[^\W_{UNSPACED}]+(?:'[a-z]+)?|[{UNSPACED}]{{1,2}}|[,:]")
_CONTRACTIONS = {"can't": "can not", "won't": "will not", "let's": "let us", "n't": " not", "'m ": " am "}
_CONTRACTIONS |= {"'re ": " are ", "'ve ": " have ", "'ll ": " will ", "'d ": " would "}
_CONTRACTIONS |= {f"{word}'s ": f"{word} is " for word in ("it", "that", "here", "what")}
_FILLER = """
    always never please prefer prefers preferred rather instead remember decided decide decision chose agreed use uses
    used using go going went let user users assistant want wants need needs needed must still yet next todo later
    tomorrow already really actually like ok okay yes yeah thanks thank sure great good well get got make since
    forward future left remaining remains pending done finished completed complete today one thing things step steps
    hi hey hello wow oh keep mind note every longer anymore
    immer nie niemals bitte lieber bevorzuge bevorzugt statt anstatt merk merke entschieden beschlossen nutze nutzen
    nutzt verwende verwenden verwendet nutzer müssen morgen später schon bereits ja danke gut ab sofort künftig zukunft
    erledigt fertig abgeschlossen offen heute hallo mal mehr lass , :
"""
_EMPTY = STOP_WORDS | word_set(_FILLER)
_ENDING = re.compile(
    r"(?<=\w{3})(?:'s|(?<=t)ions?|ments?|(?<=[vw])als?|ung(?:en)?|ings?|ie[sd]|e[dnst]|(?<!s)s|[ey]|(?<=ier)t)$"
)
_PAST = "wrote:write written:write sent:send built:build ran:run paid:pay bought:buy made:make"
_PAST += " shown:show taken:take took:take gave:give given:give found:find kept:keep geschrieben:schreiben"
_PRESENT = dict(pair.split(":") for pair in _PAST.split())
_AGAINST = word_set("not never no over instead than avoid without stop nicht nie niemals kein keine statt")
_TURNS = word_set(", : because since but so use weil da denn sondern aber")
_REMEMBERED = 24


def words_of(text: str) -> list[str]:
    """In lower case, with contractions spelled out. Commas and colons count as words."""
    text = text.lower().replace("’", "'").replace("cannot", "can not").replace("dont ", "do not ")
    if "'" in text:
        for short, long in _CONTRACTIONS.items():
            text = text.replace(short, long)
    return _WORD.findall(text)


@lru_cache(maxsize=50_000)
def term_of(word: str) -> str:
    """What the word's forms share. Empty for one that says nothing of the subject."""
    if word in _EMPTY:
        return ""
    word = _PRESENT.get(word, word)
    if word[0].isdigit():
        return word.replace(",", "").replace(".", "")
    if len(word) > 6 and word.startswith("ge") and word.endswith("t"):
        word = word[2:-1] + "en"
    # Twice, so that "documented" and "document" meet.
    stem = _ENDING.sub("", _ENDING.sub("", word))
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem


def terms_of(words: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(None, map(term_of, words)))


def terms_in(text: str) -> frozenset[str]:
    return terms_of(words_of(text))


def is_number(term: str) -> bool:
    return term[0].isdigit()


def stance_of(words: Sequence[str]) -> list[str]:
    """The terms in order, with `!` before those that are denied: "tabs over spaces" is not "spaces over tabs"."""
    stance = []
    sign = ""
    for before, word in zip(["", *words], words, strict=False):
        if word in _AGAINST:
            sign = "!"
        elif word in _TURNS and before not in _AGAINST and before != "longer":
            sign = ""
        elif term := term_of(word):
            stance.append(sign + term)
    return stance


class Pool:
    """Sets of terms, searched in bounded time: each term leads only to the latest few sets that hold it."""

    def __init__(self, sets: Iterable[frozenset[str]] = ()) -> None:
        self.sets: list[frozenset[str]] = []
        self._holders: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
        for terms in sets:
            self.add(terms)

    def add(self, terms: frozenset[str]) -> None:
        for term in terms:
            self._holders[term].append(len(self.sets))
        self.sets.append(terms)

    def near(self, terms: frozenset[str]) -> list[int]:
        """The positions of sets that share a term, in order."""
        return sorted({at for term in terms for at in self._holders.get(term, ())})

    def closest(self, terms: frozenset[str]) -> frozenset[str]:
        """The set that holds the most of the terms."""
        return max((self.sets[at] for at in self.near(terms)), key=lambda held: len(held & terms), default=frozenset())


LONGEST = 480
"""Two sentences of this many characters make a memory."""

_END = 25_000
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]{0,40})[^<>]{0,200}>")
_MARKER = re.compile(r"(?:[-*•+]|\d{1,3}[.)])\s+(?:\[([ xX])\]\s+)?|#{1,6}\s+")
# Of a list that runs on within a line. "3. Mai" keeps its day.
_ITEM_NUMBER = re.compile(rf"^\**\d{{1,3}}\.\s+(?!{MONTH}\b)", re.IGNORECASE)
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
            said.source = source
            said.number = number
            said.role = turn.role
            said.speaker = speaker
            if invented and turn.role == "assistant":
                said.cues = set()
                said.pasted = True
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
        lead = lead if listed else frozenset()
        line = line[marker.end() :] if marker else line
        ticked = marker and marker[1]
        if listed and number > 3 and turn.role == "assistant" and not (lead or ticked or _NOTABLE.search(line)):
            continue
        for said, quoted in _parts(line):
            said.listed = listed
            said.lead = lead
            if pasting or quoted:
                said.cues = said.cues & _PLAIN
                said.pasted = True
            elif turn.role == "user" and _introduces_paste(said):
                pasting = True
                said.cues = said.cues & {"ask"}
            elif not listed and (heading or said.text.endswith(":")):
                lead = _LEADING & said.cues if len(said.words) < 10 else frozenset()
            elif ticked:
                said.cues.add("todo" if ticked == " " else "over")
            if not heading:
                yield said


def _parts(line: str) -> Iterator[tuple[Sentence, bool]]:
    """Each sentence, and whether it starts inside a quotation."""
    block = line.startswith(">")
    marks = 0
    for text in split_sentences(line.lstrip("> ")):
        said = sentence(_ITEM_NUMBER.sub("", text))
        if said.words:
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
    closing = ""
    closings = set(_CLOSING_TAG.findall(text))
    for raw in text.splitlines():
        line = raw.strip()
        if not closing and line.startswith(("```", "~~~", '"""')):
            closing = line[:3]
            line = line[3:]
        elif not closing and (tag := _OPENING_TAG.match(line)) and f"</{tag[1]}>" in closings:
            closing = f"</{tag[1]}>"
        if closing:
            _, closed, rest = line.partition(closing)
            closing = "" if closed else closing
            raw = ""
            line = rest.strip(" `")
        if line and not _is_code(raw, line):
            yield line


def _is_code(raw: str, line: str) -> bool:
    indented = raw.startswith(("    ", "\t")) and not _MARKER.match(line)
    return indented or line.endswith(("{", "}", ");")) or _CODE.match(line) is not None


class Known:
    """Instructions and recalled context."""

    def __init__(self, texts: Iterable[str]) -> None:
        lines = (line for text in texts for line in text.splitlines())
        parts = [words_of(part) for part in dict.fromkeys(part for line in lines for part in split_sentences(line))]
        self._terms = Pool(map(terms_of, parts))
        self._stances = Pool(frozenset(stance_of(words)) for words in parts)
        self._all = frozenset().union(*self._terms.sets)

    def repeats(self, text: str, role: str) -> bool:
        """A user repeats it only by adding and reversing nothing. An assistant does so by paraphrase too."""
        if not self._all or not (terms := terms_in(text)):
            return False
        if role == "user":
            stances = filter(None, (frozenset(stance_of(words_of(part))) for part in split_sentences(text)))
            return terms <= self._all and all(self._stances.closest(stance) >= stance for stance in stances)
        if any(map(is_number, terms - self._all)):
            return False
        # A paraphrase may join two sentences. More would let a long prompt cover any text.
        rest = terms - self._terms.closest(terms)
        second = rest & self._terms.closest(rest)
        return len(rest) - len(second) * (len(second) > 1) <= 0.4 * len(terms)


_LABEL = re.compile(r"^(?:- )?(?:[^\W\d][\w ()]{0,30}: )*")
_RETOLD = 0.75


def without(summary: str, statements: Sequence[str]) -> str:
    """The summary less each sentence that retells one of the statements, and less any heading that is left bare."""
    if not (gone := [_terms(each) for each in statements]):
        return summary
    lines = []
    for line in summary.splitlines():
        kept = [each for each in split_sentences(line) or [line] if _is_heading(each) or not _retells(each, gone)]
        lines += [" ".join(kept)] if kept else []
    pairs = zip_longest(lines, lines[1:], fillvalue=":")
    return "\n".join(line for line, following in pairs if not (_is_heading(line) and _is_heading(following)))


def _terms(sentence: str) -> frozenset[str]:
    return terms_in(_LABEL.sub("", sentence))


def _is_heading(line: str) -> bool:
    return line.endswith(":") and len(line.split()) <= 2


def _retells(sentence: str, gone: Sequence[frozenset[str]]) -> bool:
    terms = _terms(sentence)
    return any((shared := len(terms & each)) and shared >= _RETOLD * min(len(terms), len(each)) for each in gone)
