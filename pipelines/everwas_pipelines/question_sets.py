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


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Question(_Part):
    text: Text
    gold: list[str]
    """The source ids of its evidence. Empty if nothing answers it."""
    type: str = ""
    asked_at: Time | None = None


class Chat(_Part):
    id: Name
    messages: list[MessageInput]


class Haystack(_Part):
    """Some questions, and all that is searched for their answers."""

    documents: list[DocumentInput] = []
    sessions: list[Chat] = []
    questions: Annotated[list[Question], Field(min_length=1)]

    @property
    def size(self) -> int:
        return len(self.documents) + sum(len(each.messages) for each in self.sessions)

    @property
    def places(self) -> dict[str, str | None]:
        """Each source id, with the name of its session if it has one."""
        said = {each.source_id: chat.id for chat in self.sessions for each in chat.messages if each.source_id}
        return dict.fromkeys(each.source_id for each in self.documents) | said


def read_haystacks(path: Path) -> Iterator[Haystack]:
    """JSON or JSON Lines, gzipped or not."""
    for number, value in enumerate(_values(path), 1):
        where = f"{path}, haystack {number}"
        try:
            reshape = _locomo if "qa" in value else _longmemeval if "haystack_sessions" in value else dict
            haystack = Haystack.model_validate(reshape(value))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidInput(f"{where}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InvalidInput(f"{where} is in no layout that is known ({type(error).__name__}: {error}).") from None
        unknown = {id for each in haystack.questions for id in each.gold} - haystack.places.keys()
        if haystack.size and unknown:
            raise InvalidInput(f"{where}: the gold id {min(unknown)!r} is no document's or message's source_id.")
        yield haystack


def _values(path: Path) -> Iterator[Any]:
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        text, at = content.decode(json.detect_encoding(content)), 0
        del content
        while start := re.compile(r"\S").search(text, at):
            value, at = json.JSONDecoder().raw_decode(text, start.start())
            yield from value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{path}, line {error.lineno}: this is not JSON ({error.msg}).") from None
    except (OSError, EOFError, zlib.error, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if not at:
        raise InvalidInput(f"{path} is empty.")


def _locomo(sample: dict[str, Any]) -> dict[str, Any]:
    """As is usual, without the adversarial questions, and those whose evidence is not in the chat."""
    chat, sessions = sample["conversation"], []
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
    known = {each["source_id"] for session in sessions for each in session["messages"]}
    questions = [
        {"text": each["question"], "gold": gold, "type": each["category"]}
        for each in sample["qa"]
        if each["category"] != 5
        and (gold := [id for id in re.findall(r"D\d+:\d+", str(each["evidence"])) if id in known])
    ]
    return {"sessions": sessions, "questions": questions}


def _longmemeval(instance: dict[str, Any]) -> dict[str, Any]:
    def time(written: str) -> str:
        return re.sub(r" \(\w+\) ", "T", written).replace("/", "-")

    sessions, gold = [], list[str]()
    for number, (day, turns) in enumerate(zip(instance["haystack_dates"], instance["haystack_sessions"], strict=True)):
        messages = [
            {"role": turn["role"], "content": turn["content"], "source_id": f"{number}:{n}", "occurred_at": time(day)}
            for n, turn in enumerate(turns)
        ]
        gold += [f"{number}:{n}" for n, turn in enumerate(turns) if turn.get("has_answer")]
        sessions.append({"id": str(number), "messages": messages})
    question = {
        "text": instance["question"],
        "type": instance["question_type"],
        "asked_at": time(instance["question_date"]),
    }
    return {
        "sessions": sessions,
        "questions": [question | {"gold": [] if instance["question_id"].endswith("_abs") else gold}],
    }
