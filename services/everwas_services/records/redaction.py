"""Redacts the parts of one request, and counts the secrets for its reply."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeVar, cast

from pydantic import JsonValue

from everwas.errors import InvalidInput
from everwas.models.sessions import Format
from everwas_pipelines import chat
from everwas_pipelines.chunking import Chunk, chunk_markdown
from everwas_pipelines.code.chunks import Chunked, CodeChunk
from everwas_pipelines.redaction import holds_token, redact_json

T = TypeVar("T")

_NAME_FIELDS = frozenset({"scope", "scopes", "collection", "repository", "session", "id"})


class RedactedMessage(NamedTuple):
    """A chat message without its secrets."""

    fields: chat.JSON
    payload: str
    """The fields as JSON text, as they are stored."""
    reading: chat.Reading
    found: Counter[str]


class Redactor:
    """Replaces secrets, and remembers which values are clean, so that `write` need not scan them again."""

    def __init__(self) -> None:
        self.found = Counter[str]()
        """How many secrets of each kind it has replaced."""
        self._clean: set[str] = set()

    def __call__(self, value: T) -> T:
        """Return a JSON value with its secrets replaced, and count them."""
        redacted, found = redact_json(cast(JsonValue, value))
        self.found += found
        self._remember(redacted)
        if isinstance(redacted, dict):
            for field in redacted.values():
                self._remember(field, *(field if isinstance(field, list) else ()))
        return cast(T, redacted)

    def message(self, sent: chat.JSON, format: Format, reading: chat.Reading) -> RedactedMessage:
        """Redact a chat message, sparing its images, signatures and call ids. `reading` is that of `sent`.

        Its secrets are not added to `found`, as a reply counts only those of the messages that were new.
        """
        fields, found = chat.redact_message(sent)
        payload = json.dumps(fields, ensure_ascii=False)
        if found:
            reading = chat.read(fields, format)
        self._remember(payload, reading.text)
        self._remember(*(fields.get(name) for name in ("author", "name", "source_id", "tags", "metadata")))
        return RedactedMessage(fields, payload, reading, found)

    def document_chunks(self, text: str, start: int) -> list[Chunk]:
        """Chunk a document from `start` on. The text is redacted whole, since a secret may span two chunks."""
        chunks = chunk_markdown(self.ensure(text), start=start)
        for each in chunks:
            self._remember(each.text, each.headings)
        return chunks

    def code_chunks(self, path: str, chunked: Chunked) -> list[CodeChunk]:
        """Take over the chunks of a file, which the code chunker redacted whole. The path is a name, and stays."""
        self.found += chunked.redacted
        self._remember(path, *(each.text for each in chunked.chunks))
        return chunked.chunks

    def ensure(self, value: T) -> T:
        """Return a JSON value without secrets, counting none. For one that is known to be clean this is a look-up."""
        if not value or _key(value) in self._clean:
            return value
        plain = list(value) if isinstance(value, tuple) else value
        redacted, found = redact_json(cast(JsonValue, plain))
        self._remember(redacted)
        return cast(T, redacted) if found else value

    def ensure_payload(self, payload: str | None) -> str | None:
        """Like `ensure`, for a chat message as JSON text."""
        if not payload or payload in self._clean:
            return payload
        fields, _ = chat.redact_message(json.loads(payload))
        return json.dumps(fields, ensure_ascii=False)

    def _remember(self, *values: object) -> None:
        self._clean.update(_key(each) for each in values if each)


def refuse_secret_names(fields: Mapping[str, object]) -> None:
    """Raise if a name holds a secret. Names are stored and looked up as given, so they cannot be redacted."""
    for field in _NAME_FIELDS & fields.keys():
        value = fields[field]
        names = value if isinstance(value, list) else [value]
        if any(isinstance(name, str) and holds_token(name) for name in names):
            raise InvalidInput(
                f"`{field}` holds a token or a password, and names are stored as given. Nothing was stored. "
                "Use another name, such as a hash of this one."
            )


def _key(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
