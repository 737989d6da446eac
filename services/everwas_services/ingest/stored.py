"""What a collection holds, and the checksums by which its files are known again.

A checksum is `content@place`. Only the content decides whether a file has changed. The place stands for the
folder that it was read from, and only helps to tell two folders of one name apart.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from everwas import Client
from everwas.models.documents import DocumentInput
from everwas_pipelines.readers.files import READERS_VERSION
from everwas_services.ingest.sources import File

REDACTED = "[REDACTED:"


class Stored(NamedTuple):
    id: str
    origin: str | None
    content: str
    place: str
    scope: str


def list_stored(client: Client, scope: str, collection: str) -> dict[str, Stored]:
    """The collection's documents by `source_id`. One with a secret taken out may fit several, so the id is added."""
    stored = {}
    for document in client.documents(scope=scope, collection=collection):
        content, _, place = (document.checksum or "").partition("@")
        name = f"{document.source_id} ({document.id})" if REDACTED in document.source_id else document.source_id
        stored[name] = Stored(document.id, document.origin, content, place, document.scope)
    return stored


def checksum(content: str, file: File) -> str:
    return f"{content}@{file.place}"


def file_content(file: File, tags: Sequence[str]) -> str:
    with file.path.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256")
    digest.update(json.dumps([READERS_VERSION, sorted(set(tags))]).encode())
    return digest.hexdigest()[:32]


def row_content(row: DocumentInput) -> str:
    return hashlib.sha256(row.model_dump_json().encode()).hexdigest()[:32]
