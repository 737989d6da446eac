"""Split text into sentences, with offsets.

The rules take no language, as a short text seldom tells its own and many mix two. They know the abbreviations of
English, German, Spanish, French and Portuguese, and the stops of Chinese, Japanese, Hindi and Arabic. A sentence may
begin in lower case, as those of chats do. Each decision looks only at the words next to it, so the cost is linear
and an edit moves no boundary on another line.

pysbd and yasbd must be told the language, and sentencex takes quadratic time on runs of quotes or backticks.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from everwas.text import FUNCTION_WORDS, word_set

Span = tuple[int, int]
"""The offsets of `text[start:end]`."""

_SPACED_STOPS = ".!?…؟"
_UNSPACED_STOPS = "。！？।"
_CLOSERS = "\"'”’“»«)]*_」』）》"
_OPENERS = "\"'“„‘«»([*_¿¡"
_LIST_MARKER = r"(?: [-*+•] | \d{1,3}[.)] | \#{1,6} )"

# The look-ahead lets `re` skip to the next character that matters.
_CANDIDATE = re.compile(
    rf"""(?= [`\r\n{_SPACED_STOPS}{_UNSPACED_STOPS}] ) (?:
        (?P<code> ` [^`\r\n]{{1,300}}+ ` )
      | (?P<stop> [{_SPACED_STOPS}]++ )
        (?P<closers> (?: [{re.escape(_CLOSERS)}] | [ \xa0\u202f] » (?!\w) ){{0,3}}+ ) (?P<space> \s*+ )
      | [{_UNSPACED_STOPS}]++ [”’)」』）》]{{0,3}}+ \s*+
      | (?P<newline> [\r\n] \s*+ )
    )""",
    re.VERBOSE,
)
_BLANK_LINE = re.compile(r"\n[^\n]*\n|\r[^\r]*\r")
_LIST_ITEM = re.compile(rf"{_LIST_MARKER} [ \t]", re.VERBOSE)
# At the start of a line, or in a list that runs on within one: "Do this: 1. Build it. 2. Ship it."
_NUMBER_OF_ITEM = re.compile(r"(?:\A|[\r\n]|[^\W\d]{2}[.!?]|:(?= 1\.))[ \t>#*-]*(?:\d{1,3}\.)+\Z")
_FINAL_STOP = re.compile(rf"[{_SPACED_STOPS}{_UNSPACED_STOPS}]\W{{0,8}}\Z")
_LAST_TOKEN = re.compile(r"[\w.+#@/\\'’°$%-]*")
_FIRST_WORD = re.compile(rf"[{re.escape(_OPENERS)}]{{0,3}}(\w{{0,30}})(\.?)")
_LETTERS_WITH_STOPS = re.compile(r"(?:[^\W\d]{1,2}\.-?)+[^\W\d]|[^\W\d]")
_SMALL_NUMBER = re.compile(r"(?:\d\d?\.[-–/]?)*\d\d?")
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]{0,20}m|[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
_CONTEXT = 40
"""How many characters before a full stop are looked at."""

# These lead up to a name or an example, so no sentence ends with them.
_LEADING_ABBREVIATIONS = word_set("""
    mr mrs dr prof vs cf e.g i.e approx incl excl
    nr ca bzw vgl inkl zzgl ggf evtl sog z.b d.h
    sra srta dra dña avda aprox ej mme mlle ste exmo exma profa
""")
# In lower case, these are words or units.
_TITLES = word_set("Ms Gen Col Lt Capt Sgt Rev Hon Sen Gov Ft Hr Fr Sr Av MM")
_ABBREVIATIONS_BEFORE_NUMBERS = word_set("""
    no nos vol fig pp ch sec art tel min max mind est abs abb bd geb gest núm pág págs cap av env
    jan feb mar apr jun jul aug sep sept oct okt nov dec dez janv févr
""")
# These may end a sentence, or stand within one.
_TRAILING_ABBREVIATIONS = word_set("inc ltd co corp bros jr dept ave st mt str chr mio mrd ud uds ee uu ltda cía")
_ENDS_OF_LISTS = word_set("etc usw al min max")
# After an initial or an abbreviation, a capital is more often a name's. These words are no names.
_FIRST_WORDS = word_set("""
    The This That These There He She It Its His Her They Their We Our You I My In If But And However Then When What
    Der Die Das Er Sie Es Ich Wir Im Ein Eine El Los Las En Il Elle Les Nous Je Os As Em Ele Ela Eu
""")

# German writes an ordinal with a full stop: "am 3. Mai".
_BEFORE_ORDINAL = re.compile(
    r"\b(?:(?<!\bi )am|im|vom|zum|zur|beim|ab|bis|seit|d(?:e[mnrs]|ie|as)|jede[mnrs]?"
    r"|(?:[ms]?ein|ihr|unser)e[mnrs]?) \Z",
    re.IGNORECASE,
)
_AFTER_ORDINAL = word_set("""
    Januar Februar März April Mai Juni Juli August September Oktober November Dezember
    Jan Feb Mär Apr Jun Jul Aug Sep Sept Okt Nov Dez
    OG Stock Etage Klasse Quartal Geburtstag Jahrhundert Jahrhunderts Platz
""")


def sentence_starts(text: str, *, lines: bool = False) -> Iterator[int]:
    """Yield the offset at which each sentence but the first begins, after the white space before it.

    A blank line, a list item and a heading begin one. With `lines`, every line does; without, lines may be wrapped.
    """
    for match in _CANDIDATE.finditer(text, len(text) - len(text.lstrip())):
        if match.end() < len(text) and _is_boundary(match, lines):
            yield match.end()


def sentence_spans(text: str, *, lines: bool = False) -> list[Span]:
    """The offsets of each sentence, without the white space around it. Together they hold all the other text."""
    cuts = [len(text) - len(text.lstrip()), *sentence_starts(text, lines=lines), len(text)]
    return [(start, start + len(text[start:end].rstrip())) for start, end in pairwise(cuts) if start < end]


def split_sentences(text: str, *, lines: bool = False) -> list[str]:
    """The sentences, without the white space around them."""
    return [text[start:end] for start, end in sentence_spans(text, lines=lines)]


def partition_sentences(text: str, *, lines: bool = False) -> list[str]:
    """The sentences, each with the white space after it, so that they join up to the text."""
    cuts = [0, *sentence_starts(text, lines=lines), len(text)]
    return [text[start:end] for start, end in pairwise(cuts) if start < end]


def is_question(sentence: str) -> bool:
    """Whether it ends with a question mark, and perhaps Markdown's emphasis."""
    return sentence.rstrip("*_ ").endswith(("?", "？"))


def has_final_stop(text: str) -> bool:
    """Whether the text ends as a sentence does. Closing quotes and brackets may follow the stop."""
    return _FINAL_STOP.search(text[-_CONTEXT:]) is not None


def clip(text: str, length: int) -> str:
    """The text on one line, cut after a word if it is too long."""
    text = text[: 4 * length].replace("**", "")
    text = " ".join((text if text.isprintable() else _UNPRINTABLE.sub("", text)).split())
    if len(text) <= length:
        return text
    space = text.rfind(" ", length // 2, length)
    return text[: space if space > 0 else length - 1] + "…"


def _is_boundary(match: re.Match[str], lines: bool) -> bool:
    if match["code"]:
        return False
    if match["newline"]:
        return lines or _starts_block(match)
    if not match["stop"]:
        return True
    if not match["space"]:
        return False
    if ("\n" in match["space"] or "\r" in match["space"]) and (lines or _starts_block(match)):
        return True
    if match["stop"] == ".":
        return _is_full_stop(match)
    # The sentence goes on after a quoted question or an aside: "Why?" she asked.
    return not (match["closers"] and match.string[match.end()].islower())


def _starts_block(match: re.Match[str]) -> bool:
    """Whether the line break in the match leads to a new paragraph, a list item or a heading."""
    return bool(_BLANK_LINE.search(match[0]) or _LIST_ITEM.match(match.string, match.end()))


def _is_full_stop(match: re.Match[str]) -> bool:
    """Whether a full stop ends a sentence, rather than an abbreviation, an ordinal or the number of a list item."""
    before = match.string[max(0, match.start() - _CONTEXT) : match.start()]
    token = _last_token(before)
    following = _FIRST_WORD.match(match.string, match.end())
    assert following
    word = following[1]
    lower = token.lower()

    if token[-1:].isdigit():
        lead = before.removesuffix(token)
        is_reference = _last_token(lead.removesuffix(". ")).lower() in _ABBREVIATIONS_BEFORE_NUMBERS
        return is_reference or not (_NUMBER_OF_ITEM.search(f"{before}.") or _is_ordinal(lead, token, word))
    if match["closers"] and word[:1].isupper():
        return True
    # In capitals it is more often an acronym: "She lives in CA."
    if token in _TITLES or (lower in _LEADING_ABBREVIATIONS and not token.isupper()):
        return False
    if lower in _ABBREVIATIONS_BEFORE_NUMBERS and word[:1].isdigit():
        return False
    if lower in _ENDS_OF_LISTS:
        return word[:1].isupper()
    if lower in _TRAILING_ABBREVIATIONS or _LETTERS_WITH_STOPS.fullmatch(token):
        return word in _FIRST_WORDS and not following[2]
    return True


def _is_ordinal(before: str, number: str, following: str) -> bool:
    """Whether a number with a full stop is a German ordinal or date, given the text before and the word after."""
    if not _SMALL_NUMBER.fullmatch(number) or following in _FIRST_WORDS:
        return False
    if following in _AFTER_ORDINAL or _BEFORE_ORDINAL.search(before):
        return True
    return following in FUNCTION_WORDS["de"] and following not in FUNCTION_WORDS["en"]


def _last_token(text: str) -> str:
    """The word, number, path or address with which the text ends. It is matched backwards, which needs no search."""
    match = _LAST_TOKEN.match(text[::-1])
    assert match
    return match[0][::-1].lstrip("'’")
