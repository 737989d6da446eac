"""Find the names in English and German sentences, and their types."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from everwas.text import FUNCTION_WORDS, word_set
from everwas_pipelines.extraction.clauses import verb_base
from everwas_pipelines.extraction.lexicon import (
    CAPITALISED_TOOLS,
    COMPASS,
    COMPONENTS,
    FOLDERS,
    GENERIC,
    HEADS,
    HONORIFICS,
    INTERJECTIONS,
    LABELS,
    MONTHS,
    NAMESAKES,
    NEVER_NAMES,
    OFFICE_MODIFIERS,
    OFFICES,
    PARTICLES,
    PEOPLES,
    PREFIXES,
    ROLES,
    TIMES,
    TITLE_LINKS,
    TOOLS,
)
from everwas_pipelines.extraction.parsing import Mention, Model, Sentence, Word, tokenise

# Recognise names that their spelling gives away: identifiers, paths, product codes and inline code.


LONGEST_NAME = 100
_IDENTIFIER = re.compile(r"[@./~]{0,2}_{0,2}[^\W\d_][\w./:@+#-]*(?: [\w.-]+)?")
_CAMEL = re.compile(r"[a-z]+[A-Z]\w+")
_CODE = re.compile(r"[A-Za-z]+-?\d[\w.-]*")
_NUMBERING = re.compile(r"(?:v|x|top-?|mid-|pre-|post-|under-|early-|late-)\d[\w.-]*|[0-9a-f]{7,}|[0-9a-f-]{36}")
_DOTTED = re.compile(r"[\w-]{2,}(?:\.[a-z_]\w+)+")
_LITERALS = frozenset(["true", "false", "none", "null", "nil", "self", "str", "int", "bool", "float"])
_BEFORE_A_NAME = word_set("uses calls owns maintains deploy deployed deploys restart restarted restarts nutzt")
_BEFORE_ON = word_set("depends depend relies runs")
_AFTER_A_NAME = word_set("depends relies runs uses calls listens reads writes crashed nutzt läuft")


def marked_name(word: Word) -> str | None:
    """The name in inline code or a wiki link, or None if it holds something else, such as an expression."""
    if word.kind == "link":
        name = re.split(r"[|#]", word.text[2:-2])[0].strip()
        return name if any(map(str.isalpha, name)) and not name.startswith("REDACTED:") else None
    name = word.text[1:-1].strip().removesuffix("()")
    if not 1 < len(name) <= LONGEST_NAME or name.lower() in _LITERALS or "://" in name:
        return None
    return name.rstrip("/:.") if _IDENTIFIER.fullmatch(name) else None


def is_technical(word: Word, is_ordinary: Callable[[str], bool]) -> bool:
    """Whether a word outside inline code is a technical name. `is_ordinary` consults a dictionary."""
    text = word.text
    lower = word.lower
    if text.isalpha():
        return lower in TOOLS or bool(_CAMEL.fullmatch(text))
    if word.kind or not 1 < len(text) <= LONGEST_NAME or text[0].isdigit() or text.endswith("."):
        return False
    if lower in TIMES or lower in GENERIC or _NUMBERING.fullmatch(lower) or not any(map(str.isalpha, text)):
        return False
    if "_" in text or "::" in text or "++" in text or text[-1] == "#" or text[0] in "./":
        return True
    if "/" in text:
        return lower.split("/")[0] in FOLDERS or text[0] == "@" or bool(_DOTTED.fullmatch(text.split("/")[-1]))
    if _CODE.fullmatch(text) or _DOTTED.fullmatch(text):
        return True
    return "-" in text and text.islower() and _is_component(text.split("-"), is_ordinary)


def is_code(word: Word) -> bool:
    """Whether the word is a code such as QX310, PAY-142 or ERR_DISK_FULL."""
    return word.capitalised and word.lower not in TIMES and (bool(_CODE.fullmatch(word.text)) or "_" in word.text)


def is_used_as_name(sentence: Sentence, index: int) -> bool:
    """Whether a compound of everyday words stands where software does, as in "depends on ticket-printer"."""
    word = sentence.words[index]
    before = sentence.at(index - 1)
    after = sentence.at(index + 1)
    if word.kind or not word.text.islower() or "-" not in word.text or word.text.endswith("ing"):
        return False
    is_object = before in _BEFORE_A_NAME or (before == "on" and sentence.at(index - 2) in _BEFORE_ON)
    # With a noun after it, it only describes that noun.
    stands_alone = not after[:1].isalnum() or after in NEVER_NAMES
    return _may_be_name(word.text.split("-")) and (
        (is_object and stands_alone) or (not before and after in _AFTER_A_NAME)
    )


def _may_be_name(parts: list[str]) -> bool:
    if parts[0] in PREFIXES or not all(part.isalnum() and part not in NEVER_NAMES for part in parts):
        return False
    return parts[-1].endswith("eed") or not parts[-1].endswith(("ed", "ly", "like", "specific", "style"))


def _is_component(parts: list[str], is_ordinary: Callable[[str], bool]) -> bool:
    """Tell `billing-api` and `scikit-learn` from "well-known" and "follow-up"."""
    if not _may_be_name(parts):
        return False
    if parts[-1] in COMPONENTS or parts[-1].removesuffix("s") in COMPONENTS or parts[0] in TOOLS:
        return True
    return any(char.isdigit() for char in parts[-1]) or any(len(part) > 3 and not is_ordinary(part) for part in parts)


# Find the names in a sentence.
#
# Spelling proposes and the models advise: runs of capitalised words miss far fewer names than the small
# models do, so those only settle doubtful words and suggest types.


_TYPES = {
    **dict.fromkeys(["PERSON", "PER"], "person"),
    **dict.fromkeys(["GPE", "LOC", "FAC"], "place"),
    "ORG": "organisation",
    "EVENT": "event",
}
_QUOTES = {'"': '"', "“": "”", "„": "“", "«": "»", "»": "«", "*": "*", "‘": "’"}
_VERSION = re.compile(r"v?\d{1,3}(?:\.(?:\d{1,3}|x)){0,3}")
_AFTER_VERSION = word_set("is was has uses runs supports needs requires depends and or und oder ist ein hat für als")
_SURNAMES = word_set("forest park lake castle street bay beach mount")
_NOUNS_OF_KIND = (HEADS["organisation"] | HEADS["place"] | word_set("act award battle war festival league")) - _SURNAMES
_MOST_WORDS = 12


def title_name(title: str | None) -> str:
    """A title without the bracket that tells it from its namesakes."""
    name = " ".join((title or "")[:300].split())
    return name.rpartition(" (")[0] or name if name.endswith(")") else name


def head_type(name: str) -> str:
    """The type that a name's main word shows, as in "Bank of Ghent", or an empty string."""
    head = name.lower().partition(" of ")[0].rpartition(" ")[2]
    return next((kind for kind, heads in HEADS.items() if head in heads), "")


class NameFinder:
    """What the languages share. One instance reads one passage."""

    components: tuple[str, ...]
    """The parts of the model whose advice it needs."""

    def __init__(self, model: Model, sentences: Sequence[Sentence], title: str) -> None:
        self.model = model
        self.title = [word.text for word in tokenise(title)]
        self.midsentence = {
            word.text
            for sentence in sentences
            if any(word.text.islower() and len(word.text) > 3 for word in sentence.words)
            for index, word in enumerate(sentence.words)
            if word.capitalised and not opens(sentence, index)
        }

    def needs_model(self, sentence: Sentence) -> bool:
        """Whether the sentence may hold a name that spelling alone cannot settle."""
        raise NotImplementedError

    def is_ordinary(self, word: str) -> bool:
        """Whether a lower-case word belongs to the language."""
        raise NotImplementedError

    def run_end(self, sentence: Sentence, start: int) -> int:
        """Where the run of name-like words from `start` ends. `start` itself if there is none."""
        raise NotImplementedError

    def trim(self, sentence: Sentence, start: int, end: int) -> Iterator[Mention]:
        """Yield the names in a run."""
        raise NotImplementedError

    def find(self, sentence: Sentence) -> list[Mention]:
        """The sentence's names, in order and not overlapping."""
        found: list[Mention] = []
        index = 0
        while index < len(sentence.words):
            word = sentence.words[index]
            end = self.run_end(sentence, index)
            whole = max(self._title_end(sentence, index), _quoted_end(sentence, index))
            if word.kind in ("code", "link"):
                if name := marked_name(word):
                    found.append(Mention(index, index + 1, name, "tool" if word.kind == "code" else "concept"))
            elif whole > index and whole >= end:
                found.append(self.mention(sentence, index, whole))
                end = found[-1].end
            elif end > index + 1 and (code := self._labelled_code(sentence, index, end)):
                # Read on from the code, as if its label were in lower case.
                end = code
            elif end > index:
                found.extend(self.trim(sentence, index, end))
                end = max(end, found[-1].end) if found else end
            elif is_technical(word, self.is_ordinary):
                found.append(self.mention(sentence, index, index + 1))
                end = found[-1].end
            elif is_used_as_name(sentence, index):
                found.append(Mention(index, index + 1, word.text, "tool"))
            index = max(end, index + 1)
        return [item for item in found if len(item.name) <= LONGEST_NAME and item.end - item.start <= _MOST_WORDS]

    def mention(self, sentence: Sentence, start: int, end: int) -> Mention:
        """Make a typed mention, taking in a version number that follows it."""
        kind = self._type(sentence.words[start:end])
        if kind != "tool" and end - start == 1 and _is_addressed(sentence, start):
            kind = "person"
        if _is_version(sentence, end, kind):
            end += 1
        name = sentence.between(start, end).lstrip("@")
        familiar = kind == "organisation" and (name.isupper() or self.model.has_seen(name))
        return Mention(start, end, name, kind, sure=kind == "tool" or familiar or kind == head_type(name))

    def _type(self, span: Sequence[Word]) -> str:
        lowers = [word.lower for word in span]
        if len(span) == 1 and (lowers[0] in CAPITALISED_TOOLS or is_technical(span[0], self.is_ordinary)):
            return "tool"
        labels = [word.label for word in span if word.label]
        kind = head_type(" ".join(lowers))
        # "Ines Forest" is no forest.
        if kind and not (kind == "place" and labels == ["PERSON", "PERSON"] and lowers[-1] in _SURNAMES):
            return kind
        if lowers[0] in TOOLS or any(word in TOOLS and word not in NAMESAKES for word in lowers):
            return "tool"
        if is_code(span[-1]):
            # No person or place is called "Audi A4".
            return "concept"
        return _TYPES.get(max(labels, key=labels.count), "concept") if labels else "concept"

    def _labelled_code(self, sentence: Sentence, start: int, end: int) -> int | None:
        """Where the code is in a run such as "Error QX310" or "Disk Error QX310"."""
        for index in range(start + 1, end):
            before = sentence.at(index - 1)
            if before in LABELS and is_code(sentence.words[index]):
                return index
            if before not in LABELS and not self.is_ordinary(before):
                break
        return None

    def _title_end(self, sentence: Sentence, start: int) -> int:
        end = start + len(self.title)
        if not self.title or sentence.words[start].text != self.title[0]:
            return start
        span = sentence.words[start:end]
        if [word.lower for word in span] != [text.lower() for text in self.title] or any(w.kind for w in span):
            return start
        if len(span) == 1:
            return end if span[0].capitalised and not is_nameless(span) else start
        return end if any(word.capitalised for word in span[1:]) else start


def opens(sentence: Sentence, index: int) -> bool:
    """Whether the word would be capitalised even if it were no name."""
    before = sentence.at(index - 1)
    if before in ("*", "(", "["):
        return index < 2 or not sentence.at(index - 2)[0].isalnum()
    return not before or not (before[-1].isalnum() or before[-1] in ",&`]'" or len(before) > 1)


def is_nameless(span: Sequence[Word]) -> bool:
    """Whether capitalised words are only a date, a nationality, an office or the like."""
    lowers = [word.lower for word in span]
    if all(
        word in TIMES or word.removesuffix("s") in GENERIC or word in GENERIC or word in NEVER_NAMES or len(word) < 2
        for word in lowers
    ):
        return not (len(span) == 1 and span[0].text in ("US", "WHO"))
    if lowers[-1] in OFFICES and all(w in OFFICES or w in OFFICE_MODIFIERS or w in PEOPLES for w in lowers):
        return True
    if len(span) == 1 and lowers[0] in _NOUNS_OF_KIND:
        return True
    parts = [part for word in lowers for part in word.split("-") if part not in COMPASS]
    if all(part in PEOPLES or part.removesuffix("s") in PEOPLES for part in parts):
        return span[0].label != "PERSON" and lowers != ["philippines"]
    adjective = lowers[-1].endswith(("ian", "ians", "can", "ese", "ish", "ic", "ist", "ists"))
    return adjective and len(span) == 1 and span[0].label in ("NORP", "LANGUAGE")


def _is_addressed(sentence: Sentence, index: int) -> bool:
    """Whether a name is greeted, as in "Hey Ana" and "Thanks, Ana!"."""
    before = sentence.at(index - 1 - (sentence.at(index - 1) == ","))
    return before in INTERJECTIONS and sentence.at(index + 1) in (",", "!", ".", "")


def _quoted_end(sentence: Sentence, start: int) -> int:
    """The end of a work's title that is set off by quotes or emphasis."""
    closer = _QUOTES.get(sentence.at(start - 1))
    if not closer or not sentence.words[start].capitalised:
        return start
    for end in range(start + 1, min(start + _MOST_WORDS, len(sentence.words))):
        word = sentence.words[end]
        if word.text == closer:
            end -= sentence.at(end - 1) in (",", ".", ":", "!")
            return end if end - start > 1 and sentence.words[end - 1].capitalised else start
        if not (word.capitalised or word.lower in TITLE_LINKS or word.text.isdigit() or word.text == "."):
            break
    return start


def _is_version(sentence: Sentence, index: int, kind: str) -> bool:
    """Tell "Postgres 16" from "gave Oren 16 books"."""
    number = sentence.at(index)
    after = sentence.at(index + 1)
    if not _VERSION.fullmatch(number) or after in MONTHS or after in TIMES or after in ("%", ":", "-", "–"):
        return False
    if "." in number or not after[:1].isalpha() or after in _AFTER_VERSION or after in NEVER_NAMES:
        return True
    return kind == "tool" and not after.endswith("s")


# Follow what a passage is about, so that a pronoun is resolved only where it has one likely meaning.


_GENDERS = {"he": "m", "his": "m", "er": "m", "she": "f", "her": "f", "sie": "f"}
_THINGS = word_set("it its es sein seine ihr ihre")

_COPULAS = word_set("is was ist war")
_ARTICLES = word_set("a an the ein eine")
_OURS = word_set("our my their unser unsere")
_INTRODUCTIONS = word_set("in on at after before during from since between by later today however currently as")
_RELATIVES = word_set("""
    father mother brother sister son daughter wife husband uncle aunt friend grandfather grandmother boss
    manager colleague partner cousin
""")


def follow(
    sentences: Sequence[Sentence], author: str | None, title: Mention | None
) -> Iterator[Callable[[str], Mention | None]]:
    """Yield, for each sentence, a function that resolves its pronouns and definite nouns."""
    topic = title
    gender = ""
    rivals = False
    kinds: dict[str, Mention] = {}
    for sentence in sentences:
        start = _subject_start(sentence)
        opener = sentence.at(start)
        subject = next((m for m in sentence.mentions if m.start == start + (opener == "the")), None)
        if subject and not _is_subject(sentence, subject):
            subject = None
            opener = ""
        if subject:
            gender = gender if topic and topic.name == subject.name else ""
            topic = subject
            rivals = False
            # "Oren is Ana's brother" brings in another person, so only a thing is described by whose it is.
            if phrase := kind_phrase(sentence, subject, owned=subject.type == "tool"):
                kinds[phrase[-1].lower()] = subject
        elif opener in ("the", "this") and sentence.at(start + 1) in kinds:
            topic = kinds[sentence.at(start + 1)]
            rivals = False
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


# Tell from the words around a name that it is software.
#
# The models learnt from news, so they take a service's name for a person, a place or a firm.


# Nouns that mean software wherever they stand, and those that do so only in a technical sentence or phrase.
_KINDS = word_set("""
    database datastore microservice api sdk cli daemon compiler debugger linter app plugin webserver balancer
    runtime middleware backend frontend datenbank
""")
_LIKELY_KINDS = word_set("""
    service server proxy gateway broker queue cache store library framework tool platform engine system package
    module client cluster scheduler worker pipeline dashboard language application
""")
_TECHNICAL = _KINDS | word_set("""
    software open-source message caching logging monitoring tracing metrics logs queue cache proxy key-value http
    dns ci deployment orchestration programming web billing authentication auth search reverse command-line
""")
_SETTING = _KINDS | word_set("""
    metrics logs cache cached caches queue proxy latency timeout timeouts endpoint config staging backups
    deployment deploys queries dashboards alerts schema pods cluster
""")
# What follows the name of software, as in "the Marlowe pods". "The Porto server" may well stand in Porto.
_PARTS = word_set("pod pods container containers replica replicas config plugin daemon sidecar cli sdk api")
_LIKELY_PARTS = word_set("cluster database instance logs dashboard dashboards queue cache broker service")
_OPERATIONS = word_set("""
    install installed installing uninstall uninstalled reinstall reinstalled restart restarted restarting
    reboot rebooted configure configured configuring redeploy redeployed debug debugged
""")
_LIKELY_OPERATIONS = word_set("deploy deployed deploys upgrade upgraded downgrade downgraded patched query queries")
_KEEPING = word_set("cached indexed persisted queued logged")
_RUNNING = word_set("run runs ran running hosted deployed")
_NEEDING = word_set("depends relies uses requires calls queries nutzt verwendet benötigt")
_FAULTS = ("timed out", "times out", "listens on", "returns 5", "returned 5", "ran out of memory", "restarted")
_VENDORS = word_set("apache aws azure hashicorp")
_LICENCES = word_set("apache gpl lgpl agpl mpl epl cc")
_SPELLING = re.compile(r"\w*[a-z](?:DB|SQL|MQ|CI|CD|JS|OS|FS|QL)|\S+ v?\d+\.[\dx.]+")


def mark_software(sentences: Sequence[Sentence], has_seen: Callable[[str], bool]) -> None:
    """Give the type `tool` to each name that is used as software. `has_seen` tells the model's own words."""
    for sentence in sentences:
        for mention in sentence.mentions:
            if _is_open(mention) and _has_cue(sentence, mention, has_seen(mention.name)):
                mention.type = "tool"
                mention.sure = True
    tools = {mention.name for sentence in sentences for mention in sentence.mentions if mention.type == "tool"}
    for sentence in sentences:
        for mention in sentence.mentions:
            if mention.name in tools:
                mention.type = "tool"
                mention.sure = True
        for mention in filter(_is_open, sentence.mentions):
            if not mention.sure and _goes_with_tools(sentence, mention, has_seen(mention.name)):
                mention.type = "tool"
            elif _is_blind_guess(mention, has_seen) and _is_technical(sentence):
                mention.type = "concept"


def _is_open(mention: Mention) -> bool:
    return mention.type != "tool" and not head_type(mention.name)


def _is_blind_guess(mention: Mention, has_seen: Callable[[str], bool]) -> bool:
    """In technical text, a word that the model never saw is seldom the place or firm that it guesses."""
    unseen = " " not in mention.name and not mention.sure and not has_seen(mention.name)
    return unseen and mention.type in ("place", "organisation")


def _is_technical(sentence: Sentence) -> bool:
    return any(word.lower in _SETTING for word in sentence.words) or any(m.type == "tool" for m in sentence.mentions)


def _has_cue(sentence: Sentence, mention: Mention, familiar: bool) -> bool:
    """A weaker cue counts only for a name that the model does not know as a place or firm."""
    first, _, rest = mention.name.lower().partition(" ")
    if first in _LICENCES and not rest[:1].isalpha():
        return False
    if _SPELLING.fullmatch(mention.name) or (first in _VENDORS and rest) or is_defined(sentence, mention):
        return True
    before = sentence.at(mention.start - 1)
    after = sentence.at(mention.end)
    if before in _OPERATIONS and after != "'s":
        return True
    if mention.sure or (familiar and mention.type == "place") or after == "'s":
        return False
    if before in ("the", "our", "a", "an", "each") and after in _PARTS | _LIKELY_PARTS:
        return after != "service" or _is_technical(sentence)
    ahead = " ".join(sentence.at(mention.end + step) for step in range(4))
    return (
        (before in _LIKELY_OPERATIONS and _is_technical(sentence))
        or (before in ("in", "to") and sentence.at(mention.start - 2) in _KEEPING)
        or (before == "on" and sentence.at(mention.start - 2) in _RUNNING and _is_about_software(sentence, mention))
        or (ahead.startswith(_FAULTS) and (after != "restarted" or ahead.split()[1:2] in ([], ["."])))
    )


def is_defined(sentence: Sentence, mention: Mention) -> bool:
    """Whether the sentence says what it is, as "Tamsin is a message broker" does."""
    if sentence.at(mention.end) not in ("is", "was", "ist", "war") or mention.start > 1:
        return False
    phrase = [word.lower() for word in kind_phrase(sentence, mention, owned=True)]
    if not phrase or phrase[-1] not in _KINDS | _LIKELY_KINDS:
        return False
    return (
        phrase[-1] in _KINDS
        or any(word in _TECHNICAL or word in CAPITALISED_TOOLS for word in phrase[:-1])
        or (not mention.sure and _is_technical(sentence))
    )


def _is_about_software(sentence: Sentence, mention: Mention) -> bool:
    return _is_technical(sentence) or any(word.lower in _LIKELY_KINDS for word in sentence.words[: mention.start])


def _goes_with_tools(sentence: Sentence, mention: Mention, familiar: bool) -> bool:
    """Whether software needs it, or it is listed with software, as in "uses Redis and Marlowe"."""
    after = sentence.at(mention.end)
    if " " in mention.name or (familiar and mention.type == "place"):
        return False
    if after == "'s" or (after.isalpha() and after not in NEVER_NAMES | {"und"}):
        return False
    earlier = [other for other in sentence.mentions if other.end <= mention.start]
    if not earlier or earlier[-1].type != "tool":
        return False
    gap = [word.lower for word in sentence.words[earlier[-1].end : mention.start]]
    if gap in (["and"], ["und"], [",", "and"]):
        return not after.isalpha() or after in ("for", "in", "on", "as", "für")
    if gap == [","]:
        return after in (",", "and", "und")
    verb = [word for word in gap if word not in ("on", "also", "and")]
    return len(verb) == 1 and verb[0] in _NEEDING


# Names in English, where a capital letter inside a sentence nearly always marks one.


_AFTER_SUBJECT = word_set("is was has had does did will 's ( also now still currently")
_ORDERS = word_set("use run start stop restart install configure upgrade check open deploy")
_SURE_LABELS = ("PERSON", "GPE", "LOC")
_WHOLE_LABELS = ("WORK_OF_ART", "EVENT", "LAW")
_INNER_WORDS = word_set("of the a an and in on at to for from with 's")
_ALL_TOOLS = TOOLS | CAPITALISED_TOOLS
_ALL_HEADS = frozenset().union(*HEADS.values())
_REALMS = word_set("king queen emperor prince princess duke duchess count countess earl lord lady bishop archbishop")
_MODERN = word_set("""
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
            office = sentence.at(index - 1)
            word = sentence.words[index]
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


# Names in German, where every noun is capitalised and the tagger has to tell them apart.


_SKIPPED = FUNCTION_WORDS["de"] | INTERJECTIONS | TIMES | OFFICES | (frozenset(ROLES["de"]) - {"mann"})
_DETERMINERS = ("ART", "APPRART", "ADJA", "PPOSAT", "PIAT", "PDAT", "CARD", "PWAT")
_NOUN_ENDINGS = ("ung", "ungen", "heit", "keit", "schaft", "ismus", "tät", "tion", "tionen", "isch", "ische")
# The model takes any bare noun after "in" for a place.
_NO_PLACES = word_set("""
    frieden armut ruhe hause angst sicherheit zukunft gefahr betrieb teilzeit vollzeit rente urlaub bezug höhe
    form kraft frage wahrheit sachen folge kürze eile angaben ansicht absprache bedarf feierabend plan saus
    luxus
""")
_LINKS = (PARTICLES - {"der", "den", "des", "zu", "bin", "da", "du"}) | word_set("of the")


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
            word = sentence.words[end]
            last = sentence.words[end - 1]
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
                mention.name = mention.name[:-1]
                mention.genitive = True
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
