"""Whether two statements name the same people and things, going by capital letters and the shape of words."""

import re

_WORD = re.compile(r"[^\W_]+(?:\+\+|#)?|[:.!?=\"“„]")
_CODE = re.compile(r"[^\W_]+(?:[_/@.-]+[^\W_]+)*")
_GERMAN = re.compile(
    r"""[äöüß] | \b(?: der | die | das | den | dem | des | ein\w{0,2} | ist | sind | hat | haben | wird | und | nicht
      | kein\w{0,2} | ich | wir | mein\w{0,2} | unser\w{0,2} | mit | bei | von | vom | zu[mr]? | im | auf | aus | um
      | nach | seit | als | uhr | jede\w? | bitte | \w{3,}(?:ung|keit|heit) )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_ARTICLE = re.compile(r"d(?:e[rmns]|ie|as)|(?:[kms]?ein|unser|ihr|jede)\w{0,2}|[aiv]o?m|zu[mr]|\d+")
_COMMON = re.compile(
    r"i|we|it|there|this|all|every|each|my|our|the|an?|users?|mrs?|ms|dr|[ap]m|mom|mum|dad|"
    r"ich|wir|es|alle|frau|herrn?|nutzer(?:in)?|" + _ARTICLE.pattern
)
_CALENDAR = re.compile(
    r"""(jan)(?:uary?)? | (feb)(?:ruary?)? | (mar)(?:ch)? | (apr)(?:il)? | (jun)[ei]? | (jul)[yi]? | (aug)(?:ust)?
      | (sep)(?:t|tember)? | (oct)(?:ober)? | (nov)(?:ember)? | (dec)(?:ember)? | (mon|fri|sun)(?:days?)?
      | (tue)(?:s|sdays?)? | (wed)(?:nesdays?)? | (thu)(?:rs?|rsdays?)? | (sat)(?:urdays?)?""",
    re.VERBOSE,
)


def names_differ(one: str, other: str) -> bool:
    """Whether either has a name that the other lacks.

    A capital proves little at the start of a sentence, in an abbreviation or in German. Such a word counts only
    if the other statement has one of its own in the same place.
    """
    (sure, places), (other_sure, other_places) = _unmatched(one, other), _unmatched(other, one)
    return sure or other_sure or not places.isdisjoint(other_places) or bool(_codes(one, other) and _codes(other, one))


def _unmatched(text: str, other: str) -> tuple[bool, set[tuple[str, str]]]:
    """Whether a sure name is missing from the other text, and the neighbours of each doubtful one that is."""
    known = {_key(word) for word in _WORD.findall(other)}
    german = _GERMAN.search(text) is not None
    words = [".", *_WORD.findall(text.rstrip(".!? ")), "."]
    sure, places = False, set()
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        if word == word.lower() or _key(word) in known or _COMMON.fullmatch(word.casefold()):
            continue
        if not german and before[0].isalnum() and not word.isupper():
            sure = True
        elif not (german and _ARTICLE.fullmatch(before.casefold())):
            places.add((before.casefold(), after.casefold()))
    return sure, places


def _codes(text: str, other: str) -> set[str]:
    """Identifiers such as `eu-west-1a` or `user_id` that the other text lacks."""
    known = re.sub(r"[\W_]", "", other.casefold())
    codes = (word for word in _CODE.findall(text.casefold()) if re.search(r"[_/@]|[a-z]\.[a-z]{2}|[a-z]-?\d", word))
    return {code for code in codes if re.sub(r"[\W_]", "", code) not in known}


def _key(word: str) -> str:
    word = word.casefold()
    if date := _CALENDAR.fullmatch(word):
        return next(filter(None, date.groups()))
    return word.removesuffix("s") or word
