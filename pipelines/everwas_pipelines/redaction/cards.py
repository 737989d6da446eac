"""Payment cards' numbers and security codes, and PINs."""

import re
from collections.abc import Iterator

from everwas_pipelines.redaction.values import Secret

_GAP = "[ \u00a0\u202f.–-]"
_NUMBER = re.compile(
    rf"[2-6](?<![\w.+-].)(?<!\w\w\d\d{_GAP}.)\d{{3}}"
    rf"(?:\d{{9,15}}|(?P<gap>{_GAP} ?)(?:(?:\d{{4}}(?P=gap)){{2}}\d{{4}}|\d{{6}}(?P=gap)\d{{4,5}}))"
    rf"(?!\w|[.-]\w|(?(gap)(?P=gap)\d{{4}}\b|(?!)))",
    re.ASCII,
)
_THREE_MORE = re.compile(rf"{_GAP}\d{{3}}(?![\w/]|[.,]\d)")
# Visa, Mastercard and Mir, American Express, Diners, JCB, then Discover, UnionPay and the like.
_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}|(?:5\d|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}(?:\d\d)?|35\d{14}|6\d{15,18}"
)
_CARD = re.compile(
    r"(?i)card|karte|carte|tarjeta|cartão|карт|卡|カード|카드|visa|amex|discover|diners|jcb|credit|debit"
    r"|(?<![a-z])(?:cc|pan|cv[vc]|exp|expir\w*|charge\w*|pa(?:y|id)\w*)(?![a-z])"
)
_OTHER_NUMBER = re.compile(
    r"(?:Id|(?i:(?<![a-z])(?:[gu]?ids?|order|invoice|tracking|parcel|ref(?:erence)?|serial|ticket|imei|seed|ports?)))"
    r"(?i:[ _]?(?:number|no|nr|code))?(?: is)?\W{0,4}$"
)
_CODE = re.compile(
    r"(?i)(?<![a-z])(?:(?P<card>cv[vc]2?|security code)|pin(?:[ _]?(?:code|number))?(?: (?:for|of|to)(?: \w+){1,3}?)?)"
    r"(?:\W{0,2}(?P<sign>[:=])\W{0,3}| (?:is|was|ist|lautet)(?: now)? |(?(card) |(?!)))"
    r"(?P<value>(?(card)\d{3,4}|(?(sign)\d{4,5}|\d{4,8})))(?![\w-]|[.,]\d)"
)


def card_secrets(text: str, lower: str) -> Iterator[Secret]:
    """Each card number, security code and PIN in the text."""
    for match in _NUMBER.finditer(text):
        # Three more digits may be the end of a long number, or its security code.
        longer = match["gap"] and _THREE_MORE.match(text, match.end())
        for end in (longer.end(), match.end()) if longer else (match.end(),):
            digits = re.sub(r"\D", "", text[match.start() : end])
            if _ISSUED.fullmatch(digits) and _passes_luhn(digits) and _stands_as_card(match):
                yield Secret(match.start(), longer.end() if longer else end, "card")
    for word in re.finditer("pin|cv[vc]|security code", lower):
        if code := _CODE.match(text, word.start()):
            yield Secret(*code.span("value"), "card" if code["card"] else "password")


def _passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + n % 2), 10)) for n, digit in enumerate(reversed(digits))) % 10 == 0


def _stands_as_card(match: re.Match[str]) -> bool:
    """One number in ten passes the check by chance, so its grouping or the words around it must agree."""
    before = match.string[max(0, match.start() - 60) : match.start()]
    after = match.string[match.end() : match.end() + 30]
    if _OTHER_NUMBER.search(before):
        return bool(match["gap"] and re.search("(?i)card", before))
    in_a_sentence = len(match[0]) in (15, 16) and re.search(r"(?:^|[^\W\d] )$", before)
    return bool(match["gap"] or in_a_sentence or _CARD.search(f"{before} {after}"))
