"""Names in German, where every noun is capitalised and the tagger has to tell them apart."""

from collections.abc import Iterator

from everwas.language import FUNCTION_WORDS
from everwas_pipelines.extraction.names import NameFinder, is_nameless
from everwas_pipelines.extraction.predicates import ROLES
from everwas_pipelines.extraction.sentences import Mention, Sentence, Word
from everwas_pipelines.extraction.technical import is_technical
from everwas_pipelines.extraction.words import CAPITALISED_TOOLS, HEADS, INTERJECTIONS, OFFICES, PARTICLES, TIMES, words

_SKIPPED = FUNCTION_WORDS["de"] | INTERJECTIONS | TIMES | OFFICES | (frozenset(ROLES["de"]) - {"mann"})
_DETERMINERS = ("ART", "APPRART", "ADJA", "PPOSAT", "PIAT", "PDAT", "CARD", "PWAT")
_NOUN_ENDINGS = ("ung", "ungen", "heit", "keit", "schaft", "ismus", "tät", "tion", "tionen", "isch", "ische")
# The model takes any bare noun after "in" for a place.
_NO_PLACES = words("""
    frieden armut ruhe hause angst sicherheit zukunft gefahr betrieb teilzeit vollzeit rente urlaub bezug höhe
    form kraft frage wahrheit sachen folge kürze eile angaben ansicht absprache bedarf feierabend plan saus
    luxus
""")
_LINKS = (PARTICLES - {"der", "den", "des", "zu", "bin", "da", "du"}) | words("of the")


class GermanNames(NameFinder):
    components = ("tok2vec", "tagger", "ner")

    def is_ordinary(self, word: str) -> bool:
        return self.model.has_seen(word) or self.model.has_seen(word.capitalize())

    def needs_model(self, sentence: Sentence) -> bool:
        return any(word.capitalised and word.lower not in _SKIPPED for word in sentence.words)

    def run_end(self, sentence: Sentence, start: int) -> int:
        if not self._is_name(sentence, start):
            return start
        end = start + 1
        while end < len(sentence.words):
            word, last = sentence.words[end], sentence.words[end - 1]
            inside = bool(word.label) and not word.begins
            if word.capitalised and word.lower not in _SKIPPED:
                apart = word.begins and last.label not in ("", word.label) and word.label == "PER"
                known = word.lower in HEADS["tool"] or word.lower in ("gmbh", "ag", "kg")
                if apart or not (inside or known or self._is_name(sentence, end)):
                    break
            elif not (inside and word.text in _LINKS and end + 1 < len(sentence.words)):
                break
            end += 1
        return end

    def trim(self, sentence: Sentence, start: int, end: int) -> Iterator[Mention]:
        while end > start and sentence.words[end - 1].text in _LINKS:
            end -= 1
        if end > start and not is_nameless(sentence.words[start:end]):
            mention = self.mention(sentence, start, end)
            if mention.name.endswith("s") and sentence.at(end) in ROLES["de"] and mention.type != "tool":
                mention.name, mention.genitive = mention.name[:-1], True
            yield mention

    def _is_name(self, sentence: Sentence, index: int) -> bool:
        word = sentence.words[index]
        if not word.capitalised or word.lower in _SKIPPED:
            return False
        if word.lower in CAPITALISED_TOOLS or is_technical(word, self.is_ordinary):
            return True
        following = sentence.words[index + 1] if index + 1 < len(sentence.words) else None
        if word.label and following and following.capitalised and following.label and not following.begins:
            return True
        if word.lower.endswith(_NOUN_ENDINGS) and not (word.label and word.tag == "NE"):
            return False
        bare = not index or sentence.words[index - 1].tag not in _DETERMINERS
        if word.tag == "NE":
            return bool(word.label) or bare or word.text.isupper()
        if word.tag.startswith("ADJ") and following and following.tag == "NN":
            return False
        if bare and word.label == "LOC" and word.lower not in _NO_PLACES and _is_placed(sentence, index):
            return not (word.text.endswith("en") and any(map(self.model.has_seen, (word.text[:-1], word.text[:-2]))))
        if bare and self._is_unheard_of(word):
            return word.tag == "NN" or bool(word.label) or not index
        return bare and word.label in ("PER", "ORG") and not self.model.has_seen(word.text)

    def _is_unheard_of(self, word: Word) -> bool:
        """Whether the word is neither known nor a compound that ends in a known noun."""
        if self.model.has_seen(word.text) or len(word.text) > 30:
            return False
        tails = (word.lower[cut:].capitalize() for cut in range(3, len(word.lower) - 3))
        stems = (word.text[:-1], word.text[:-2]) if word.text.endswith("en") and len(word.text) > 7 else ()
        return not any(map(self.model.has_seen, (*tails, *stems)))


def _is_placed(sentence: Sentence, index: int) -> bool:
    """Whether the word stands where a place's name would."""
    following = [sentence.at(index + step) for step in (1, 2, 3)]
    return sentence.at(index - 1) in ("in", "nach", "aus") or following[0] == "liegt" or following[2].endswith("stadt")
