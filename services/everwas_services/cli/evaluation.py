"""`everwas eval`: measures recall and latency on labelled questions, as a client of the API."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from everwas import Client, Hit, IndexLine
from everwas.errors import EverwasError, InvalidInput, NotFound
from everwas.selection import digest
from everwas_services.cli.options import open_client
from everwas_services.cli.output import AsJson, say, show

if TYPE_CHECKING:
    from everwas_pipelines.question_sets import Haystack, Question

_FEWEST_HITS = 20
_TOP_SESSIONS = 5
_DOCUMENTS_A_REQUEST = 100
_MESSAGES_A_REQUEST = 1000


def evaluate(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Labelled questions, or LoCoMo's or LongMemEval's file.")
    ],
    k: Annotated[int, typer.Option("--k", metavar="N", min=1, max=100, help="How many sources count.")] = 10,
    first: Annotated[int | None, typer.Option(metavar="N", min=1, help="Use only this many haystacks.")] = None,
    hops: Annotated[int, typer.Option(metavar="N", min=0, max=3, help="How far to walk the graph.")] = 1,
    scope: Annotated[
        str | None, typer.Option(metavar="SCOPE", help="Where to search, for a file of questions alone.")
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Leave what it stores, so that the next run is quick.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure recall and latency on labelled questions. Each haystack gets a scope of its own, erased afterwards."""
    from everwas_pipelines.question_sets import read_haystacks

    haystacks = list(islice(read_haystacks(file), first))
    if not haystacks or any(bool(haystack.size) == bool(scope) for haystack in haystacks):
        raise InvalidInput(
            "Give either `documents` or `sessions` with the questions, or --scope to ask a scope of yours."
        )
    scores = Scores(k, hops)
    with open_client() as client:
        if scope and not client.status(scope).records:
            raise NotFound("That scope has no records.")
        for number, haystack in enumerate(haystacks, 1):
            work = f"{haystack.size:,} to store, {len(haystack.questions):,} to ask"
            say(f"{number}/{len(haystacks)}: {work}", error=True)
            if scope:
                scores.ask(client, scope, haystack)
            else:
                scores.store_and_ask(client, haystack, keep=keep)
    report = scores.report()
    show(report, _describe_report(report), as_json)


def store_haystack(client: Client, scope: str, haystack: "Haystack") -> None:
    """Store it, and return once all of it is indexed and linked. What is there already is not stored again."""
    for start in range(0, len(haystack.documents), _DOCUMENTS_A_REQUEST):
        client.add_documents(haystack.documents[start : start + _DOCUMENTS_A_REQUEST], scope=scope)
    for chat in haystack.sessions:
        for start in range(0, len(chat.messages), _MESSAGES_A_REQUEST):
            client.add_messages(chat.id, chat.messages[start : start + _MESSAGES_A_REQUEST], scope=scope)
    status = client.wait(scope)
    if status.failed:
        raise EverwasError(f"{status.failed} steps failed, so the figures would be too low. {' '.join(status.errors)}")


def percentile(values: Sequence[float], share: float) -> float:
    """The value below which this share of the values lie."""
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


@dataclass
class Scores:
    """Gathers the measurements. Recall@k is the share of a question's gold sources among the first k returned."""

    k: int
    hops: int = 1
    stored: int = 0
    storing_seconds: float = 0
    milliseconds: list[float] = field(default_factory=list)
    degraded: set[str] = field(default_factory=set)
    samples: defaultdict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    """A value for each question, by the group and name under which the report gives their mean."""

    def store_and_ask(self, client: Client, haystack: "Haystack", *, keep: bool) -> None:
        """Store the haystack in a scope of its own, ask its questions, and erase it unless it is to be kept."""
        scope = f"eval/{digest(haystack.model_dump_json(exclude={'questions'}))}"
        is_new = not client.status(scope).records
        began = time.perf_counter()
        try:
            store_haystack(client, scope, haystack)
            if is_new:
                self.stored += haystack.size
                self.storing_seconds += time.perf_counter() - began
            self.ask(client, scope, haystack)
        finally:
            if not keep:
                client.erase("scope", scope)

    def ask(self, client: Client, scope: str, haystack: "Haystack") -> None:
        """Ask each question. A scope of the user's own is only traced, as a search would strengthen what it finds."""
        sessions = haystack.session_by_source
        for question in haystack.questions:
            options: dict[str, Any] = {
                "scope": scope,
                "limit": max(_FEWEST_HITS, self.k),
                "hops": self.hops,
                "asked_at": question.asked_at,
                "types": ["message", "chunk"] if haystack.size else None,
            }
            if haystack.size:
                began = time.perf_counter()
                client.search(question.text, **options)
                self.milliseconds.append(1000 * (time.perf_counter() - began))
            trace = client.trace(question.text, max_tokens=1_000_000, **options)
            if not haystack.size:
                self.milliseconds.append(trace.milliseconds["search"])
            self.degraded.update(trace.pack.degraded)
            if question.gold:
                self._score_recall(question, trace.pack.hits, trace.lists)
                self._score_sessions(question, trace.pack.hits, sessions)
            else:
                self.samples["unanswerable", "hits"].append(len(trace.pack.hits))

    def report(self) -> dict[str, Any]:
        """The figures, as `--json` prints them."""
        means = defaultdict[str, dict[str, float]](dict)
        for (group, name), values in sorted(self.samples.items()):
            # A channel that had no part in a search found nothing for it.
            count = len(self.samples["recall", "all"] if group.startswith("channel") else values)
            means[group][name] = round(sum(values) / count, 4)
        return {
            "k": self.k,
            "questions": len(self.milliseconds),
            **means,
            "milliseconds": {f"p{n}": round(percentile(self.milliseconds, n / 100), 1) for n in (50, 95)},
            "stored_a_second": round(self.stored / self.storing_seconds, 1) if self.stored else None,
            "degraded": sorted(self.degraded),
        }

    def _score_recall(
        self, question: "Question", hits: Sequence[Hit], channels: Mapping[str, Sequence[IndexLine]]
    ) -> None:
        gold = set(question.gold)
        found = _gold_among_first(hits, gold, self.k)
        self.samples["recall", "all"].append(len(found) / len(gold))
        self.samples["recall", "complete"].append(found == gold)
        self.samples["by_type", question.type].append(len(found) / len(gold))
        by_channel = {name: _gold_among_first(lines, gold, self.k) for name, lines in channels.items()}
        for name, own in by_channel.items():
            others = {source for other, sources in by_channel.items() if other != name for source in sources}
            self.samples["channel_alone", name].append(len(own) / len(gold))
            self.samples["channel_only", name].append(len((own & found) - others) / len(gold))

    def _score_sessions(self, question: "Question", hits: Sequence[Hit], sessions: Mapping[str, str | None]) -> None:
        gold = {sessions.get(source) for source in question.gold} - {None}
        if gold:
            first = list(dict.fromkeys(hit.session for hit in hits if hit.session))[:_TOP_SESSIONS]
            self.samples["sessions_at_5", "any"].append(not gold.isdisjoint(first))
            self.samples["sessions_at_5", "all"].append(gold.issubset(first))


def _describe_report(report: dict[str, Any]) -> str:
    p50 = report["milliseconds"]["p50"]
    p95 = report["milliseconds"]["p95"]
    lines = [f"{report['questions']:,} questions; a search takes {p50} ms at p50 and {p95} ms at p95."]
    if report["stored_a_second"]:
        lines.append(f"{report['stored_a_second']} documents or messages were stored a second.")
    if recall := report.get("recall"):
        complete = f"all of the evidence for {recall['complete']:.0%} of questions"
        lines.append(f"\nrecall@{report['k']} {recall['all']:.3f}; {complete}")
        lines += [f"  type {name}: {share:.3f}" for name, share in report["by_type"].items() if name]
        if sessions := report.get("sessions_at_5"):
            lines.append(f"Among the first 5 sessions: any gold one {sessions['any']:.3f}, all {sessions['all']:.3f}")
        lines.append(f"\n{'channel':20}{'alone':>7}{'only it':>9}")
        for name, alone in report.get("channel_alone", {}).items():
            lines.append(f"{name:20}{alone:7.3f}{report['channel_only'][name]:9.3f}")
    if unanswerable := report.get("unanswerable"):
        lines.append(f"\nA question with no gold gets {unanswerable['hits']:.1f} hits.")
    if report["degraded"]:
        lines.append(f"\nSome searches had to do without: {', '.join(report['degraded'])}.")
    return "\n".join(lines)


def _gold_among_first(found: Iterable[Hit | IndexLine], gold: set[str], k: int) -> set[str]:
    """The gold sources among the first k distinct ones. A record can also be named by its own id."""
    sources = dict.fromkeys(hit.id if hit.id in gold else hit.source_id or hit.id for hit in found)
    return gold.intersection(list(sources)[:k])
