"""Recognise names that their spelling gives away: identifiers, paths, product codes and inline code."""

import re
from collections.abc import Callable

from everwas_pipelines.extraction.sentences import Sentence, Word
from everwas_pipelines.extraction.words import COMPONENTS, FOLDERS, GENERIC, NEVER_NAMES, PREFIXES, TIMES, TOOLS, words

LONGEST_NAME = 100
_IDENTIFIER = re.compile(r"[@./~]{0,2}_{0,2}[^\W\d_][\w./:@+#-]*(?: [\w.-]+)?")
_CAMEL = re.compile(r"[a-z]+[A-Z]\w+")
_CODE = re.compile(r"[A-Za-z]+-?\d[\w.-]*")
_NUMBERING = re.compile(r"(?:v|x|top-?|mid-|pre-|post-|under-|early-|late-)\d[\w.-]*|[0-9a-f]{7,}|[0-9a-f-]{36}")
_DOTTED = re.compile(r"[\w-]{2,}(?:\.[a-z_]\w+)+")
_LITERALS = frozenset(["true", "false", "none", "null", "nil", "self", "str", "int", "bool", "float"])
_BEFORE_A_NAME = words("uses calls owns maintains deploy deployed deploys restart restarted restarts nutzt")
_BEFORE_ON = words("depends depend relies runs")
_AFTER_A_NAME = words("depends relies runs uses calls listens reads writes crashed nutzt läuft")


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
    text, lower = word.text, word.lower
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
    word, before, after = sentence.words[index], sentence.at(index - 1), sentence.at(index + 1)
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
