"""Tell from the words around a name that it is software.

The models learnt from news, so they take a service's name for a person, a place or a firm.
"""

import re
from collections.abc import Callable, Sequence

from everwas_pipelines.extraction.names import head_type
from everwas_pipelines.extraction.sentences import Mention, Sentence
from everwas_pipelines.extraction.topics import kind_phrase
from everwas_pipelines.extraction.words import CAPITALISED_TOOLS, NEVER_NAMES, words

# Nouns that mean software wherever they stand, and those that do so only in a technical sentence or phrase.
_KINDS = words("""
    database datastore microservice api sdk cli daemon compiler debugger linter app plugin webserver balancer
    runtime middleware backend frontend datenbank
""")
_LIKELY_KINDS = words("""
    service server proxy gateway broker queue cache store library framework tool platform engine system package
    module client cluster scheduler worker pipeline dashboard language application
""")
_TECHNICAL = _KINDS | words("""
    software open-source message caching logging monitoring tracing metrics logs queue cache proxy key-value http
    dns ci deployment orchestration programming web billing authentication auth search reverse command-line
""")
_SETTING = _KINDS | words("""
    metrics logs cache cached caches queue proxy latency timeout timeouts endpoint config staging backups
    deployment deploys queries dashboards alerts schema pods cluster
""")
# What follows the name of software, as in "the Marlowe pods". "The Porto server" may well stand in Porto.
_PARTS = words("pod pods container containers replica replicas config plugin daemon sidecar cli sdk api")
_LIKELY_PARTS = words("cluster database instance logs dashboard dashboards queue cache broker service")
_OPERATIONS = words("""
    install installed installing uninstall uninstalled reinstall reinstalled restart restarted restarting
    reboot rebooted configure configured configuring redeploy redeployed debug debugged
""")
_LIKELY_OPERATIONS = words("deploy deployed deploys upgrade upgraded downgrade downgraded patched query queries")
_KEEPING = words("cached indexed persisted queued logged")
_RUNNING = words("run runs ran running hosted deployed")
_NEEDING = words("depends relies uses requires calls queries nutzt verwendet benötigt")
_FAULTS = ("timed out", "times out", "listens on", "returns 5", "returned 5", "ran out of memory", "restarted")
_VENDORS = words("apache aws azure hashicorp")
_LICENCES = words("apache gpl lgpl agpl mpl epl cc")
_SPELLING = re.compile(r"\w*[a-z](?:DB|SQL|MQ|CI|CD|JS|OS|FS|QL)|\S+ v?\d+\.[\dx.]+")


def mark_software(sentences: Sequence[Sentence], has_seen: Callable[[str], bool]) -> None:
    """Give the type `tool` to each name that is used as software. `has_seen` tells the model's own words."""
    for sentence in sentences:
        for mention in sentence.mentions:
            if _is_open(mention) and _has_cue(sentence, mention, has_seen(mention.name)):
                mention.type, mention.sure = "tool", True
    tools = {mention.name for sentence in sentences for mention in sentence.mentions if mention.type == "tool"}
    for sentence in sentences:
        for mention in sentence.mentions:
            if mention.name in tools:
                mention.type, mention.sure = "tool", True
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
    before, after = sentence.at(mention.start - 1), sentence.at(mention.end)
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
