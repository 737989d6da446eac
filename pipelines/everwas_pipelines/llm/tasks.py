"""What Everwas asks of an LLM: to extract, settle a conflict, categorise, answer, summarise and read claims."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from everwas.models.claims import Claim, ClaimReader, Utterance
from everwas.protocols import Extraction, Passage, Turn
from everwas_pipelines import distilling
from everwas_pipelines.llm import prompts
from everwas_pipelines.llm.calls import Caller, Messages, Provider, Reply, UsageCounter, nonsense, too_long
from everwas_pipelines.llm.grounding import ground_claims, ground_extraction, without_invented_numbers
from everwas_pipelines.llm.prompts import SLICE_TOKENS, Verdict, cut_middle, slice_turns, split_to_fit

# After a word or a call, as in rows[0], brackets are an index.
_CITATION = re.compile(r" ?(?<![\w)])\[(\d{1,3}(?:, ?\d{1,3})*)\]")

LARGE_CONTEXT = 128_000

_SUMMARISED_TOKENS = 20_000
"""How much of a chat the model reads in one task. The built-in reader takes what is older."""
_EXTRACTED_TOKENS = 2500
"""What is found in more would seldom fit in a reply."""
_LEAST_ROOM = 200
# More would not fit in a reply of the default size.
_MOST_WORDS = 1000


@dataclass(frozen=True, slots=True)
class Answer:
    """A model's answer to a question, with its citations checked."""

    text: str
    cited: list[int]
    """The numbers of the hits that it rests on, each once."""


class Llm:
    """A language model, with one method for each task. It is thread-safe.

    `extract`, `summarise` and `read` take a long input in several model calls. The rest make one.
    No call is sent that would overflow `context`, the model's window in tokens: some servers cut it without a word.
    Each call's input and output tokens go to `count`, in the caller's thread, even if it failed after it was sent.
    Tasks raise `Unavailable` for a failure that may pass, and `InvalidInput` for one that will not.
    """

    def __init__(
        self, provider: Provider, *, timeout: float = 60, concurrency: int = 4, context: int = LARGE_CONTEXT
    ) -> None:
        self.name: str = provider.name
        self._setting = provider.setting
        self._caller = Caller(provider, timeout, concurrency)
        self._context = context

    def extract(self, passage: Passage, said_at: datetime, count: UsageCounter) -> Extraction:
        """The entities and facts that the model finds and the passage bears out."""
        if not passage.text.strip():
            return Extraction()
        found = prompts.Findings(entities=[], facts=[])
        # The reply quotes the text, so it can be as long.
        room = min(self._room(prompts.extract(replace(passage, text=""), said_at)) * 2 // 3, _EXTRACTED_TOKENS)
        for text in split_to_fit(passage.text, max(room, _LEAST_ROOM)):
            reply = self._call(prompts.extract(replace(passage, text=text), said_at), prompts.Findings, count)
            found.entities += reply.entities
            found.facts += reply.facts
        extraction = ground_extraction(found, passage, said_at)
        if (found.entities or found.facts) and not extraction.entities:
            raise nonsense(self._setting, "nothing that it extracted is in the text")
        return extraction

    def settle(self, older: str, newer: str, count: UsageCounter) -> Verdict:
        """What the newer statement does to the older. It is `unsure` if the model cannot read both whole."""
        messages = prompts.settle(older, newer)
        return self._call(messages, prompts.Settlement, count).verdict if self._room(messages) >= 0 else "unsure"

    def categorise(self, text: str, categories: Mapping[str, str], count: UsageCounter) -> str | None:
        """The name of the category that fits, if one does. `categories` maps names to descriptions."""
        if not categories:
            return None
        room = self._room(prompts.categorise("", categories)) * 3 // 4
        text = cut_middle(text, max(min(room, _EXTRACTED_TOKENS), _LEAST_ROOM))
        choice = prompts.choice_of(tuple(categories))
        chosen = self._call(prompts.categorise(text, categories), choice, count).category
        if chosen is None or chosen in categories:
            return chosen
        known = {"none": None, "null": None} | {name.casefold(): name for name in categories}
        folded = chosen.strip().casefold()
        if folded not in known:
            raise nonsense(self._setting, "it chose a category that was not offered")
        return known[folded]

    def pack_tokens(self, question: str) -> int:
        """The largest pack that `answer` can be given with this question."""
        return max(self._room(prompts.answer(question, "", datetime.fromtimestamp(0, UTC))), _LEAST_ROOM)

    def answer(self, question: str, context: str, sources: int, today: datetime, count: UsageCounter) -> Answer:
        """Answer from a pack's text, whose hits are numbered from 1 to `sources`."""
        reply = self._call(prompts.answer(question, context, today), prompts.CitedAnswer, count)
        cited = [number for number in reply.cited if 1 <= number <= sources]

        def keep_valid(citation: re.Match[str]) -> str:
            numbers = [number for number in map(int, citation[1].split(",")) if 1 <= number <= sources]
            cited.extend(numbers)
            return citation[0].replace(citation[1], ", ".join(map(str, numbers))) if numbers else ""

        text = _CITATION.sub(keep_valid, prompts.well_formed(reply.answer)).strip()
        if not text:
            raise nonsense(self._setting, "its answer is empty")
        return Answer(text, list(dict.fromkeys(cited)))

    def summarise(
        self,
        previous: str | None,
        turns: Sequence[Turn],
        max_tokens: int,
        count: UsageCounter,
        reader: ClaimReader | None = None,
    ) -> str:
        """Fold the turns into the previous summary, within about `max_tokens`. `reader` takes the oldest of many."""
        room = max(self._room(prompts.summarise(None, (), 0)), _LEAST_ROOM)
        summary_room = room * 2 // 5
        max_words = max(min(max_tokens // 2, summary_room // 2, _MOST_WORDS), 1)
        excess, parts = slice_turns(turns, min(room * 3 // 5, SLICE_TOKENS), _SUMMARISED_TOKENS)
        summary = distilling.summarise(previous, turns[:excess], max_tokens, reader=reader) if excess else previous
        for part in parts:
            so_far = distilling.summarise(summary, (), summary_room) or None
            reply = self._call(prompts.summarise(so_far, part.shown, max_words), prompts.Checkpoint, count)
            summary = without_invented_numbers(reply.summary, f"{summary or ''} {part.text}")
            if not summary:
                raise nonsense(self._setting, "its summary is empty, or has numbers that nobody gave")
        return distilling.summarise(summary, (), max_tokens)

    def read(self, utterances: Sequence[Utterance], count: UsageCounter) -> list[list[Claim]]:
        """Each one's lasting claims that the model finds, and quotes from its text."""
        room = min(self._room(prompts.read(())) * 2 // 3, _EXTRACTED_TOKENS)
        quoted = defaultdict[int, list[prompts.QuotedClaim]](list)
        for texts in prompts.group_utterances(utterances, max(room, _LEAST_ROOM)):
            for claim in self._call(prompts.read(texts), prompts.Claims, count).claims:
                quoted[claim.id].append(claim)
        claims = [ground_claims(quoted.get(id, ()), each) for id, each in enumerate(utterances)]
        if quoted and not any(claims):
            raise nonsense(self._setting, "none of its claims is in the text")
        return claims

    def _room(self, messages: Messages) -> int:
        """The tokens that can be added to these, with a quarter of the context left for the reply."""
        return self._context * 3 // 4 - prompts.message_tokens(messages)

    def _call(self, messages: Messages, response_model: type[Reply], count: UsageCounter) -> Reply:
        tokens = prompts.message_tokens(messages)
        if tokens > self._context * 7 // 8:
            raise too_long(tokens, self._context)
        return self._caller(messages, response_model, count)


@dataclass(frozen=True)
class LlmReader:
    """An LLM as a `ClaimReader`."""

    llm: Llm
    count: UsageCounter

    def read(self, utterances: Sequence[Utterance]) -> Sequence[Sequence[Claim]]:
        return self.llm.read(utterances, self.count)
