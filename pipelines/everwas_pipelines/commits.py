"""What a commit is worth remembering for, and what recurs among fixes. The cues are English."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from everwas.models.memories import NewMemory
from everwas.protocols import Pattern
from everwas.selection import digest

Change = Literal["breaking", "migration", "fix"]

REPEATS = 3
WITHIN = timedelta(days=30)
SWEEPING_FILES = 10
"""A fix that touches more files than this says little about any of them."""

_SUBJECT_CHARACTERS = 200
_REASON_CHARACTERS = 400
_READ_CHARACTERS = 10_000

_TYPES = "feat|feature|fix|bugfix|hotfix|perf|refactor|build|chore|ci|deps|docs?|style|tests?|revert"
_CONVENTIONAL = re.compile(rf"({_TYPES}) ?(?:\(([^()]*)\))?(!)?: *(.*)", re.IGNORECASE)
_LABEL = re.compile(r"^(?:\[[^\]]{1,40}\]:? *|:\w+: *|[A-Z][A-Z0-9]+-\d+:? +|[^\w\s`'\"\[(.]+ +)+")
_AREA = re.compile(r"^[\w./-]{1,40}: +")
_PULL_REQUEST = re.compile(r" ?(?:\([#!]\d+\)|\[(?:skip ci|ci skip)\])")
_UNFINISHED = re.compile(r"(?:fixup|squash|amend)!|\[?wip\b|merge (?:branch|pull|remote)", re.IGNORECASE)
_REVERT = re.compile(r'Revert "(.+)"')
_BREAKING = re.compile(r"^\[?BREAKING(?:[ -]CHANGES?)?(?:\]:?|:)\s*", re.IGNORECASE | re.MULTILINE)
_DROPS = re.compile(r"(?:drop|remov)\w* .*\bsupport\b", re.IGNORECASE)
_FIX = re.compile(r"(?:(?:bug|hot)?fix(?:e[sd]|ing)?|resolve[sd]?|repair(?:s|ed)?)\b(?!-)", re.IGNORECASE)
_MIGRATION = re.compile(
    r"""(?:\w+\ ){0,2}migrat(?:e[sd]?|ing|ion)\b
      | (?:switch|port)(?:e[sd]|s|ing)?\b.*\ to\ \S
      | mov(?:e[sd]?|ing)\ (?:from\ .+\ |over\ )?to\ \S
      | replac(?:e[sd]?|ing)\ .+\ (?:with|by)\ \S
      | use\ .+\ instead\ of\ \S
      | .+\ in\ favou?r\ of\ \S""",
    re.IGNORECASE | re.VERBOSE,
)
_TRIVIAL = re.compile(
    r"\b(?:typos?|spelling|grammar|wording|whitespace|indentation|lint(?:er|ing)?|docstrings?|readme|changelog"
    r"|merge conflicts?|review comments|magic (?:number|string|value)s?"
    r"|to (?:src|lib|(?:a |its own )\w* ?(?:file|folder)))\b",
    re.IGNORECASE,
)
_EMPTY_WORDS = re.compile(
    r"\b(?:(?:bug|hot)?fix\w*|a|an|the|it|this|some|more|again|minor|small|bugs?|issues?|errors?|stuff|tests?|ci"
    r"|build|format(?:ting)?|style|docs?|comments?|\d+)\b|\W",
    re.IGNORECASE,
)
_NOISE = re.compile(
    r"""(?:[\w-]+-(?:by|id|to|on|with|session)|cc|refs?|see(?:-also)?|link|bug|issue|ticket|pr(?:-url)?|fixes|closes):
      | (?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see|part\ of)\ (?:\S*\#\d+|https?://\S+|[A-Z]+-\d+)[\W\d]*$
      | \W*generated\ (?:with|by)\ | \(cherry\ picked\ from | this\ reverts\ commit | https?://\S+$
      | \#+\  | [-*]\ \[[ x]\] | \W+$""",
    re.IGNORECASE | re.VERBOSE,
)
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|<!--.*?-->", re.DOTALL)
_BULLET = re.compile(r"[-*+] +")
_BYSTANDER = re.compile(
    r"""(?:^|/)(?:tests?|__tests__|specs?|docs?|\.changeset)/ | (?:^|/)(?:test_|change(?:log|s)\b)
      | [._-](?:test|spec|lock)\.\w+$ | \.(?:md|rst|lock|sum|snap)$""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Commit:
    repository: str
    hash: str
    author: str
    authored_at: datetime
    message: str
    files: Sequence[str] = ()


def memory_from_commit(commit: Commit) -> NewMemory | None:
    """A decision for a breaking change or a migration, an observation for a fix, and nothing for the rest."""
    subject, _, body = commit.message.strip()[:_READ_CHARACTERS].replace("\r", "").partition("\n")
    subject, reverted = " ".join(subject.split()), _REVERT.match(subject)
    found = _classified(reverted[1] if reverted else subject, body)
    if not found or commit.author.endswith("[bot]"):
        return None
    change, title = found
    title = f'Reverted "{title}"' if reverted else title
    counted = change == "fix" and not reverted and len(commit.files) <= SWEEPING_FILES
    return NewMemory(
        text=f"{_sentence(title)} {reason(body)}".strip(),
        kind="observation" if change == "fix" else "decision",
        importance=4 if change == "breaking" else 2 if change == "fix" else 3,
        # A rebase or a cherry-pick changes the hash, but not these.
        source_id=digest(commit.repository, commit.authored_at.timestamp(), subject),
        occurred_at=commit.authored_at,
        author=commit.author.strip()[:256] or None,
        tags=["revert" if reverted else change],
        metadata={"repository": commit.repository, "commit": commit.hash, "fixed": [*commit.files] if counted else []},
    )


def headline(message: str) -> str:
    """A message's subject without its labels, such as `feat(api):`. Blank for a revert, or for unfinished work."""
    subject = " ".join(message.strip().partition("\n")[0].split())[:_READ_CHARACTERS]
    words = _PULL_REQUEST.sub("", _LABEL.sub("", _BREAKING.sub("", subject)))
    if _UNFINISHED.match(subject) or _REVERT.match(subject):
        return ""
    if conventional := _CONVENTIONAL.fullmatch(words):
        words = "" if conventional[1].lower().startswith(("doc", "style", "test", "revert")) else conventional[4]
    return _AREA.sub("", words)[:_SUBJECT_CHARACTERS]


def reason(body: str) -> str:
    """The start of a body's prose, in whole sentences. A note on what breaks comes first."""
    paragraphs = [""]
    for line in map(str.strip, _NOT_PROSE.sub("", body).splitlines()):
        if not line or _NOISE.match(line):
            paragraphs.append("")
        elif _BULLET.match(line) or _BREAKING.match(line):
            paragraphs.append(_BULLET.sub("", line, count=1))
        else:
            paragraphs[-1] += f" {line}"
    paragraphs.sort(key=lambda each: not _BREAKING.match(each))
    prose = " ".join(_sentence(words) for each in paragraphs if (words := _BREAKING.sub("", each).strip()))
    return _shortened(" ".join(prose.split()), _REASON_CHARACTERS)


def repeated_fixes(memories: Sequence[NewMemory]) -> Iterator[Pattern]:
    """The files that were fixed three times within a month. `memories` are from `memory_of`, oldest first."""
    by_file: dict[tuple[str, str], list[NewMemory]] = defaultdict(list)
    for memory in memories:
        fixed = memory.metadata.get("fixed")
        for file in map(str, fixed if isinstance(fixed, list) else []):
            if not _BYSTANDER.search(file):
                by_file[str(memory.metadata.get("repository")), file].append(memory)
    for (repository, file), fixes in by_file.items():
        times = [each.occurred_at for each in fixes if each.occurred_at]
        if any(last - first <= WITHIN for first, last in zip(times, times[REPEATS - 1 :], strict=False)):
            text = f"{file} keeps needing fixes: {len(fixes)} so far."
            yield Pattern(digest(repository, file), text, [each.source_id or "" for each in fixes])


def _classified(subject: str, body: str) -> tuple[Change, str] | None:
    if _UNFINISHED.match(subject):
        return None
    marked = bool(_BREAKING.match(subject) or _BREAKING.search(body))
    words = _PULL_REQUEST.sub("", _LABEL.sub("", _BREAKING.sub("", subject)))
    kind, area = "", ""
    if conventional := _CONVENTIONAL.fullmatch(words):
        kind, area, bang, words = conventional.groups("")
        kind, area, marked = kind.lower(), area.strip()[:60], marked or bool(bang)
    words, where = _shortened(words.strip(), _SUBJECT_CHARACTERS), f" in {area}" if area else ""
    action = _AREA.sub("", words)
    if not words:
        return None
    if marked or _DROPS.match(action):
        return "breaking", f"Breaking change{where}: {words}"
    if kind.startswith(("doc", "style", "test")) or _TRIVIAL.search(words):
        return None
    if kind.endswith("fix") or (not kind and _FIX.match(action)):
        says_something = _EMPTY_WORDS.sub("", action) or reason(body)
        return ("fix", f"Fix{where}: {words}" if kind else words) if says_something else None
    return ("migration", f"In {area}: {words}" if area else words) if _MIGRATION.match(action) else None


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", ":", "…")) else f"{text}."


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    end = max(text.rfind(mark, 0, most + 1) for mark in (". ", "! ", "? "))
    return text[: end + 1] if end > most // 4 else text[: most - 1].rsplit(" ", 1)[0] + "…"


# Things that are no longer used: as a commit's subject names them, and as a memory does. The cues are English.


_NAME = r"(?:(?:the|our|old|legacy|all) )*[`'\"]?(?P<{}>[\w.@/+#-]+(?: [\w.@/+#-]+){{0,2}}?)[`'\"]?"
_OLD, _NEW = _NAME.format("old"), _NAME.format("new")
_END = r"(?=[.,;:!]?$|[,;:] | \(| (?:for|in|from|and|as|because|so|to|on|support|dependency|package|library)\b)"
_CUES = [
    re.compile(each, re.IGNORECASE)
    for each in (
        rf"(?:migrat|switch|mov|port)\w* (?:.{{1,60}} )?from {_OLD} (?:over )?to {_NEW}{_END}",
        rf"migrat\w* {_OLD} to {_NEW}{_END}",
        rf"replac\w* {_OLD} (?:with|by|to) {_NEW}{_END}",
        rf"use {_NEW} instead of {_OLD}{_END}",
        rf"(?:drop|remov|deprecat)\w* {_OLD} in favou?r of {_NEW}{_END}",
        rf"remov\w* support for {_OLD}{_END}",
        rf"remov\w* {_OLD} support\b",
        rf"(?:drop|deprecat)\w* (?:support for )?{_OLD}{_END}",
    )
]
# What is being moved, or tidied away, and not what is being given up.
_NO_NAME = re.compile(
    r"(?:(?:unused|dead|duplicate|extra|stale|redundant|unneeded|some|more|an?) .*|it|this|that|them|everything"
    r"|(?:test|doc|user|file|table|column|field|setting|config|import|comment|log|check|script|model|type|value)s?"
    r"|code|data|database|db|schema|app|api|project|repo|build|ci|service|server|client|frontend|backend|support)",
    re.IGNORECASE,
)


class Deprecation(NamedTuple):
    pattern: str
    successor: str | None = None


def find_deprecation(message: str) -> Deprecation | None:
    """From a subject such as "Replace X with Y" or "Drop X"."""
    subject = headline(message)
    found = next(filter(None, (cue.match(subject) for cue in _CUES)), None)
    if not found or _NO_NAME.fullmatch(old := found["old"].rstrip(".")) or sum(map(str.isalpha, old)) < 2:
        return None
    return Deprecation(old, (found.groupdict().get("new") or "").rstrip(".") or None)


def mentions_deprecated(text: str, gone: Deprecation) -> bool:
    """One that also names the successor tells of the change, and is not outdated by it."""
    successor = gone.successor and _finder(gone.successor).search(text)
    return bool(_finder(gone.pattern).search(text)) and not successor


def _finder(pattern: str) -> re.Pattern[str]:
    """Whole words only: "Go" is not in "good", "C" not in "C++", and "3.8" not in "3.81" or "3.8.1"."""
    words = (r"\w*+".join(map(re.escape, word.split("*"))) for word in pattern.split())
    return re.compile(r"(?<![\w-])" + r"\s+".join(words) + r"(?![\w+#]|[.-]\w)", re.IGNORECASE)
