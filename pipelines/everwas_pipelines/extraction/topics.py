"""Follow what a passage is about, so that a pronoun is resolved only where it has one likely meaning."""

from collections.abc import Callable, Iterator, Sequence

from everwas_pipelines.extraction.predicates import ROLES
from everwas_pipelines.extraction.sentences import Mention, Sentence
from everwas_pipelines.extraction.words import NEVER_NAMES, words

_GENDERS = {"he": "m", "his": "m", "er": "m", "she": "f", "her": "f", "sie": "f"}
_THINGS = words("it its es sein seine ihr ihre")

_COPULAS = words("is was ist war")
_ARTICLES = words("a an the ein eine")
_OURS = words("our my their unser unsere")
_INTRODUCTIONS = words("in on at after before during from since between by later today however currently as")
_RELATIVES = words("""
    father mother brother sister son daughter wife husband uncle aunt friend grandfather grandmother boss
    manager colleague partner cousin
""")


def follow(
    sentences: Sequence[Sentence], author: str | None, title: Mention | None
) -> Iterator[Callable[[str], Mention | None]]:
    """Yield, for each sentence, a function that resolves its pronouns and definite nouns."""
    topic, gender, rivals = title, "", False
    kinds: dict[str, Mention] = {}
    for sentence in sentences:
        start = _subject_start(sentence)
        opener = sentence.at(start)
        subject = next((m for m in sentence.mentions if m.start == start + (opener == "the")), None)
        if subject and not _is_subject(sentence, subject):
            subject, opener = None, ""
        if subject:
            gender = gender if topic and topic.name == subject.name else ""
            topic, rivals = subject, False
            # "Oren is Ana's brother" brings in another person, so only a thing is described by whose it is.
            if phrase := kind_phrase(sentence, subject, owned=subject.type == "tool"):
                kinds[phrase[-1].lower()] = subject
        elif opener in ("the", "this") and sentence.at(start + 1) in kinds:
            topic, rivals = kinds[sentence.at(start + 1)], False
        elif opener in _GENDERS and topic and not rivals and gender in ("", _GENDERS[opener]):
            gender = _GENDERS[opener]
        elif opener not in _THINGS or rivals:
            topic = None
        meanings = dict(kinds)
        if author and not _is_attributed(sentence):
            meanings |= dict.fromkeys(["i", "my"], Mention(0, 0, author, "person"))
        if topic:
            meanings |= dict.fromkeys(_pronouns(topic, opener, gender, kinds), topic)
            rivals = _has_rivals(sentence, topic, opener, title, kinds)
        yield meanings.get


def _pronouns(topic: Mention, opener: str, gender: str, kinds: dict[str, Mention]) -> list[str]:
    """The pronouns that mean the topic: only the kind that opens the sentence."""
    described = any(mention.name == topic.name for mention in kinds.values())
    if opener in _GENDERS and (topic.type != "tool" or opener in ("er", "sie")):
        return ["he", "his"] if gender == "m" else ["she", "her"]
    if opener in _THINGS and opener not in ("it", "its", "es"):
        return ["its"]
    if opener in _THINGS and not gender and (topic.type != "person" or described):
        return ["it", "its"]
    return []


def _has_rivals(
    sentence: Sentence, topic: Mention, opener: str, title: Mention | None, kinds: dict[str, Mention]
) -> bool:
    """Whether the sentence brings in something else that the next one's pronoun could mean."""
    if opener in ("his", "her", "its", "sein", "seine", "ihr", "ihre"):
        start = _subject_start(sentence)
        if opener == "its" and (role := ROLES["en"].get(sentence.at(start + 1))):
            # After "Its lead is Nadia", "it" cannot be the lead.
            return role.subject != "person" or len(sentence.mentions) > 1
        return opener not in ("his", "her") or any(sentence.at(start + step) in _RELATIVES for step in (1, 2))
    if title and title.name == topic.name:
        return False
    if opener in _THINGS or any(mention.name == topic.name for mention in kinds.values()):
        return False
    if any(word.lower == "it" for word in sentence.words):
        # After "Nadia leads it", "it" still means what it meant there.
        return True
    others = [mention for mention in sentence.mentions if mention.name != topic.name]
    others = [m for m in others if sentence.at(m.start - 1) not in ("in", "at", "bei", "nach")]
    return bool(others) or any(word.lower in _RELATIVES for word in sentence.words)


def _subject_start(sentence: Sentence) -> int:
    """Where the subject starts, after an opening phrase such as "In 1990,"."""
    first = sentence.at(0)
    if first in ('"', "“", "*"):
        return 1
    if first not in _INTRODUCTIONS and first != "born":
        return 0
    opening = list(enumerate(sentence.words[:12]))
    for index, word in opening:
        if word.lower in ("he", "she", "it") and index:
            return index
        if word.lower in _COPULAS or (index and word.text.islower() and word.lower.endswith("ed")):
            break
    for index, word in opening:
        if word.text == "," and not sentence.at(index + 1).isdigit() and sentence.at(index + 2) != ",":
            return index + 1
    return 0


def _is_subject(sentence: Sentence, mention: Mention) -> bool:
    return sentence.at(mention.end) not in ("'s", "'", "and", "und", "!", "")


def _is_attributed(sentence: Sentence) -> bool:
    """Whether the sentence is someone else's line, as in "Ben: I live in Ghent"."""
    return (
        any(sentence.at(mention.end) == ":" for mention in sentence.mentions)
        or '"' in sentence.paragraph[: sentence.words[0].start]
    )


def kind_phrase(sentence: Sentence, subject: Mention, *, owned: bool) -> list[str]:
    """The "1960 comedy film" of "X is a 1960 comedy film directed by Y". With `owned`, also after "our" or "Z's"."""
    rest = range(subject.end, len(sentence.words))
    verb = next((index for index in rest if sentence.at(index) in _COPULAS), None)
    if verb is None:
        return []
    owner = next((m for m in sentence.mentions if m.start == verb + 1 and sentence.at(m.end) == "'s"), None)
    if sentence.at(verb + 1) not in _ARTICLES and not (owned and (owner or sentence.at(verb + 1) in _OURS)):
        return []
    phrase: list[str] = []
    for word in sentence.words[owner.end + 1 if owner else verb + 2 :]:
        noun = phrase[-1] if phrase else ""
        ends = word.lower in NEVER_NAMES or word.text in (".", ";", "(") or word.lower in ("written", "starring")
        if ends or (noun.isalpha() and word.text.islower() and word.lower.endswith("ed") and noun.islower()):
            break
        if word.text != ",":
            phrase.append(word.text)
    return phrase
