"""`everwas eval`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from everwas import Client
from everwas.errors import InvalidInput, NotFound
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
    from everwas_pipelines.question_sets import read_haystacks
    from everwas_services.cli.evaluation import Scores, describe_report

    haystacks = list(islice(read_haystacks(file), first))
    if not haystacks or any(bool(haystack.size) == bool(scope) for haystack in haystacks):
        raise InvalidInput(
            "Give either `documents` or `sessions` with the questions, or --scope to ask a scope of yours."
        )
    scores = Scores(k, hops)
    with Client(local_days=True) as client:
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
    show(report, describe_report(report), as_json)
