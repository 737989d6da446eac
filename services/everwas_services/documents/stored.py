"""What a collection already holds, and how the files about to be ingested compare with it.

A document's checksum is `content@place`. Only the content decides whether a file has changed. The place stands for
the folder that it was read from, and only helps to tell two folders of one name apart.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, pairwise
from typing import NamedTuple

from everwas import Client
from everwas.errors import InvalidInput
from everwas.models.documents import DocumentInput
from everwas.text import CJK
from everwas_pipelines.readers.files import READERS_VERSION, has_rows, read_file
from everwas_pipelines.readers.results import RowOptions
from everwas_services.documents.sources import File, Source, is_gone

REDACTED = "[REDACTED:"

_ROWS_READ = 1000
_ROWS_COMPARED = 3
_WORD = re.compile(rf"[{CJK}]|\w+")


class StoredDocument(NamedTuple):
    """A stored document, with the two halves of its checksum."""

    id: str
    scope: str
    origin: str | None
    content: str
    place: str
    occurred_at: datetime | None


def list_stored(client: Client, scope: str, collection: str) -> dict[str, StoredDocument]:
    """The collection's documents by `source_id`. One with a secret taken out may fit several, so the id is added."""
    stored = {}
    for document in client.documents(scope=scope, collection=collection):
        content, _, place = (document.checksum or "").partition("@")
        name = f"{document.source_id} ({document.id})" if REDACTED in document.source_id else document.source_id
        stored[name] = StoredDocument(
            document.id, document.scope, document.origin, content, place, document.occurred_at
        )
    return stored


def checksum(content: str, file: File) -> str:
    return f"{content}@{file.place}"


def hash_file(file: File, tags: Sequence[str]) -> str:
    """The content half of a file's checksum. It also changes with the readers and the tags."""
    with file.path.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256")
    digest.update(json.dumps([READERS_VERSION, sorted(set(tags))]).encode())
    return digest.hexdigest()[:32]


def hash_row(row: DocumentInput) -> str:
    """The content half of a row's checksum. It covers the row as it was read, so a better reader changes it."""
    return hashlib.sha256(row.model_dump_json().encode()).hexdigest()[:32]


@dataclass(frozen=True)
class FolderCheck:
    """Tells a collection's own folder, wherever it has moved, from another that only has the same name."""

    client: Client
    stored: Mapping[str, StoredDocument]
    tags: Sequence[str]
    rows: RowOptions

    def require_same_folder(self, sources: Sequence[Source], files: Sequence[File]) -> None:
        """Raise if more of the collection's files would be replaced or taken for gone than these files share."""
        places = {source.place for source in sources}
        from_here = {document.origin for document in self.stored.values() if document.place in places}
        by_origin = {document.origin or name: document for name, document in self.stored.items()}
        from_elsewhere = {origin: document for origin, document in by_origin.items() if origin not in from_here}
        doubtful = [file for file in files if file.origin in from_elsewhere]
        missing = sum(1 for each in from_elsewhere.values() if each.origin and is_gone(each.origin, sources))
        shared = len(from_here)
        replaced: list[str] = []
        for number, file in enumerate(doubtful):
            unchecked = len(doubtful) - number
            if shared >= missing + len(replaced) + unchecked:
                return
            if self._is_version_of(file, from_elsewhere[file.origin]):
                shared += 1
            else:
                replaced.append(file.origin)
        if shared < missing + len(replaced):
            raise InvalidInput(_refusal(sources[0].collection, replaced, missing))

    def _is_version_of(self, file: File, stored: StoredDocument) -> bool:
        with suppress(OSError):
            if not has_rows(file.origin) and hash_file(file, self.tags) == stored.content:
                return True
        known = (each for each in islice(self._documents(file), _ROWS_READ) if each.source_id in self.stored)
        return any(
            are_alike(document.text, self.client.document(self.stored[document.source_id].id).text)
            for document in islice(known, _ROWS_COMPARED)
        )

    def _documents(self, file: File) -> Iterator[DocumentInput]:
        # What is wrong with a file is reported when it is read to be stored.
        with suppress(Exception):
            for result in read_file(file.path, file.origin, self.rows):
                if isinstance(result, DocumentInput):
                    yield result


def are_alike(one: str, other: str) -> bool:
    """Whether most pairs of words in the shorter text are in the longer one."""
    shorter, longer = sorted((_word_pairs(one), _word_pairs(other)), key=len)
    return one == other or 2 * len(shorter & longer) > len(shorter)


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(["", *_WORD.findall(text.lower())]))


def _refusal(collection: str, replaced: Sequence[str], missing: int) -> str:
    harms = []
    if replaced:
        harms.append(f"overwrite {len(replaced):,} (such as {replaced[0]!r})")
    if missing:
        harms.append(f"take {missing:,} for gone")
    return (
        f"The collection {collection!r} seems to hold another folder's files: this would {' and '.join(harms)}. "
        f"Nothing was changed. Pass --collection with a new name to keep the two apart, or with {collection!r} "
        "if you do mean that one."
    )
