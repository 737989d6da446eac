"""In a statement, "I" and "ich" mean its author."""

import re

_FIRST_PERSON = re.compile(
    r"""(?<![\w./-]) (?! (?-i: (?<=Phase[ ]|Stage[ ]|Level[ ])I | (?<=Part[ ]|Type[ ]|Tier[ ])I | i[ ]in ) \b )
    (?: i ['’] (?:m|ve|ll|d) | i \s+ (?:am|have|do|don['’]t|haven['’]t) | i (?=\s+\w|,|[.!?]?$)
      | my | me | mine | myself | ich \s+ (?:bin|habe?) | ich | mich | mir | mein (?:e[mnrs]?|s)? )
    (?![\w/-]|\.\w)""",
    re.IGNORECASE | re.VERBOSE,
)
_THIRD_PERSON = {
    "i'm": "{} is",
    "i am": "{} is",
    "i've": "{} has",
    "i have": "{} has",
    "i haven't": "{} hasn't",
    "i do": "{} does",
    "i don't": "{} doesn't",
    "i'll": "{} will",
    "i'd": "{} would",
    "my": "{}'s",
    "mine": "{}'s",
    "ich bin": "{} ist",
    "ich hab": "{} hat",
    "ich habe": "{} hat",
}


def first_person(text: str) -> bool:
    return _FIRST_PERSON.search(text) is not None


def spelling_in(text: str, author: str) -> str | None:
    """The author's name, or else its first part, as the text writes it. None if the text does not name them."""
    if not (parts := re.findall(r"[^\W_]+", author)):
        return None
    for name in (r"[\W_]+".join(parts), parts[0] + r"(?! (?-i:[A-Z]))"):
        if found := re.search(rf"\b((?:the )?{name})s?\b", text, re.IGNORECASE):
            return found[1]
    return None


def name_author(text: str, name: str) -> str:
    """The text with the name for its first-person words. Only the commonest verbs are made to agree."""
    name = name.strip() or "Someone"

    def third_person(match: re.Match[str]) -> str:
        words = " ".join(match[0].casefold().replace("’", "'").split())
        form = "{}s" if words.startswith("mein") else _THIRD_PERSON.get(words, "{}")
        return form.format(name if name.startswith("the ") and match.start() else name[0].upper() + name[1:])

    return _FIRST_PERSON.sub(third_person, text)
