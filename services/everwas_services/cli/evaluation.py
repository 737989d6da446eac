"""Measures recall and latency on labelled questions, as a client of the API."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from everwas import Client, Hit, IndexLine
from everwas.errors import EverwasError
from everwas_pipelines.question_sets import Haystack, Question

_HITS, _SESSIONS, _BATCH = 20, 5, 100


def store_haystack(client: Client, scope: str, haystack: Haystack) -> None:
    """Return once all of it is indexed and linked. What is there already is not stored again."""
    for start in range(0, len(haystack.documents), _BATCH):
        client.add_documents(haystack.documents[start : start + _BATCH], scope=scope)
    for chat in haystack.sessions:
        for start in range(0, len(chat.messages), 10 * _BATCH):
            client.add_messages(chat.id, chat.messages[start : start + 10 * _BATCH], scope=scope)
    if (status := client.wait(scope)).failed:
        raise EverwasError(f"{status.failed} steps failed, so the figures would be too low. {' '.join(status.errors)}")


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


@dataclass
class Scores:
    """Recall@k is the share of a question's gold sources among the first k distinct sources returned."""

    k: int
    hops: int = 1
    stored: int = 0
    storing_seconds: float = 0
    milliseconds: list[float] = field(default_factory=list)
    degraded: set[str] = field(default_factory=set)
    shares: defaultdict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))

    def ask(self, client: Client, scope: str, question: Question, haystack: Haystack) -> None:
        """In a scope of the user's own, it only traces, since a search would strengthen what it finds."""
        options: dict[str, Any] = {"scope": scope, "limit": max(_HITS, self.k), "hops": self.hops}
        options |= {"asked_at": question.asked_at, "types": ["message", "chunk"] if haystack.size else None}
        if haystack.size:
            began = time.perf_counter()
            client.search(question.text, **options)
            self.milliseconds.append(1000 * (time.perf_counter() - began))
        trace = client.trace(question.text, max_tokens=1_000_000, **options)
        if not haystack.size:
            self.milliseconds.append(trace.milliseconds["search"])
        self.degraded.update(trace.pack.degraded)
        if not (gold := set(question.gold)):
            self.shares["unanswerable", "hits"].append(len(trace.pack.hits))
            return
        found = gold & _first(trace.pack.hits, gold, self.k)
        self.shares["recall", "all"].append(len(found) / len(gold))
        self.shares["recall", "complete"].append(found == gold)
        self.shares["by_type", question.type].append(len(found) / len(gold))
        had = {name: _first(lines, gold, self.k) & gold for name, lines in trace.lists.items()}
        for name, own in had.items():
            others = {id for other, ids in had.items() if other != name for id in ids}
            self.shares["channel_alone", name].append(len(own) / len(gold))
            self.shares["channel_only", name].append(len((own & found) - others) / len(gold))
        places = haystack.places
        if sessions := {place for id in gold if (place := places.get(id))}:
            first = list(dict.fromkeys(hit.session for hit in trace.pack.hits if hit.session))[:_SESSIONS]
            self.shares["sessions_at_5", "any"].append(not sessions.isdisjoint(first))
            self.shares["sessions_at_5", "all"].append(sessions.issubset(first))

    def report(self) -> dict[str, Any]:
        means = defaultdict[str, dict[str, float]](dict)
        for (group, name), values in sorted(self.shares.items()):
            # A channel that had no part in a search found nothing for it.
            count = len(self.shares["recall", "all"] if group.startswith("channel") else values)
            means[group][name] = round(sum(values) / count, 4)
        return {
            "k": self.k,
            "questions": len(self.milliseconds),
            **means,
            "milliseconds": {f"p{n}": round(percentile(self.milliseconds, n / 100), 1) for n in (50, 95)},
            "stored_a_second": round(self.stored / self.storing_seconds, 1) if self.stored else None,
            "degraded": sorted(self.degraded),
        }


def _first(found: Iterable[Hit | IndexLine], gold: set[str], k: int) -> set[str]:
    """A record with no source id can be named by its own."""
    return set(list(dict.fromkeys(each.id if each.id in gold else each.source_id or each.id for each in found))[:k])
