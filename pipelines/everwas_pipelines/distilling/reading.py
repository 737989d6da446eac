"""Has a chat's turns read, and gives their claims and other sentences as statements."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from everwas.models.claims import LASTING, Claim, ClaimReader, Utterance
from everwas.protocols import Turn
from everwas_pipelines.distilling.lines import ASSISTANT
from everwas_pipelines.text.sentences import clip, has_final_stop, is_question, sentence_spans, sentence_starts

LONGEST = 480
"""The characters of a statement."""

_READ = {"user": (3000, 1500), "assistant": (1200, 1200)}
"""The characters that the reader gets from each end of a turn. Between them is pasted text, or a long explanation."""
_QUOTED = 25_000
"""The characters at each end from which a sentence with no claim may be quoted."""
_BEFORE = 400
_SURE = 0.5
_QUOTATION = re.compile(r"^>[ >].*", re.MULTILINE)
_BLOCK_START = re.compile(r"^[ \t]*(?:(```|~~~)|<([A-Za-z][\w-]{0,40})(?:\s[^<>]{0,200})?>)", re.MULTILINE)
_CLOSING_TAG = re.compile(r"</([\w-]{1,41})>")
_MARKER = re.compile(r"^(?:[-*•+]|\d{1,3}[.)])\s+(?:\[[ xX]\]\s+)?")


@dataclass(frozen=True, slots=True)
class Statement:
    """A claim, or a sentence that has none."""

    text: str
    claim: Claim | None
    source: int
    """The index of its turn."""
    role: str
    speaker: str
    """Empty for a user without a name."""


def utterances(turns: Sequence[Turn]) -> list[Utterance | None]:
    """What the reader is given of each turn, or None for a tool's and for one without prose.

    Fenced code, tagged blocks, quoted lines and the middle of a long turn are blanked, so a claim's offsets are those
    of the turn.
    """
    found: list[Utterance | None] = []
    before = ""
    for turn in turns:
        if turn.role == "tool" or not (prose := _prose(turn.text)):
            found.append(None)
        else:
            own = _QUOTATION.sub(lambda line: _blank(len(line[0])), prose).rstrip()
            found.append(Utterance(_ends(own, *_READ[turn.role]), turn.role, before))
            before = prose[-_BEFORE:]
    return found


def read(turns: Sequence[Turn], reader: ClaimReader | None) -> list[Statement]:
    """The turns' statements, in order. With no reader, none has a claim.

    A reader with a budget spends it in the order given: the user's turns from both ends, then the latest answers.
    """
    spoken = {source: each for source, each in enumerate(utterances(turns)) if each}
    asked = [source for source, each in spoken.items() if each.role == "user"]
    from_both_ends = chain.from_iterable(zip(reversed(asked), asked, strict=True))
    order = list(dict.fromkeys([*list(spoken)[-1:], *from_both_ends, *reversed(spoken)]))
    claims = dict(zip(order, reader.read([spoken[each] for each in order]), strict=True)) if reader and order else {}

    statements = []
    for source in spoken:
        turn = turns[source]
        speaker = clip(turn.author or "", 40).replace(":", "") or (ASSISTANT if turn.role == "assistant" else "")
        sure = [claim for claim in claims.get(source, ()) if claim.confidence >= _SURE]
        for words, claim in _parts(_ends(_prose(turn.text), _QUOTED, _QUOTED), sure):
            if any(map(str.isalnum, text := clip(_MARKER.sub("", words), LONGEST))):
                statements.append(Statement(text, claim, source, turn.role, speaker))
    return statements


def _parts(text: str, claims: Sequence[Claim]) -> Iterator[tuple[str, Claim | None]]:
    """A claim that has its sentence to itself and borrows nothing is given as that whole sentence.

    So is a request in several parts, which is one goal.
    """
    starts = [claim.start for claim in claims]
    ends = [claim.end for claim in claims]
    for start, end in sentence_spans(text, lines=True):
        touching = claims[bisect_right(ends, start) : bisect_left(starts, end)]
        if not touching and not text.startswith("#", start):
            yield text[start:end], None
        elif touching and _may_quote(text, start, end, touching):
            yield text[start:end], touching[0]
        else:
            for claim in (each for each in touching if each.start >= start):
                stop = text[claim.end : claim.end + 1]
                stops = ".!。！" if claim.standing in LASTING and claim.start > start else ".!?。！？"
                yield claim.text + (stop if stop in stops and not has_final_stop(claim.text) else ""), claim


def _may_quote(text: str, start: int, end: int, claims: Sequence[Claim]) -> bool:
    first = claims[0]
    # A fact that is told within a question is given without the question.
    is_one = (len(claims) == 1 and not is_question(text[end - 1])) or all(claim.standing == "goal" for claim in claims)
    is_within = start <= first.start and claims[-1].end <= end <= start + LONGEST
    return is_one and is_within and first.text == text[first.start : first.end]


def _prose(text: str) -> str:
    closed = set(_CLOSING_TAG.findall(text))
    parts = []
    at = 0
    for block in _BLOCK_START.finditer(text):
        if block.start() >= at and (block[1] or block[2] in closed):
            closing = block[1] or f"</{block[2]}>"
            found = text.find(closing, block.end())
            end = found + len(closing) if found >= 0 else len(text)
            parts += [text[at : block.start()], _blank(end - block.start())]
            at = end
    return "".join([*parts, text[at:]]).rstrip()


def _ends(text: str, head: int, tail: int) -> str:
    """The text with its middle blanked, so that about so many characters are left at each end, in whole sentences."""
    start = len(text) - len(text.lstrip())
    if len(text) <= start + head + tail:
        return text
    stop = start + max(sentence_starts(text[start : start + head], lines=True), default=head)
    resume = len(text) - tail + next(sentence_starts(text[-tail:], lines=True), 0)
    return text[:stop] + _blank(resume - stop) + text[resume:]


def _blank(length: int) -> str:
    return "\n".ljust(length)
