"""Whether one of two statements denies what the other affirms."""

import re

_NOT = re.compile(
    r"""\b(?: not | no(?!\.\s*\d) | never | none | nobody | nothing | nowhere | neither | cannot | without
      | \w+n['’]t | (?:do|does|did|is|are|was|ca|wo)nt
      | nicht | nichts | nie | niemals | niemand\w* | nirgend\w+ | kein(?:e[mnrs]?|s)? | weder | ohne | nein )\b""",
    re.IGNORECASE | re.VERBOSE,
)
# Words that can stand for a negation: "unpaid" for "no pay".
_NEGATIVE = re.compile(
    r"""\b(?: un(?!der|ter|til|it|ion|iver|ser|s\b|d\b)\w+ | non\w* | dis(?:abl|lik|allow|contin)\w+ | dea[ck]tiv\w+
      | i(?:nactive|naktiv|nvalid|mpossible|llegal) | \w{3,}(?:less|los|frei|verbot) | free | off | false | zero
      | only | avoid\w* | ban(?:ned|s)? | forbid\w* | prohibit\w* | lack\w* | refus\w+ | stop(?:ped|s)? | quit
      | gave\ up | given\ up | optional | closed | hates? | skips? | missing | yet\ to
      | \w*intolerant | exclu\w+ | broken | blocked | fail\w* | out | empty | vacant | max\w* | rather | instead
      | nur | verboten | untersagt | tabu | aufgehört | aufgegeben | (?:ver)?meide\w* | verzicht\w+ | fehl(?:t|en)
      | geschlossen | hass(?:e|t|en) | außer | defekt | kaputt | gratis | leer | höchstens | nicht\w{3,} )\b""",
    re.IGNORECASE | re.VERBOSE,
)


def negation_differs(one: str, other: str) -> bool:
    """Whether one has more negations than the other has negations and negative words."""
    return _exceeds(one, other) or _exceeds(other, one)


def _exceeds(one: str, other: str) -> bool:
    stand_ins = {word.casefold() for word in _NEGATIVE.findall(other)}
    stand_ins -= {word.casefold() for word in _NEGATIVE.findall(one)}
    return len(_NOT.findall(one)) > len(_NOT.findall(other)) + len(stand_ins)
