"""Cuts erased statements out of texts and chat messages, and leaves each message valid in its format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from pydantic import JsonValue

from everwas.models.sessions import Format
from everwas_pipelines.chat.formats import DIALECTS
from everwas_pipelines.chat.formats.responses import kind_of
from everwas_pipelines.chat.parts import (
    JSON,
    Call,
    Other,
    Part,
    Reasoning,
    Result,
    Text,
    as_object,
    dump,
    parse_json,
    split_blocks,
)
from everwas_pipelines.chat.reading import parse
from everwas_pipelines.distilling.sentences import split, terms_in

MARK = "<erased>"
"""Stands for a text of which nothing is left, as providers refuse an empty one. The distiller skips it as markup."""

Terms = frozenset[str]

_CLAUSE_START = re.compile(r"(?<=[,;])(?=\s)|(?<=[，；])|(?=\s(?:and|but|und|aber|[-–—])\s)")
_SOURCE_SHARE = 0.5
"""A message bears out more than this share of the terms of a memory that was distilled from it."""
_TELLING_TERMS = 3
_CODE = re.compile(r"\d{3}|\w@\w")
_STRUCTURE = re.compile(r"role|type|id|\w+(?:_id|Id)|name|toolName|status|format|author|occurred_at")
_ENCODED = re.compile(r"(?:data:[^,]{0,200},)?[\w+/=-]{200,}", re.ASCII)
_ENVELOPE = ("author", "name", "source_id", "occurred_at")
_APPROVAL = ("type", "approvalId", "toolCallId", "approved")


class Cutter:
    """Finds the sentences that say any of `statements`. What `spared`, the memories that stay, say is kept."""

    def __init__(self, statements: Iterable[str], spared: Iterable[str] = ()) -> None:
        self._gone = {each.strip(): terms_in(each) for text in statements for each in sentences(text) if each.strip()}
        self._spared = [terms_in(each) for text in spared for each in sentences(text)]
        self._sources: dict[str, Terms] = {}

    def trace(self, memory: str, texts: Sequence[str]) -> None:
        """Also cut the sentences that a memory was made from, however it rewords them.

        `texts` has its message and then those around it, which count only if the message says too little of it.
        """
        wanted = missing = terms_in(memory)
        found = []
        for text in texts:
            said = {each: terms_in(each) for each in sentences(text)}
            said = {each: terms for each, terms in said.items() if not self._is_spared(terms, wanted)}
            while best := max(said, key=lambda each: (len(said[each] & missing), -len(said[each])), default=None):
                if said[best].isdisjoint(missing):
                    break
                found.append(best.strip())
                missing -= said[best]
            if len(missing) < (1 - _SOURCE_SHARE) * len(wanted):
                self._sources |= {each: wanted | self._sources.get(each, frozenset()) for each in found}
                return

    def telling_terms(self, remaining: Iterable[str], erased: Iterable[str] = ()) -> Terms:
        """The erased terms, and the names in the `erased` texts, that no remaining text or spared memory uses."""
        terms = frozenset[str]().union(*self._gone.values(), *map(_stated_names, erased))
        return terms.difference(*map(terms_in, remaining), *self._spared)

    def cut(self, text: str, telling: Terms | None = None) -> str:
        """The text without the clauses that say something erased.

        With `telling`, it is an answer to that, and also loses those that echo it or use any of these terms.
        """
        left = "".join(self._cut_line(each, telling) for each in text.splitlines(keepends=True))
        return text if left == text else left.strip()

    def cut_context(self, text: str) -> str:
        """The text without its blocks of recalled context, if they say something erased. They may reword it too."""
        rest, blocks = split_blocks(text, ("context",))
        return rest.strip() if any(self.cut(each) != each for each in blocks) else text

    def _cut_line(self, line: str, telling: Terms | None) -> str:
        left = "".join(self._cut_sentence(each, telling) for each in sentences(line))
        if left == line:
            return line
        return left.rstrip() + line[len(line.rstrip()) :] if left.strip() else ""

    def _cut_sentence(self, sentence: str, telling: Terms | None) -> str:
        own, bare = terms_in(sentence), sentence.strip()
        if bare in self._gone:
            return ""
        close = (e for e in self._gone.values() if _retells(own, e) or (telling is not None and _echoes(own, e)))
        retold = [each for each in close if not self._is_spared(own, each)]
        if not (erased := self._sources.get(bare, frozenset()).union(own.intersection(telling or ()), *retold)):
            return sentence
        clauses = ((each, terms_in(each)) for each in _CLAUSE_START.split(bare))
        kept = "".join(e for e, terms in clauses if terms and (not terms & erased or self._is_spared(terms, erased)))
        return kept.strip(" ,;，；") + (sentence[len(sentence.rstrip()) :] if kept else "")

    def _is_spared(self, terms: Terms, erased: Terms) -> bool:
        """Whether they are closer to a memory that stays, which has all that they share with the erased one."""
        return any(terms & erased <= each and likeness(terms, each) > likeness(terms, erased) for each in self._spared)


def sentences(text: str) -> Iterator[str]:
    """Pieces that join up to the text."""
    return (each for line in text.splitlines(keepends=True) for each in split(line) if each)


def likeness(one: Terms, other: Terms) -> float:
    return len(one & other) / (len(one | other) or 1)


def _retells(sentence: Terms, statement: Terms) -> bool:
    """A word or two may turn up by chance in a longer sentence."""
    is_telling = len(statement) >= _TELLING_TERMS or 2 * len(statement) >= len(sentence)
    return bool(statement) and statement <= sentence and is_telling


def _echoes(sentence: Terms, statement: Terms) -> bool:
    """Whether it says little besides a part of the statement."""
    shared = len(sentence & statement)
    return shared > 1 and 2 * shared > len(sentence)


def _stated_names(text: str) -> Terms:
    """The terms of its names and codes. Those of a question are left out, as they are what its answer is about."""
    stated = (each.split() for each in sentences(text) if not each.rstrip().endswith(("?", "？")))
    named = (
        word for words in stated for n, word in enumerate(words) if (n and word[0].isupper()) or _CODE.search(word)
    )
    return terms_in(" ".join(named))


def quotable(text: str) -> list[str]:
    """The sentences by which a quotation of the text is known. A heading, or another lone word, fits too many."""
    return [each for each in sentences(text) if len(terms_in(each)) > 1] or [text]


def edited(message: JSON, format: Format, edit: Callable[[str], str], *, drop_reasoning: bool) -> JSON:
    """The message with `edit` applied to each of its texts. Reasoning is signed, so if any text changes it goes."""
    if not drop_reasoning and _edited(message, edit) == message:
        return message
    reasoning = [part.raw for part in parse(message, format).parts if isinstance(part, Reasoning)]
    plain = {key: value for key, value in message.items() if {key: value} not in reasoning}
    if reasoning and isinstance(content := plain.get("content"), list):
        plain["content"] = [block for block in content if block not in reasoning]
    if drop_reasoning and format == "responses" and kind_of(plain) in ("message", "function_call"):
        # By its id, OpenAI would miss the reasoning item that came before it.
        plain.pop("id", None)
    parts = parse(plain, format).parts
    if reasoning and all(isinstance(part, Reasoning) for part in parts):
        return blanked(message, format)
    return as_object(_edited(plain, edit))


def _edited(value: JsonValue, edit: Callable[[str], str], *, is_data: bool = False) -> JsonValue:
    """In `is_data`, such as a tool's arguments, no key is part of the message's own structure."""
    if isinstance(value, list):
        return [_edited(each, edit, is_data=is_data) for each in value]
    if isinstance(value, dict):
        return {
            key: each
            if not is_data and _STRUCTURE.fullmatch(key)
            else _edited(each, edit, is_data=is_data or key in ("input", "json", "metadata"))
            for key, each in value.items()
        }
    if not isinstance(value, str) or _ENCODED.fullmatch(value):
        return value
    if isinstance(inner := parse_json(value), dict | list):
        return value if (new := _edited(inner, edit, is_data=True)) == inner else dump(new)
    return value if (text := edit(value)) == value else text or MARK


def blanked(message: JSON, format: Format) -> JSON:
    """The message with nothing that it said. Its tool calls and results stay, emptied, as others answer them."""
    old = parse(message, format)
    parts = [each for part in old.parts for each in _emptied(part, format)]
    if old.asks or not parts:
        parts.append(Text(MARK))
    new = replace(old, parts=tuple(parts), raw={"role": message.get("role"), "content": MARK})
    return DIALECTS[format].write(new)[0] | {key: message[key] for key in _ENVELOPE if key in message}


def _emptied(part: Part, format: Format) -> Iterator[Part]:
    if isinstance(part, Call) and not part.hosted:
        yield replace(part, arguments="{}", raw=None)
    elif isinstance(part, Result) and (not part.hosted or format == "openai"):
        yield replace(part, content=(Text(MARK),), edited=True, raw=None)
    elif isinstance(part, Other) and "approvalId" in part.raw:
        yield Other({key: part.raw[key] for key in _APPROVAL if key in part.raw})
