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
from everwas_pipelines.text.sentences import is_question, partition_sentences, split_sentences
from everwas_pipelines.text.terms import terms_in

MARK = "<erased>"
"""Stands for a text of which nothing is left, as providers refuse an empty one."""

Terms = frozenset[str]

_CLAUSE_START = re.compile(r"(?<=[,;])(?=\s)|(?<=[，；])|(?=\s(?:and|but|und|aber|[-–—])\s)")
_SOURCE_SHARE = 0.5
"""A message bears out more than this share of the terms of a memory that was distilled from it."""
_DISTINCTIVE_TERMS = 3
"""So many terms do not all turn up in a longer sentence by chance."""
_CODE = re.compile(r"\d{3}|\w@\w")
_DATA_KEYS = ("input", "json", "metadata")
_STRUCTURE = re.compile(r"role|type|id|\w+(?:_id|Id)|name|toolName|status|format|author|occurred_at")
_ENCODED = re.compile(r"(?:data:[^,]{0,200},)?[\w+/=-]{200,}", re.ASCII)
_ENVELOPE = ("author", "name", "source_id", "occurred_at")
_APPROVAL = ("type", "approvalId", "toolCallId", "approved")


class Cutter:
    """Cuts the clauses that say any of `statements`. What `spared`, the memories that stay, say is kept."""

    def __init__(self, statements: Iterable[str], spared: Iterable[str] = ()) -> None:
        self._erased = {sentence: terms_in(sentence) for text in statements for sentence in _sentences(text)}
        self._spared = [terms_in(sentence) for text in spared for sentence in _sentences(text)]
        self._sources: dict[str, Terms] = {}
        """The sentences that erased memories were made from, each with those memories' terms."""

    def trace(self, memory: str, texts: Sequence[str]) -> None:
        """Also cut the sentences that a memory was made from, however it rewords them.

        `texts` has its message and then those around it, which count only if the message says too little of it.
        """
        terms = terms_in(memory)
        missing = terms
        sources = []
        for text in texts:
            candidates = {sentence: terms_in(sentence) for sentence in _sentences(text)}
            candidates = {each: found for each, found in candidates.items() if not self._is_spared(found, terms)}
            while candidates:
                best = max(candidates, key=lambda each: (len(candidates[each] & missing), -len(candidates[each])))
                if candidates[best].isdisjoint(missing):
                    break
                sources.append(best)
                missing -= candidates[best]
            if len(missing) < (1 - _SOURCE_SHARE) * len(terms):
                for sentence in sources:
                    self._sources[sentence] = terms | self._sources.get(sentence, Terms())
                return

    def revealing_terms(self, remaining: Iterable[str], erased: Iterable[str] = ()) -> Terms:
        """Return the erased terms, and the names in the `erased` texts, that nothing which stays uses."""
        terms = Terms().union(*self._erased.values(), *map(_stated_names, erased))
        return terms.difference(*map(terms_in, remaining), *self._spared)

    def cut(self, text: str, revealing: Terms | None = None) -> str:
        """Return the text without the clauses that say something erased.

        With `revealing`, it is an answer to that, and also loses those that echo it or use any of these terms.
        """
        left = "".join(self._cut_line(line, revealing) for line in text.splitlines(keepends=True))
        return text if left == text else left.strip()

    def would_cut(self, text: str) -> bool:
        return self.cut(text) != text

    def cut_context(self, text: str) -> str:
        """Return the text without its blocks of recalled context, if one says something erased, as they reword too."""
        rest, blocks = split_blocks(text, ("context",))
        return rest.strip() if any(map(self.would_cut, blocks)) else text

    def _cut_line(self, line: str, revealing: Terms | None) -> str:
        left = "".join(self._cut_sentence(sentence, revealing) for sentence in partition_sentences(line, lines=True))
        if left == line:
            return line
        return left.rstrip() + _trailing_space(line) if left.strip() else ""

    def _cut_sentence(self, sentence: str, revealing: Terms | None) -> str:
        if sentence.strip() in self._erased:
            return ""
        erased = self._erased_terms(sentence, revealing)
        if not erased:
            return sentence
        kept = ""
        for clause in _CLAUSE_START.split(sentence.strip()):
            terms = terms_in(clause)
            if terms and (terms.isdisjoint(erased) or self._is_spared(terms, erased)):
                kept += clause
        return kept.strip(" ,;，；") + _trailing_space(sentence) if kept else ""

    def _erased_terms(self, sentence: str, revealing: Terms | None) -> Terms:
        """Return the terms for which the clauses of this sentence go."""
        terms = terms_in(sentence)
        erased = self._sources.get(sentence.strip(), Terms()) | terms.intersection(revealing or ())
        for statement in self._erased.values():
            repeats = _retells(terms, statement) or (revealing is not None and _echoes(terms, statement))
            if repeats and not self._is_spared(terms, statement):
                erased |= statement
        return erased

    def _is_spared(self, terms: Terms, erased: Terms) -> bool:
        """Tell whether they are closer to a memory that stays, which has all that they share with the erased one."""
        return any(
            terms & erased <= spared and term_overlap(terms, spared) > term_overlap(terms, erased)
            for spared in self._spared
        )


def term_overlap(one: Terms, other: Terms) -> float:
    """Return the Jaccard similarity of two sets of terms."""
    return len(one & other) / (len(one | other) or 1)


def quotable_sentences(text: str) -> list[str]:
    """Return the sentences by which a quotation of the text is known. A heading, or any lone word, fits too many."""
    return [sentence for sentence in _sentences(text) if len(terms_in(sentence)) > 1] or [text]


def edit_message(message: JSON, format: Format, edit: Callable[[str], str], *, drop_reasoning: bool) -> JSON:
    """Return the message with `edit` applied to each of its texts. Reasoning is signed, so it goes if any changes."""
    if not drop_reasoning and _edit_texts(message, edit) == message:
        return message
    reasoning = [part.raw for part in parse(message, format).parts if isinstance(part, Reasoning)]
    plain = {key: value for key, value in message.items() if {key: value} not in reasoning}
    content = plain.get("content")
    if reasoning and isinstance(content, list):
        plain["content"] = [block for block in content if block not in reasoning]
    if drop_reasoning and format == "responses" and kind_of(plain) in ("message", "function_call"):
        # By its id, OpenAI would miss the reasoning item that came before it.
        plain.pop("id", None)
    if reasoning and all(isinstance(part, Reasoning) for part in parse(plain, format).parts):
        return blank_message(message, format)
    return as_object(_edit_texts(plain, edit))


def blank_message(message: JSON, format: Format) -> JSON:
    """Return the message with nothing that it said. Its tool calls and results stay, emptied, as others answer them."""
    old = parse(message, format)
    parts = [emptied for part in old.parts for emptied in _emptied(part, format)]
    if old.asks or not parts:
        parts.append(Text(MARK))
    new = replace(old, parts=tuple(parts), raw={"role": message.get("role"), "content": MARK})
    return DIALECTS[format].write(new)[0] | {key: message[key] for key in _ENVELOPE if key in message}


def _sentences(text: str) -> list[str]:
    return split_sentences(text, lines=True)


def _trailing_space(text: str) -> str:
    return text[len(text.rstrip()) :]


def _retells(sentence: Terms, statement: Terms) -> bool:
    is_distinctive = len(statement) >= _DISTINCTIVE_TERMS or 2 * len(statement) >= len(sentence)
    return bool(statement) and statement <= sentence and is_distinctive


def _echoes(sentence: Terms, statement: Terms) -> bool:
    """Tell whether it says little besides a part of the statement."""
    shared = len(sentence & statement)
    return shared > 1 and 2 * shared > len(sentence)


def _stated_names(text: str) -> Terms:
    """Return the terms of its names and codes, but for those of a question, which are what its answer is about."""
    names = []
    for sentence in _sentences(text):
        if not is_question(sentence):
            words = enumerate(sentence.split())
            names += [word for place, word in words if (place and word[0].isupper()) or _CODE.search(word)]
    return terms_in(" ".join(names))


def _edit_texts(value: JsonValue, edit: Callable[[str], str], *, is_data: bool = False) -> JsonValue:
    """In `is_data`, such as a tool's arguments, no key is part of the message's own structure."""
    if isinstance(value, list):
        return [_edit_texts(each, edit, is_data=is_data) for each in value]
    if isinstance(value, dict):
        editable = (key for key in value if is_data or not _STRUCTURE.fullmatch(key))
        return value | {key: _edit_texts(value[key], edit, is_data=is_data or key in _DATA_KEYS) for key in editable}
    if not isinstance(value, str) or _ENCODED.fullmatch(value):
        return value
    nested = parse_json(value)
    if isinstance(nested, dict | list):
        edited = _edit_texts(nested, edit, is_data=True)
        return value if edited == nested else dump(edited)
    text = edit(value)
    return value if text == value else text or MARK


def _emptied(part: Part, format: Format) -> Iterator[Part]:
    if isinstance(part, Call) and not part.hosted:
        yield replace(part, arguments="{}", raw=None)
    elif isinstance(part, Result) and (not part.hosted or format == "openai"):
        yield replace(part, content=(Text(MARK),), edited=True, raw=None)
    elif isinstance(part, Other) and "approvalId" in part.raw:
        yield Other({key: part.raw[key] for key in _APPROVAL if key in part.raw})
