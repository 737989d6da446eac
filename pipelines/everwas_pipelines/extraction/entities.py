"""Turn a passage's mentions into entities: one name and one type for each, and its safe aliases."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from everwas_pipelines.extraction.names import head_type
from everwas_pipelines.extraction.sentences import Mention, Sentence
from everwas_pipelines.extraction.words import HEADS, NAMESAKES, PARTICLES, TITLE_LINKS, TOOLS, words

_ALSO_KNOWN = (
    *(
        "aka",
        "a.k.a.",
        "a.k.a",
        "alias",
        "also known as",
        "better known as",
        "also called",
        "commonly known as",
    ),
    *("known professionally as", "professionally known as", "auch bekannt als", "auch genannt"),
)
_FILLERS = words(', ( ; " “ ” „ * the is was')
_PLACE_MARKERS = words("in near nach aus")
_BIRTH_MARKERS = words("( , was is war ist")
_SUFFIXES = words("jr. sr. jr sr ii iii iv")


def resolve(sentences: Sequence[Sentence], title: str, is_ordinary: Callable[[str], bool]) -> dict[str, list[str]]:
    """Rename each mention to its entity's name, and return the aliases by that name."""
    aliases: dict[str, list[str]] = defaultdict(list)
    renamed: dict[str, str] = {}
    for name, alias in _alias_pairs(sentences, title):
        if alias != name and alias not in renamed and alias not in aliases and name not in renamed:
            renamed[alias] = name
            # A lone "Bob" may be anyone elsewhere in the scope.
            if " " in alias or not alias.istitle() or not _is_person(sentences, name, alias):
                aliases[name].append(alias)
    mentions = [mention for sentence in sentences for mention in sentence.mentions]
    for mention in mentions:
        mention.name = renamed.get(mention.name, mention.name)
    _expand_short_names(sentences, title, is_ordinary)
    return dict(aliases)


def settle_types(mentions: Sequence[Mention]) -> dict[str, str]:
    """Give all the mentions of a name one type, and return the types by name."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for mention in mentions:
        votes[mention.name][mention.type] += 0 if mention.type == "concept" else mention.end - mention.start
    tools = {mention.name for mention in mentions if mention.type == "tool"}
    for mention in mentions:
        mention.type = "tool" if mention.name in tools else votes[mention.name].most_common(1)[0][0]
    return {mention.name: mention.type for mention in mentions}


def title_entity(title: str, mentions: Sequence[Mention], is_ordinary: Callable[[str], bool]) -> Mention | None:
    """What an opening pronoun may mean: the title, if it is a name rather than, say, "Meeting Notes"."""
    if named := next((mention for mention in mentions if mention.name == title), None):
        return named
    parts = title.split()
    if not parts or not all(part[0].isupper() or part in PARTICLES or not part.isalpha() for part in parts):
        return None
    if kind := head_type(title):
        return Mention(0, 0, title, kind)
    if parts[-1][0].isdigit() or is_ordinary(parts[-1].lower()):
        return None
    if title.lower() in TOOLS:
        return Mention(0, 0, title, "tool")
    if len(parts) > 1 and any(part.lower() in TOOLS - NAMESAKES for part in parts):
        return None
    return Mention(0, 0, title, "person" if _may_be_person(title) else "concept")


def _is_person(sentences: Sequence[Sentence], *names: str) -> bool:
    return any(m.type == "person" and m.name in names for sentence in sentences for m in sentence.mentions)


def _alias_pairs(sentences: Sequence[Sentence], title: str) -> Iterator[tuple[str, str]]:
    if sentences and (long_name := _birth_name(sentences[0], title)):
        yield title, long_name
    for sentence in sentences:
        for before, first, second in zip(
            [None, *sentence.mentions], sentence.mentions, sentence.mentions[1:], strict=False
        ):
            gap = [word.lower for word in sentence.words[first.end : second.start]]
            if gap == ["("] and sentence.at(second.end) in (")", ",", ";"):
                if _abbreviates(second.name, first.name):
                    yield (second.name, first.name) if second.name == title else (first.name, second.name)
                elif _abbreviates(first.name, second.name):
                    yield (first.name, second.name) if first.name == title else (second.name, first.name)
            elif " ".join(word for word in gap if word not in _FILLERS) in _ALSO_KNOWN:
                # In "the capital of X, also known as Y", Y may be either.
                owned = sentence.at(first.start - 1) in ("of", "von", "by", "in", ",") and (before or first.start > 2)
                if not owned and sentence.at(second.end) != "'s":
                    yield (second.name, first.name) if second.name == title else (first.name, second.name)


def _birth_name(sentence: Sentence, title: str) -> str | None:
    """The long form of the title that opens an article about a person."""
    if not sentence.mentions or " " not in title:
        return None
    first = sentence.mentions[0]
    short, long = title.split(), first.name.split()
    if first.start > 1 or sentence.at(first.end) not in _BIRTH_MARKERS or len(long) <= len(short):
        return None
    if any(char.isdigit() for char in first.name) or (first.type != "person" and sentence.at(first.end) != "("):
        return None
    rest = iter(long)
    within = all(word in rest for word in short)
    dated = sentence.at(first.end) == "(" and any(
        word.text.isdigit() for word in sentence.words[first.end : first.end + 12]
    )
    if (within and (dated or long[-1] == short[-1])) or (dated and long[-1] == short[-1] and long[0][0] == title[0]):
        first.type = "person" if first.type == "concept" or dated else first.type
        return first.name
    return None


def _abbreviates(short: str, long: str) -> bool:
    letters = short.replace(".", "")
    parts = long.replace("-", " ").split()
    if not letters.isupper() or len(letters) < 2 or len(parts) < 2:
        return False
    initials = ("".join(part[0] for part in parts if part not in skip).upper() for skip in (TITLE_LINKS, ()))
    return letters in initials


def _expand_short_names(sentences: Sequence[Sentence], title: str, is_ordinary: Callable[[str], bool]) -> None:
    """Give a bare first name or surname the one full name in the passage that has it."""
    mentions = [mention for sentence in sentences for mention in sentence.mentions]
    people = {mention.name for mention in mentions if mention.type == "person"}
    tools = {mention.name for mention in mentions if mention.type == "tool"}
    # "Kafka Runbook" is nobody's name, unlike "Franz Kafka".
    first, *rest = title.split() or [""]
    about_tool = (first in tools and first.lower() in TOOLS) or (
        bool(tools.intersection(rest)) and is_ordinary(first.lower())
    )
    named_otherwise = any(m.name == title and m.type in ("place", "tool") for m in mentions)
    if _may_be_person(title) and not about_tool and not named_otherwise:
        people.add(title)
    owners: dict[str, set[str]] = defaultdict(set)
    for name in people:
        parts = [part for part in name.split() if part.lower() not in _SUFFIXES]
        if len(parts) > 1 and not any(char.isdigit() for char in name):
            for part in (parts[0], *([] if "of" in parts else parts[-1:])):
                owners[part].add(name)
    for sentence in sentences:
        for mention in sentence.mentions:
            found = owners.get(mention.name, set())
            if title in found and mention.start == 0:
                found = {title}
            if len(found) == 1 and mention.name != title and not _is_place(sentence, mention):
                (mention.name,) = found
                mention.type = "person" if mention.type == "person" else "concept"


def _may_be_person(title: str) -> bool:
    parts = title.split()
    return (
        1 < len(parts) < 5
        and all((part[0].isupper() and part.lower() not in TITLE_LINKS) or part in PARTICLES for part in parts)
        and not any(part.lower() in heads for heads in HEADS.values() for part in parts)
    )


def _is_place(sentence: Sentence, mention: Mention) -> bool:
    before = sentence.at(mention.start - 1)
    if sentence.at(mention.end) == "'s":
        return False
    return (
        before in _PLACE_MARKERS or before == "the" or (mention.type == "place" and before in ("to", "from", ",", "of"))
    )
