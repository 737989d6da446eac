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
      | ir(?:re|ra)\w+ | illeg\w+ | im(?:poss|mut|pat|prop)\w+
      | in(?:a[ck]|valid|sens|suff|comp|corr|cons|elig|vis|dep|form(?:al|ell))\w* | offline | mandatory | compulsory
      | \w{3,}(?:less|los|frei|verbot) | free | off | false | zero
      | only | avoid\w* | ban(?:ned|s)? | forbid\w* | prohibit\w* | lack\w* | refus\w+ | stop(?:ped|s)? | quit
      | gave\ up | given\ up | optional | closed | hates? | skips? | missing | yet\ to
      | \w*intolerant | exclu\w+ | broken | blocked | fail\w* | out | empty | vacant | max\w* | rather | instead
      | nur | verboten | untersagt | tabu | aufgehört | aufgegeben | (?:ver)?meide\w* | verzicht\w+ | fehl(?:t|en)
      | geschlossen | hass(?:e|t|en) | außer | defekt | kaputt | gratis | leer | höchstens | nicht\w{3,} )\b""",
    re.IGNORECASE | re.VERBOSE,
)

# "Not without a pass" says that a pass is needed.
_WITHOUT = re.compile(r"\b(?:without|ohne)\b", re.IGNORECASE)
_NEEDS = re.compile(
    r"\b(?:requir|need|must|always|brauch|benötig|erforder|nötig|muss|müssen|immer|voraus)", re.IGNORECASE
)


def negation_differs(one: str, other: str) -> bool:
    """Whether one has more negations than the other has negations and negative words."""
    return _exceeds(one, other) or _exceeds(other, one)


def _exceeds(one: str, other: str) -> bool:
    stand_ins = {word.casefold() for word in _NEGATIVE.findall(other)}
    stand_ins -= {word.casefold() for word in _NEGATIVE.findall(one)}
    negations = len(_NOT.findall(one))
    if negations == 2 and len(_WITHOUT.findall(one)) == 1 and _NEEDS.search(other):
        negations = 0
    return negations > len(_NOT.findall(other)) + len(stand_ins)
