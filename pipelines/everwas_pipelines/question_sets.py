"""Reads labelled questions: Everwas's own layout, and the files that LoCoMo and LongMemEval publish."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from everwas.errors import InvalidInput
from everwas.models.base import Name, Text, Time
from everwas.models.documents import DocumentInput
from everwas.models.sessions import MessageInput

_NOT_BLANK = re.compile(r"\S")
_LOCOMO_ADVERSARIAL = 5


class _Model(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Question(_Model):
    text: Text
    gold: list[str]
    """The source ids of its evidence. Empty if nothing answers it."""
    type: str = ""
    asked_at: Time | None = None


class Chat(_Model):
    id: Name
    messages: list[MessageInput]


class Haystack(_Model):
    """Some questions, and all that is searched for their answers."""

    documents: list[DocumentInput] = []
    sessions: list[Chat] = []
    questions: Annotated[list[Question], Field(min_length=1)]

    @property
    def size(self) -> int:
        """How many documents and messages it has."""
        return len(self.documents) + sum(len(each.messages) for each in self.sessions)

    @property
    def session_by_source(self) -> dict[str, str | None]:
        """Each source id, with the name of its session if it has one."""
        sessions: dict[str, str | None] = {document.source_id: None for document in self.documents}
        for chat in self.sessions:
            sessions.update({message.source_id: chat.id for message in chat.messages if message.source_id})
        return sessions


def read_haystacks(path: Path) -> Iterator[Haystack]:
    """The haystacks in a file of JSON or JSON Lines, gzipped or not. Raises `InvalidInput` at the first bad one."""
    for number, value in enumerate(_read_json_values(path), 1):
        where = f"{path}, haystack {number}"
        try:
            haystack = Haystack.model_validate(_in_own_layout(value))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidInput(f"{where}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InvalidInput(f"{where} is in no layout that is known ({type(error).__name__}: {error}).") from None
        gold = {source for question in haystack.questions for source in question.gold}
        unknown = gold - haystack.session_by_source.keys()
        if haystack.size and unknown:
            raise InvalidInput(f"{where}: the gold id {min(unknown)!r} is no document's or message's source_id.")
        yield haystack


def _read_json_values(path: Path) -> Iterator[Any]:
    """The file's values one after another, and for an array its items."""
    end = 0
    try:
        text = _read_text(path)
        while start := _NOT_BLANK.search(text, end):
            value, end = json.JSONDecoder().raw_decode(text, start.start())
            yield from value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{path}, line {error.lineno}: this is not JSON ({error.msg}).") from None
    except (OSError, EOFError, zlib.error, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if not end:
        raise InvalidInput(f"{path} is empty.")


def _read_text(path: Path) -> str:
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    return content.decode(json.detect_encoding(content))


def _in_own_layout(value: Any) -> dict[str, Any]:
    if "qa" in value:
        return _from_locomo(value)
    if "haystack_sessions" in value:
        return _from_longmemeval(value)
    return dict(value)


def _from_locomo(sample: dict[str, Any]) -> dict[str, Any]:
    """As is usual, it leaves out the adversarial questions, and those whose evidence is not in the chat."""
    chat = sample["conversation"]
    sessions = []
    for name in filter(re.compile(r"session_\d+").fullmatch, chat):
        began = datetime.strptime(chat[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        messages = [
            {
                "role": "user",
                "name": turn["speaker"],
                "content": turn["text"] + (f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""),
                "source_id": turn["dia_id"],
                "occurred_at": (began + timedelta(seconds=n)).isoformat(),
            }
            for n, turn in enumerate(chat[name])
        ]
        sessions.append({"id": name, "messages": messages})
    known = {message["source_id"] for session in sessions for message in session["messages"]}
    questions = []
    for question in sample["qa"]:
        if question["category"] == _LOCOMO_ADVERSARIAL:
            continue
        gold = [source for source in re.findall(r"D\d+:\d+", str(question["evidence"])) if source in known]
        if gold:
            questions.append({"text": question["question"], "gold": gold, "type": question["category"]})
    return {"sessions": sessions, "questions": questions}


def _from_longmemeval(instance: dict[str, Any]) -> dict[str, Any]:
    """One question and its sessions. A question whose id ends in `_abs` has no answer in them."""
    sessions = []
    gold: list[str] = []
    for number, (day, turns) in enumerate(zip(instance["haystack_dates"], instance["haystack_sessions"], strict=True)):
        began = _longmemeval_time(day)
        messages = [
            {"role": turn["role"], "content": turn["content"], "source_id": f"{number}:{n}", "occurred_at": began}
            for n, turn in enumerate(turns)
        ]
        gold += [f"{number}:{n}" for n, turn in enumerate(turns) if turn.get("has_answer")]
        sessions.append({"id": str(number), "messages": messages})
    question = {
        "text": instance["question"],
        "type": instance["question_type"],
        "asked_at": _longmemeval_time(instance["question_date"]),
        "gold": [] if instance["question_id"].endswith("_abs") else gold,
    }
    return {"sessions": sessions, "questions": [question]}


def _longmemeval_time(written: str) -> str:
    """`2023/05/30 (Tue) 23:40` in ISO 8601."""
    return re.sub(r" \(\w+\) ", "T", written).replace("/", "-")
