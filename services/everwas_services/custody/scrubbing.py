"""Takes what has been erased since an export or backup was made out of its lines."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from everwas_graph import exporting
from everwas_graph.instance import Owners
from everwas_graph.purging import Erasure, key
from everwas_pipelines.exports.fields import Fields
from everwas_pipelines.exports.reading import PART_OF
from everwas_pipelines.exports.rewriting import Line, relinked
from everwas_pipelines.exports.writing import line


def erased_since(header: Fields, erasures: Sequence[Erasure]) -> set[str]:
    """The keys of those erasures that a file with this header came before."""
    made_at = datetime.fromisoformat(header["made_at"])
    return {each for erasure in erasures if erasure.at >= made_at for each in erasure.keys}


class Scrubber:
    """The change for one file. A memory or session that an erasure only changed is given as it now is."""

    def __init__(self, owners: Owners, keys: set[str], owner: str = "") -> None:
        """`owner` is that of an export. A backup names its own."""
        self._owners, self._keys, self._owner = owners, keys, owner
        self._owner_erased = self._scope_erased = self._thing_erased = False
        self.changed = False
        self.scopes = 0
        """How many are left."""

    def __call__(self, kind: str, fields: Fields) -> Iterable[Line] | None:
        if kind == "owner":
            self._owner = fields["name"]
            self._owner_erased, self._scope_erased = self._has(), False
        elif kind == "scope":
            self._scope_erased = self._has("scope", fields["scope"])
            self.scopes += not self._scope_erased
        if is_thing := kind not in (*PART_OF, "version"):
            self._thing_erased = kind in ("memory", "session", "document", "note") and self._has(fields["id"])
        if not ((all_gone := self._owner_erased or self._scope_erased) or self._thing_erased):
            return None
        self.changed = True
        return self._current(kind, fields) if is_thing and not all_gone else ()

    def _has(self, *thing: str) -> bool:
        return key(self._owner, *thing) in self._keys

    def _current(self, kind: str, fields: Fields) -> Iterator[Line]:
        if kind not in ("memory", "session"):
            return
        reader = self._owners.tenant(self._owner).reader(fields["scope"])
        with reader.still():
            items = list(exporting.Pages(reader, kind).only(fields["id"]))
        for each, stored in items:
            yield each, relinked(each, json.loads(line(each, stored))[each])
