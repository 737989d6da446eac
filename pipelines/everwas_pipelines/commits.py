"""What a commit is worth remembering for, which files keep needing fixes, and what a commit takes out of use.

The cues are English.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from everwas.models.memories import NewMemory
from everwas.protocols import Pattern
from everwas.selection import digest
from everwas_pipelines.text.sentences import sentence_spans

Change = Literal["breaking", "migration", "fix"]

REPEATS = 3
WITHIN = timedelta(days=30)
SWEEPING_FILES = 10
"""A fix that touches more files than this says little about any of them."""
_IMPORTANCE: dict[Change, int] = {"breaking": 4, "migration": 3, "fix": 2}

_SUBJECT_CHARACTERS = 200
_REASON_CHARACTERS = 400
_READ_CHARACTERS = 10_000

# The parts of a subject.
_TYPES = "feat|feature|fix|bugfix|hotfix|perf|refactor|build|chore|ci|deps|docs?|style|tests?|revert"
_CONVENTIONAL = re.compile(rf"({_TYPES}) ?(?:\(([^()]*)\))?(!)?: *(.*)", re.IGNORECASE)
_LABEL = re.compile(r"^(?:\[[^\]]{1,40}\]:? *|:\w+: *|[A-Z][A-Z0-9]+-\d+:? +|[^\w\s`'\"\[(.]+ +)+")
_AREA = re.compile(r"^[\w./-]{1,40}: +")
_PULL_REQUEST = re.compile(r" ?(?:\([#!]\d+\)|\[(?:skip ci|ci skip)\])")
_UNFINISHED = re.compile(r"(?:fixup|squash|amend)!|\[?wip\b|merge (?:branch|pull|remote)", re.IGNORECASE)
_REVERT = re.compile(r'Revert "(.+)"')
_BREAKING = re.compile(r"^\[?BREAKING(?:[ -]CHANGES?)?(?:\]:?|:)\s*", re.IGNORECASE | re.MULTILINE)

# What kind of change it is.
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

# Trailers, references and the remains of templates in a body.
_NOISE = re.compile(
    r"""(?:[\w-]+-(?:by|id|to|on|with|session)|cc|refs?|see(?:-also)?|link|bug|issue|ticket|pr(?:-url)?|fixes|closes):
      | (?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see|part\ of)\ (?:\S*\#\d+|https?://\S+|[A-Z]+-\d+)[\W\d]*$
      | \W*generated\ (?:with|by)\ | \(cherry\ picked\ from | this\ reverts\ commit | https?://\S+$
      | \#+\  | [-*]\ \[[ x]\] | \W+$""",
    re.IGNORECASE | re.VERBOSE,
)
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|<!--.*?-->", re.DOTALL)
_BULLET = re.compile(r"[-*+] +")

# Files that change along with a fix, and are not what was broken.
_BYSTANDER = re.compile(
    r"""(?:^|/)(?:tests?|__tests__|specs?|docs?|\.changeset)/ | (?:^|/)(?:test_|change(?:log|s)\b)
      | [._-](?:test|spec|lock)\.\w+$ | \.(?:md|rst|lock|sum|snap)$""",
    re.IGNORECASE | re.VERBOSE,
)

# A subject that takes something out of use.
_NAME = r"(?:(?:the|our|old|legacy|all) )*[`'\"]?(?P<{}>[\w.@/+#-]+(?: [\w.@/+#-]+){{0,2}}?)[`'\"]?"
_OLD = _NAME.format("old")
_NEW = _NAME.format("new")
_END = r"(?=[.,;:!]?$|[,;:] | \(| (?:for|in|from|and|as|because|so|to|on|support|dependency|package|library)\b)"
_DEPRECATIONS = [
    re.compile(cue, re.IGNORECASE)
    for cue in (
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


@dataclass(frozen=True)
class Commit:
    repository: str
    hash: str
    author: str
    authored_at: datetime
    message: str
    files: Sequence[str] = ()


class Deprecation(NamedTuple):
    """Something that is no longer used. In `pattern`, a star stands for the rest of a word."""

    pattern: str
    successor: str | None = None


def memory_from_commit(commit: Commit) -> NewMemory | None:
    """A decision for a breaking change or a migration, an observation for a fix, and nothing for the rest."""
    subject, _, body = commit.message.strip()[:_READ_CHARACTERS].replace("\r", "").partition("\n")
    reverted = _REVERT.match(subject)
    subject = " ".join(subject.split())
    classified = _classify(reverted[1] if reverted else subject, body)
    if not classified or commit.author.endswith("[bot]"):
        return None
    change, title = classified
    if reverted:
        title = f'Reverted "{title}"'
    is_targeted_fix = change == "fix" and not reverted and len(commit.files) <= SWEEPING_FILES
    fixed = commit.files if is_targeted_fix else []
    return NewMemory(
        text=f"{_with_full_stop(title)} {_reason(body)}".strip(),
        kind="observation" if change == "fix" else "decision",
        importance=_IMPORTANCE[change],
        # A rebase or a cherry-pick changes the hash, but not these.
        source_id=digest(commit.repository, commit.authored_at.timestamp(), subject),
        occurred_at=commit.authored_at,
        author=commit.author.strip()[:256] or None,
        tags=["revert" if reverted else change],
        metadata={"repository": commit.repository, "commit": commit.hash, "fixed": [*fixed]},
    )


def repeated_fixes(memories: Sequence[NewMemory]) -> Iterator[Pattern]:
    """The files that were fixed three times within a month. `memories` are from `memory_from_commit`, oldest first."""
    by_file: dict[tuple[str, str], list[NewMemory]] = defaultdict(list)
    for memory in memories:
        fixed = memory.metadata.get("fixed")
        for file in map(str, fixed if isinstance(fixed, list) else []):
            if not _BYSTANDER.search(file):
                by_file[str(memory.metadata.get("repository")), file].append(memory)
    for (repository, file), fixes in by_file.items():
        times = [fix.occurred_at for fix in fixes if fix.occurred_at]
        if any(last - first <= WITHIN for first, last in zip(times, times[REPEATS - 1 :], strict=False)):
            text = f"{file} keeps needing fixes: {len(fixes)} so far."
            yield Pattern(digest(repository, file), text, [fix.source_id or "" for fix in fixes])


def headline(message: str) -> str:
    """A message's subject without its labels, such as `feat(api):`. Blank for a revert, or for unfinished work."""
    subject = " ".join(message.strip().partition("\n")[0].split())[:_READ_CHARACTERS]
    if _UNFINISHED.match(subject) or _REVERT.match(subject):
        return ""
    parts = _parse_subject(subject)
    if parts.type.startswith(("doc", "style", "test", "revert")):
        return ""
    return _AREA.sub("", parts.description)[:_SUBJECT_CHARACTERS]


def find_deprecation(message: str) -> Deprecation | None:
    """What a subject such as "Replace X with Y" or "Drop X" takes out of use."""
    subject = headline(message)
    match = next(filter(None, (cue.match(subject) for cue in _DEPRECATIONS)), None)
    if not match:
        return None
    old = match["old"].rstrip(".")
    if _NO_NAME.fullmatch(old) or sum(map(str.isalpha, old)) < 2:
        return None
    new = match.groupdict().get("new", "").rstrip(".")
    return Deprecation(old, new or None)


def mentions_deprecated(text: str, deprecation: Deprecation) -> bool:
    """Whether the text names the thing but not its successor. One that names both tells of the change."""
    if deprecation.successor and _has_words(text, deprecation.successor):
        return False
    return _has_words(text, deprecation.pattern)


class _Subject(NamedTuple):
    """A subject's parts, as in `feat(api)!: description`. Most subjects have only the last."""

    type: str
    area: str
    has_bang: bool
    description: str


def _parse_subject(subject: str) -> _Subject:
    text = _PULL_REQUEST.sub("", _LABEL.sub("", _BREAKING.sub("", subject)))
    conventional = _CONVENTIONAL.fullmatch(text)
    if not conventional:
        return _Subject("", "", False, text)
    commit_type, area, bang, description = conventional.groups("")
    return _Subject(commit_type.lower(), area.strip()[:60], bool(bang), description)


def _classify(subject: str, body: str) -> tuple[Change, str] | None:
    """The kind of change and a title for its memory, or None if it is not worth one."""
    parts = _parse_subject(subject)
    description = _shorten(parts.description.strip(), _SUBJECT_CHARACTERS)
    if _UNFINISHED.match(subject) or not description:
        return None
    action = _AREA.sub("", description)
    where = f" in {parts.area}" if parts.area else ""
    if parts.has_bang or _BREAKING.match(subject) or _BREAKING.search(body) or _DROPS.match(action):
        return "breaking", f"Breaking change{where}: {description}"
    if parts.type.startswith(("doc", "style", "test")) or _TRIVIAL.search(description):
        return None
    if parts.type.endswith("fix") or (not parts.type and _FIX.match(action)):
        says_something = _EMPTY_WORDS.sub("", action) or _reason(body)
        title = f"Fix{where}: {description}" if parts.type else description
        return ("fix", title) if says_something else None
    if _MIGRATION.match(action):
        return "migration", f"In {parts.area}: {description}" if parts.area else description
    return None


def _reason(body: str) -> str:
    """The start of a body's prose, in whole sentences. A note on what breaks comes first."""
    paragraphs = [""]
    for line in map(str.strip, _NOT_PROSE.sub("", body).splitlines()):
        if not line or _NOISE.match(line):
            paragraphs.append("")
        elif _BULLET.match(line) or _BREAKING.match(line):
            paragraphs.append(_BULLET.sub("", line, count=1))
        else:
            paragraphs[-1] += f" {line}"
    paragraphs.sort(key=lambda paragraph: not _BREAKING.match(paragraph))
    texts = (_BREAKING.sub("", paragraph).strip() for paragraph in paragraphs)
    prose = " ".join(_with_full_stop(text) for text in texts if text)
    return _shorten(" ".join(prose.split()), _REASON_CHARACTERS)


def _with_full_stop(text: str) -> str:
    return text if text.endswith((".", "!", "?", ":", "…")) else f"{text}."


def _shorten(text: str, most: int) -> str:
    """At most so many characters, in whole sentences unless that leaves too little."""
    if len(text) <= most:
        return text
    end = max((end for _, end in sentence_spans(text) if end <= most), default=0)
    return text[:end] if end > most // 4 else text[: most - 1].rsplit(" ", 1)[0] + "…"


def _has_words(text: str, pattern: str) -> bool:
    """Whole words only: "Go" is not in "good", "C" not in "C++", and "3.8" not in "3.81" or "3.8.1"."""
    words = (r"\w*+".join(map(re.escape, word.split("*"))) for word in pattern.split())
    return bool(re.search(r"(?<![\w-])" + r"\s+".join(words) + r"(?![\w+#]|[.-]\w)", text, re.IGNORECASE))
