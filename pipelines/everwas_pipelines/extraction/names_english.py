"""Names in English, where a capital letter inside a sentence nearly always marks one."""

from collections.abc import Iterator
from dataclasses import replace

from everwas_pipelines.extraction.names import NameFinder, is_nameless, opens
from everwas_pipelines.extraction.predicates import ROLES
from everwas_pipelines.extraction.sentences import Mention, Sentence, Word
from everwas_pipelines.extraction.software import is_defined
from everwas_pipelines.extraction.technical import is_technical
from everwas_pipelines.extraction.verbs_english import verb_base
from everwas_pipelines.extraction.words import (
    CAPITALISED_TOOLS,
    HEADS,
    HONORIFICS,
    INTERJECTIONS,
    NAMESAKES,
    NEVER_NAMES,
    OFFICE_MODIFIERS,
    OFFICES,
    PARTICLES,
    PEOPLES,
    TIMES,
    TOOLS,
    words,
)

_AFTER_SUBJECT = words("is was has had does did will 's ( also now still currently")
_ORDERS = words("use run start stop restart install configure upgrade check open deploy")
_SURE_LABELS = ("PERSON", "GPE", "LOC")
_WHOLE_LABELS = ("WORK_OF_ART", "EVENT", "LAW")
_INNER_WORDS = words("of the a an and in on at to for from with 's")
_ALL_TOOLS = TOOLS | CAPITALISED_TOOLS
_ALL_HEADS = frozenset().union(*HEADS.values())
_REALMS = words("king queen emperor prince princess duke duchess count countess earl lord lady bishop archbishop")
_MODERN = words("""
    app apps blog online email website internet download upload login config async auth runtime workflow
    dataset metadata changelog repo backend frontend namespace plugin plugins podcast readme refactor timeline
    roadmap quickstart setup bugfix bugfixes docs info url urls args params runbook
""")


class EnglishNames(NameFinder):
    components = ("ner",)

    def is_ordinary(self, word: str) -> bool:
        return word in NEVER_NAMES or word in _MODERN or bool(self.model.parts_of_speech(word))

    def needs_model(self, sentence: Sentence) -> bool:
        return any(
            word.capitalised
            and word.lower not in NEVER_NAMES
            and word.lower not in TIMES
            and (not opens(sentence, index) or not self._is_common(word) or self._may_open(sentence, index))
            for index, word in enumerate(sentence.words)
        )

    def _may_open(self, sentence: Sentence, index: int) -> bool:
        """The dictionary lists "john" and "paris" as nouns, so an opening noun may still be a name."""
        if self.model.parts_of_speech(sentence.at(index)) == {"noun"}:
            return True
        return self._is_subject(sentence, index + 1) or (
            sentence.at(index + 1) in (",", "and") and bool(self.model.lemmas(sentence.at(index), "noun"))
        )

    def run_end(self, sentence: Sentence, start: int) -> int:
        if not _is_capitalised(sentence.words[start]):
            return start
        if sentence.at(start) in NEVER_NAMES and (opens(sentence, start) or sentence.at(start) == "i"):
            return start
        end = start + 1
        while (following := self._next_word(sentence, start, end)) is not None:
            end = following + 1
        return end

    def _next_word(self, sentence: Sentence, start: int, end: int) -> int | None:
        """The index of the capitalised word that continues the run, past any small words."""
        index = end
        while index < end + 2 and sentence.words[index : index + 1] and _is_link(sentence.words[index]):
            index += 1
        if index >= len(sentence.words) or not _is_capitalised(word := sentence.words[index]):
            return None
        if word.lower in TIMES | NEVER_NAMES and word.text != "I" and not _is_inside_name(sentence, index):
            return None
        last = sentence.words[end - 1]
        if index == end:
            if word.text == "I":
                return index if sentence.at(index + 1) in ("of", ",", ".", "(", ")", "") else None
            return None if "-" in last.text and last.text.rpartition("-")[2].islower() else index
        links = [link.lower for link in sentence.words[end:index]]
        joined = bool(last.label) and not any(w.begins or not w.label for w in sentence.words[end : index + 1])
        if all(link in PARTICLES for link in links) and links != ["do"]:
            return index if links != ["&"] or last.label != "PERSON" else None
        if links in (["of"], ["of", "the"]):
            return index if self._takes_of(sentence, start, end, joined) else None
        if links == ["and"] and word.lower in ("associates", "sons", "company", "partners", "co."):
            return index
        if links == ["and"] and last.lower in _ALL_TOOLS:
            return None
        if links == ["the"] and word.lower in ("great", "elder", "younger"):
            return index
        if joined and last.label == "ORG" and links in (["for"], ["and"], ["'s"]):
            return index if self._is_common(word) and (links == ["'s"] or self._is_common(last)) else None
        return index if joined and last.label in _WHOLE_LABELS else None

    def _takes_of(self, sentence: Sentence, start: int, end: int, joined: bool) -> bool:
        """Tell "Bank of Ghent" and "Ada of Ghent" from "the CEO of Corvane" and "Ines Brandt of Corvane"."""
        last = sentence.words[end - 1]
        if last.lower in OFFICES:
            return last.lower in _REALMS
        if last.lower in TIMES or last.lower in PEOPLES:
            return False
        if end - start == 1 and opens(sentence, start) and self._is_common(last):
            return last.lower in _ALL_HEADS or joined
        if last.text.isupper():
            return not last.text.strip("IVX")
        return joined or end - start == 1 or last.lower in _ALL_HEADS or last.label != "PERSON"

    def trim(self, sentence: Sentence, start: int, end: int) -> Iterator[Mention]:
        if opens(sentence, start):
            if self._is_label(sentence, start, end):
                return
            start += self._opens_with_common_word(sentence, start, end)
        while start < end and (_is_link(sentence.words[start]) or self._is_lead_in(sentence, start, end)):
            start += 1
        person = self._after_office(sentence, start, end)
        if person > start:
            while person > start and sentence.at(person - 1) in OFFICES | OFFICE_MODIFIERS:
                person -= 1
            yield from self._clean(sentence, start, person)
            for mention in self._clean(sentence, self._after_office(sentence, start, end), end):
                yield replace(mention, type="person")
        else:
            yield from self._clean(sentence, start, end)

    def _clean(self, sentence: Sentence, start: int, end: int) -> Iterator[Mention]:
        while start < end and _is_link(sentence.words[end - 1]):
            end -= 1
        span = sentence.words[start:end]
        if not span or is_nameless(span) or self._is_shouted(span, sentence.at(start - 1)):
            return
        stem, _, tail = span[-1].text.partition("-")
        if (
            len(tail) > 3
            and tail.islower()
            and self.is_ordinary(tail.rpartition("-")[2])
            and span[-1].label != "PERSON"
        ):
            # "Lisbon-based" names Lisbon.
            shorter = [*span[:-1], Word(stem, span[-1].start, label=span[-1].label)]
            doubtful = len(span) == 1 and opens(sentence, start) and self._is_common(shorter[0])
            if not is_nameless(shorter) and not doubtful:
                mention = self.mention(Sentence(sentence.paragraph, shorter), 0, len(shorter))
                yield replace(mention, start=start, end=end)
            return
        yield self.mention(sentence, start, end)

    def _is_common(self, word: Word) -> bool:
        """Whether the word is in the dictionary, with nothing to show that it is a name here."""
        if word.lower in CAPITALISED_TOOLS or (word.text.isupper() and len(word.text) < 5):
            return word.lower in NEVER_NAMES
        return all(map(self.is_ordinary, word.lower.replace("/", "-").split("-"))) and not is_technical(
            word, self.is_ordinary
        )

    def _is_subject(self, sentence: Sentence, end: int) -> bool:
        """Whether the words before `end` are followed by what looks like their verb."""
        after = sentence.at(end)
        return after in _AFTER_SUBJECT or (
            after.endswith(("s", "ed"))
            and after not in NEVER_NAMES
            and sentence.words[end].text.islower()
            and bool(self.model.lemmas(after, "verb"))
        )

    def _is_label(self, sentence: Sentence, start: int, end: int) -> bool:
        """Whether the run is a heading or a label in title case, such as "Getting Started"."""
        span = [word for word in sentence.words[start:end] if word.capitalised]
        if len(span) == 1 and sentence.at(end) == "" and sentence.at(start - 1) == "":
            return self._is_common(span[0]) and span[0].label not in (*_SURE_LABELS, "ORG")
        return (
            sentence.at(end) in ("", ":", "!", "?", "-", "–", "—")
            and all(self._is_common(word) for word in span)
            and not all(word.text in self.midsentence for word in span)
            and span[-1].lower not in HEADS["place"] | HEADS["organisation"]
            and span[-1].label != "GPE"
            and not (len(span) == 1 and span[0].label == "PERSON")
        )

    def _opens_with_common_word(self, sentence: Sentence, start: int, end: int) -> bool:
        word = sentence.words[start]
        if word.text in self.midsentence or word.lower in OFFICES or not self._is_common(word):
            return False
        parts = self.model.parts_of_speech(word.lower)
        if end - start > 1 and "verb" in parts and (tool := sentence.at(start + 1)) in TOOLS:
            # "Run Terraform" is an order, and "Mark Jenkins" a person.
            return tool not in NAMESAKES or word.lower in _ORDERS or word.lower.endswith("ing")
        if end - start == 1:
            if parts and "noun" not in parts:
                return word.label != "PERSON" or word.lower.endswith(("ed", "ing", "ly"))
            if not word.lower.endswith("ing") and _relates(sentence, end):
                return False
            if sentence.at(end + 1) in ("a", "an", "our") and is_defined(sentence, Mention(start, end, "", sure=True)):
                return word.lower.endswith("ing")
            return not (word.label in _SURE_LABELS or (word.label == "ORG" and self._is_subject(sentence, end)))
        if word.label in _SURE_LABELS and not sentence.words[start + 1].begins and "noun" in parts:
            return False
        if self._is_subject(sentence, end) and not word.lower.endswith(("ing", "ly", "ed")):
            return parts == {"adv"} or (sentence.words[start + 1].begins and "adv" in parts)
        return sentence.words[start + 1].begins or bool(parts & {"verb", "adv"}) or parts == {"adj"}

    def _is_lead_in(self, sentence: Sentence, start: int, end: int) -> bool:
        word = sentence.words[start]
        if word.lower in ("the", "a", "an") or word.lower in INTERJECTIONS:
            return True
        apart = end - start > 1 and sentence.words[start + 1].begins
        return apart and (word.lower in TIMES or (word.label == "NORP" and sentence.words[start + 1].label == "PERSON"))

    def _after_office(self, sentence: Sentence, start: int, end: int) -> int:
        """Where the person's name starts in "Corvane CEO Ines Brandt". `start` if no office comes first."""
        for index in range(end - 1, start, -1):
            office, word = sentence.at(index - 1), sentence.words[index]
            if office not in OFFICES or not word.capitalised or word.lower in OFFICES:
                continue
            if sentence.at(end - 1) in _ALL_HEADS:
                break
            if office in HONORIFICS or (word.label == "PERSON" and word.begins) or office in ("ceo", "cto"):
                return index
        return start

    def _is_shouted(self, span: list[Word], before: str) -> bool:
        # The dictionary lists many acronyms, which no one writes in lower case.
        if len(span) == 1 and before in ("the", "(") and not self.model.has_seen(span[0].lower):
            return False
        return all(word.text.isupper() and self.is_ordinary(word.lower) for word in span) and (
            any(len(word.text) > 4 for word in span) or not span[0].label
        )


def _is_inside_name(sentence: Sentence, index: int) -> bool:
    """Whether a capitalised weekday or small word continues a name, as in "Ghent Sunday Market"."""
    if sentence.words[index].label in ("PERSON", "ORG", "PRODUCT", *_WHOLE_LABELS):
        return True
    return any(word.capitalised and word.lower not in TIMES for word in sentence.words[index + 1 : index + 2])


def _relates(sentence: Sentence, index: int) -> bool:
    """Whether a known wording and a name follow, as after "Mark" in "Mark lives in Porto"."""
    ahead = [sentence.at(index + step) for step in range(5)]
    verb = ahead[ahead[0] in _AFTER_SUBJECT]
    if verb_base(verb) not in ("", "be") and verb.endswith(("s", "ed", "born", "written")):
        reach = 6 if "as" in ahead else 4
        return any(map(_is_name_like, sentence.words[index + 1 : index + reach]))
    if ahead[0] == "'s":
        return ahead[1] in ROLES["en"]
    return ahead[0] in ("is", "was") and any(
        noun in ROLES["en"] and link == "of" and _is_name_like(word)
        for noun, link, word in zip(ahead[1:], ahead[2:], sentence.words[index + 3 :], strict=False)
    )


def _is_name_like(word: Word) -> bool:
    return word.kind == "code" or word.capitalised or "-" in word.text[1:] or "_" in word.text


def _is_link(word: Word) -> bool:
    return word.text.replace("’", "'") in _INNER_WORDS or word.text in PARTICLES


def _is_capitalised(word: Word) -> bool:
    """Also true of "al-Rashid" and "d'Arcy"."""
    if word.capitalised:
        return word.lower not in ("n't", "'s")
    return word.lower.startswith(("al-", "el-", "d'", "l'", "@")) and not word.text.islower() and word.text != "@"
