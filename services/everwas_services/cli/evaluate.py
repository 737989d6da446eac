"""`everwas eval`."""

import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from everwas import Client
from everwas.errors import InvalidInput, NotFound
from everwas.selection import digest
from everwas_services.cli.output import AsJson, say, show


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
    from everwas_pipelines import question_sets
    from everwas_services.cli.evaluation import Scores, store_haystack

    haystacks, scores = list(islice(question_sets.read_haystacks(file), first)), Scores(k, hops)
    if not haystacks or any(bool(each.size) == bool(scope) for each in haystacks):
        raise InvalidInput(
            "Give either `documents` or `sessions` with the questions, or --scope to ask a scope of yours."
        )
    with Client(local_days=True) as client:
        if scope and not client.status(scope).records:
            raise NotFound("That scope has no records.")
        for number, haystack in enumerate(haystacks, 1):
            say(
                f"{number}/{len(haystacks)}: {haystack.size:,} to store, {len(haystack.questions):,} to ask", error=True
            )
            name = scope or f"eval/{digest(haystack.model_dump_json(exclude={'questions'}))}"
            with ExitStack() as afterwards:
                if not scope:
                    new, began = not client.status(name).records, time.perf_counter()
                    if not keep:
                        afterwards.callback(client.erase, "scope", name)
                    store_haystack(client, name, haystack)
                    scores.stored += new * haystack.size
                    scores.storing_seconds += new * (time.perf_counter() - began)
                for question in haystack.questions:
                    scores.ask(client, name, question, haystack)
    show(report := scores.report(), _told(report), as_json)


def _told(report: dict[str, Any]) -> str:
    k, taken = report["k"], report["milliseconds"]
    lines = [
        f"{report['questions']:,} questions; a search takes {taken['p50']} ms at p50 and {taken['p95']} ms at p95."
    ]
    if report["stored_a_second"]:
        lines.append(f"{report['stored_a_second']} documents or messages were stored a second.")
    if recall := report.get("recall"):
        lines.append(f"\nrecall@{k} {recall['all']:.3f}; all of the evidence for {recall['complete']:.0%} of questions")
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
