"""From the messages of a request to what the log needs to know of them."""

import json
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas.models.sessions import Chat, Format, MessageInput
from everwas_graph import sessions
from everwas_graph.handles import Writer
from everwas_graph.records import Draft
from everwas_graph.sessions import Head, Speaker
from everwas_pipelines import chat
from everwas_pipelines.chat.alignment import Sent
from everwas_pipelines.chat.reading import parse
from everwas_pipelines.names import head_of, name_key

_WORDS_COUNTED = 20


@dataclass(eq=False)
class Incoming:
    """One message of a request. It is redacted only if it turns out to be new."""

    given: MessageInput
    format: Format
    reading: chat.Reading
    id: str | None = None
    repeats_an_id: bool = False
    """Whether it was passed over for having the `source_id` of another message."""

    @property
    def instructs(self) -> bool:
        return self.reading.role == "instructions"

    @cached_property
    def redacted(self) -> tuple[dict[str, JsonValue], Counter[str]]:
        return chat.redact_message(self.given._sent)

    @property
    def source_id(self) -> str | None:
        return self.given.source_id and cast(str, self.redacted[0]["source_id"])

    @cached_property
    def stored(self) -> chat.Reading:
        payload, found = self.redacted
        return chat.read(payload, self.format) if found else self.reading

    def fingerprint(self, known: Container[str] = ()) -> str:
        """That of its redacted form, as a hash of a password can be guessed. A `known` one needs no redacting."""
        return self.reading.fingerprint if self.reading.fingerprint in known else self.stored.fingerprint

    def sent(self, known: Container[str]) -> Sent:
        reading = self.reading
        words = len(reading.text.split(maxsplit=_WORDS_COUNTED))
        return Sent(self.fingerprint(known), self.source_id, reading.asks, words, reading.role == "assistant")

    def _loses_words(self) -> bool:
        payload, found = self.redacted
        return bool(found) and parse(payload, self.format).parts != parse(self.given._sent, self.format).parts

    def draft(self, head: Head, key_name: str, position: int, follows: str | None) -> Draft:
        payload = self.redacted[0]
        reading = self.stored
        fields = cast(dict[str, Any], payload)
        return Draft(
            id=cast(str, self.id),
            type="message",
            parent=head.id,
            text=reading.text,
            searchable=bool(reading.text.strip()) and not self.instructs,
            author=fields.get("author") or (self.given.role and fields.get("name")) or key_name,
            source_id=self.source_id,
            occurred_at=self.given.occurred_at,
            tags=fields.get("tags") or (),
            metadata=fields.get("metadata") or {},
            position=position,
            session=head.name,
            role=self.given.role if self.instructs else reading.role,
            format=self.format,
            payload=json.dumps(payload, ensure_ascii=False),
            more={
                "prints": [reading.fingerprint],
                "asks": None if self.instructs else reading.asks,
                "follows": follows,
                "has_context": bool(reading.context) or None,
                "redacted": self._loses_words() or None,
            },
        )


def received(writer: Writer, session: str, wanted: Chat, messages: Sequence[MessageInput]) -> list[Incoming]:
    """The request's messages, after its `system` if it has one."""
    labelled = {f"messages.{n}": each for n, each in enumerate(messages)}
    if wanted.system is not None:
        labelled = {"system": MessageInput.model_validate({"role": "system", "content": wanted.system})} | labelled
    if format := wanted.format or chat.detect([each._sent for each in labelled.values()]):
        return _read(labelled, format)
    head = sessions.get(writer.reader(), sessions.id_of(writer.scope, session))
    try:
        return _read(labelled, head.format if head else "openai" if wanted.system is None else "anthropic")
    except InvalidInput:
        with suppress(InvalidInput):
            return _read(labelled, "openai")
        raise


def speakers(drafts: Sequence[Draft], messages: Sequence[Incoming]) -> list[Speaker]:
    """People are asked about by their whole name or their first."""
    named = {each.id for each in messages if each.given.author or (each.given.role and each.given.name)}
    found = []
    for name in sorted({draft.author for draft in drafts if draft.id in named and draft.role in ("user", "assistant")}):
        key = name_key(name)
        first = key.split(" ")[0]
        keys = {key, first} if len(first) > 2 and first.isalpha() else {key}
        found += [Speaker(head_of(each), each, name) for each in sorted(keys) if each]
    return found


def _read(labelled: dict[str, MessageInput], format: Format) -> list[Incoming]:
    for label, message in labelled.items():
        try:
            chat.check(message._sent, format)
        except InvalidInput as error:
            raise InvalidInput(f"{label}: {error}") from None
    return [Incoming(each, format, chat.read(each._sent, format)) for each in labelled.values()]
