"""Keeps erased words out of a session whose client sends its history again."""

import json
from collections.abc import Sequence
from dataclasses import replace

from everwas_graph import erasure
from everwas_graph.handles import Transaction
from everwas_graph.records import Draft

_SAID_AGAIN_UP_TO = 12
"""A message of no more characters, such as "yes", is more likely new than a copy of one that was erased."""


def without_erased(tx: Transaction, erased: Sequence[str] | None, drafts: Sequence[Draft]) -> list[Draft]:
    """The drafts, with each copy of one of the `erased` messages reading as that one now does.

    A copy gets a new id on another branch or after a clearing, but it has the same fingerprint.
    """
    stored = erasure.erased_messages(tx, erased) if erased and drafts else {}

    def kept_out(draft: Draft) -> Draft:
        old = stored.get(draft.more["prints"][0])
        if old is None or 0 < len(draft.text) <= _SAID_AGAIN_UP_TO:
            return draft
        fields = {name: old[name] for name in ("text", "payload", "format", "searchable", "tags")}
        metadata = json.loads(old["metadata"])
        more = {**draft.more, "prints": old["prints"], "redacted": True}
        return replace(draft, **fields, metadata=metadata, more=more)

    return list(map(kept_out, drafts))
