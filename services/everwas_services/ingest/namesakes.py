"""Tells a collection's own folder, wherever it has moved, from another that only has the same name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from everwas import Client, InvalidInput
from everwas.models.documents import DocumentInput
from everwas_pipelines.readers.files import has_rows, read_file
from everwas_pipelines.readers.results import RowOptions
from everwas_services.ingest.sources import File, Source
from everwas_services.ingest.stored import Stored, file_content

_ROWS_READ, _ROWS_COMPARED = 1000, 3
_WORD = re.compile(r"[\u3040-\u9fff]|\w+")


@dataclass(frozen=True)
class Comparison:
    """Holds what a collection has stored against the files that are about to go into it."""

    client: Client
    stored: Mapping[str, Stored]
    tags: Sequence[str]
    rows: RowOptions

    def refuse_namesake(self, sources: Sequence[Source], files: Sequence[File]) -> None:
        """Raise if more of the collection's files would be replaced or taken for gone than these files share."""
        places, given = {source.place for source in sources}, {file.origin: file for file in files}
        held = {each.origin or name: each for name, each in self.stored.items()}
        own = {each.origin for each in self.stored.values() if each.place in places}
        others = {origin: each for origin, each in held.items() if origin not in own}
        doubtful = [given[origin] for origin in others if origin in given]
        missing = sum(
            1
            for origin, each in others.items()
            if each.origin
            and any(source.covers(origin) for source in sources)
            and not any(source.may_hold(origin) for source in sources)
        )
        shared, replaced = len(own), list[str]()
        for number, file in enumerate(doubtful):
            if shared >= missing + len(replaced) + len(doubtful) - number:
                return
            if self._is_version_of(file, held[file.origin]):
                shared += 1
            else:
                replaced.append(file.origin)
        if shared < missing + len(replaced):
            raise InvalidInput(_refusal(sources[0].collection, replaced, missing))

    def _is_version_of(self, file: File, stored: Stored) -> bool:
        with suppress(OSError):
            if not has_rows(file.origin) and file_content(file, self.tags) == stored.content:
                return True
        known = (each for each in islice(self._documents(file), _ROWS_READ) if each.source_id in self.stored)
        return any(
            _alike(each.text, self.client.document(self.stored[each.source_id].id).text)
            for each in islice(known, _ROWS_COMPARED)
        )

    def _documents(self, file: File) -> Iterator[DocumentInput]:
        # What is wrong with a file is reported when it is read to be stored.
        with suppress(Exception):
            yield from (
                each for each in read_file(file.path, file.origin, self.rows) if isinstance(each, DocumentInput)
            )


def _alike(one: str, other: str) -> bool:
    """Whether most pairs of words in the shorter text are in the longer one."""
    shorter, longer = sorted((set(pairwise(["", *_WORD.findall(text.lower())])) for text in (one, other)), key=len)
    return one == other or 2 * len(shorter & longer) > len(shorter)


def _refusal(collection: str, replaced: Sequence[str], missing: int) -> str:
    harms = [f"overwrite {len(replaced):,} (such as {replaced[0]!r})"] if replaced else []
    harms += [f"take {missing:,} for gone"] if missing else []
    return (
        f"The collection {collection!r} seems to hold another folder's files: this would {' and '.join(harms)}. "
        f"Nothing was changed. Pass --collection with a new name to keep the two apart, or with {collection!r} "
        "if you do mean that one."
    )
