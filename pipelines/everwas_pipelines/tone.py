"""What the wording of a turn, or of a query, says about its part in a chat. English and German."""

import re
from functools import partial
from typing import NamedTuple

from everwas.text import whole_words

_READ = 2000


_words = partial(whole_words, flags=re.IGNORECASE)

_SELF = _words("i|my|me|we|our|ich|mein\\w{0,2}|mir|mich|wir|unser\\w{0,2}")
_OTHER = _words("you|your|du|dein\\w{0,2}|dir|dich")
_TIME = _words(
    r"tomorrow|tonight|ago|recently|just|since|\w+day|(?:19|20)\d\d"
    r"|(?:last|next|this) (?:morning|night|week|weekend|month|year|spring|summer|autumn|fall|winter)"
    r"|gestern|heute|morgen|neulich|kürzlich|seit|\w+tag|mittwoch|(?:letzte|nächste|diese)\w? (?:woche|monat|jahr)\w*"
)
_NUMBER = _words(r"\d\w*|two|three|four|five|six|seven|ten|few|twice|zwei|drei|vier|fünf|sechs|sieben|zehn")
_NAME = re.compile(r'(?<=[a-z] )[A-Z][a-z]|["“]\w')

_WHEN = re.compile(r"when|wann|seit wann|how long|wie lange|(?:\w+ )?(?:what|which) (?:year|month|date|day)", re.I)
_AMOUNT = re.compile(r"how (?:many|much|long|often|old)|wie (?:viel|oft|lang|alt)", re.IGNORECASE)
_WHICH = re.compile(r"which|who|where|welch|wer\b|wo\b", re.IGNORECASE)
_SEVERAL = re.compile(r"\b(?:has|have)\b|^(?:what|which) \w+s\b|^welche\b|^how many|^wie viele", re.IGNORECASE)
# "We" takes in the assistant, and "how do I" asks for what it may have explained.
_OWN = _words(r"(?<!how do )(?<!how can )(?<!how should )i|my|(?:about|for) me|mein\w{0,2}|(?<!wie kann )ich|über mich")
_ADVICE = _words(r"you (?:\w+ )?(?:recommend|suggest)|empfiehlst|empfehlen")
_EARLIER = _words(
    r"assistant|assistent|you (?:\w+ )?(?:\w+ed|said|told|gave|wrote|made|sent)|did you|remind me"
    r"|(?:previous|earlier|last) (?:chat|conversation|answer|reply)|du (?:\w+ ){0,4}(?:ge\w+|empfohlen)"
)


class Tone(NamedTuple):
    """Counts in a turn's text."""

    questions: int
    first_person: int
    second_person: int
    times: int
    numbers: int
    names: int


class QueryIntent(NamedTuple):
    """What a query is after."""

    time: bool
    amount: bool
    name: bool
    several: bool
    own_life: bool
    """It is about the asker, and so about what users said, not what an assistant did."""
    reply: bool
    """It is about what an assistant said."""


def tone_of(text: str) -> Tone:
    start = text[:_READ]
    return Tone(start.count("?"), *(len(each.findall(start)) for each in (_SELF, _OTHER, _TIME, _NUMBER, _NAME)))


def detect_intent(query: str) -> QueryIntent:
    start = query[:_READ].strip()
    reply = bool(_EARLIER.search(start))
    return QueryIntent(
        time=bool(_WHEN.match(start)),
        amount=bool(_AMOUNT.match(start)),
        name=bool(_WHICH.match(start)),
        several=bool(_SEVERAL.search(start)),
        own_life=not reply and bool(_OWN.search(start) or _ADVICE.search(start)),
        reply=reply,
    )
