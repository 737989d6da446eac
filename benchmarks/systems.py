"""The systems that `compare.py` sets side by side. Each stores a haystack, answers its questions, and goes on."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import bm25s
import numpy as np
import Stemmer
from instance import running

from everwas_pipelines.question_sets import Haystack, Question
from everwas_services.cli.evaluation import store_haystack
from everwas_services.local.downloads import spacy_models
from everwas_services.settings import load_settings
from everwas_vectors.embedders.onnx import OnnxEmbedder

HITS = 20
PEERS = Path(__file__).with_name("peers")

Search = Callable[[Question], Sequence[str]]


class Outcome(NamedTuple):
    storing: float
    """In seconds."""
    answers: list[tuple[float, Sequence[str]]]
    """For each question, the milliseconds that it took and the source ids found."""


def texts(haystack: Haystack) -> list[tuple[str, str]]:
    """For systems that take only text: each source id, with its text after its title or speaker."""
    written = [(each.source_id, f"{each.title}\n{each.text}") for each in haystack.documents]
    messages = [each for chat in haystack.sessions for each in chat.messages if each.content]
    return written + [(each.source_id, f"{each.name or each.role}: {each.content}") for each in messages]


def measured(haystacks: Sequence[Haystack], index: Callable[[Haystack], Search]) -> Outcome:
    storing, answers = 0.0, []
    for haystack in haystacks:
        began = time.perf_counter()
        search = index(haystack)
        storing += time.perf_counter() - began
        for question in haystack.questions:
            began = time.perf_counter()
            found = search(question)
            answers.append((1000 * (time.perf_counter() - began), found))
    return Outcome(storing, answers)


def everwas(haystacks: Sequence[Haystack]) -> Outcome:
    with running() as (client, _):

        def search(scope: str, question: Question) -> list[str]:
            hits = client.search(question.text, scope=scope, limit=HITS, asked_at=question.asked_at).hits
            return [hit.source_id for hit in hits]

        def index(haystack: Haystack) -> Search:
            store_haystack(client, scope := str(id(haystack)), haystack)
            return partial(search, scope)

        return measured(haystacks, index)


def dense(haystacks: Sequence[Haystack]) -> Outcome:
    embed = OnnxEmbedder().embed

    def index(haystack: Haystack) -> Search:
        sources, said = zip(*texts(haystack), strict=True)
        vectors = np.array(embed(said))
        return lambda question: [sources[n] for n in np.argsort(-vectors @ embed([question.text])[0])[:HITS]]

    return measured(haystacks, index)


def bm25(haystacks: Sequence[Haystack]) -> Outcome:
    tokens = partial(bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), show_progress=False)

    def index(haystack: Haystack) -> Search:
        (sources, said), model = zip(*texts(haystack), strict=True), bm25s.BM25()
        model.index(tokens(list(said)), show_progress=False)
        best = partial(model.retrieve, k=min(HITS, len(said)), show_progress=False)
        return lambda question: [sources[n] for n in best(tokens(question.text)).documents[0]]

    return measured(haystacks, index)


def mem0(haystacks: Sequence[Haystack]) -> Outcome:
    plain = [{"texts": texts(each), "questions": [one.text for one in each.questions]} for each in haystacks]
    with tempfile.TemporaryDirectory() as home:
        printed = subprocess.run(
            [mem0_python(), PEERS / "mem0_runner.py"],
            input=json.dumps(plain).encode(),
            env=os.environ | {"MEM0_TELEMETRY": "False", "MEM0_DIR": home},
            stdout=subprocess.PIPE,
            check=True,
        ).stdout
    return Outcome(**json.loads(printed))


def mem0_python() -> Path:
    """Its environment is kept in Everwas's cache. It gets Everwas's copy of the spaCy model that it would fetch."""
    cache = load_settings().cache
    venv, uv = cache / "mem0", [Path(sys.executable).with_name("uv"), "--system-certs", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv, "--requirements", PEERS / "mem0.txt"], check=True)
    site, model = next(venv.glob("lib/*/site-packages")), spacy_models(cache)["en"]
    if not (package := site / "en_core_web_sm").exists():
        name = f"en_core_web_sm-{json.loads((model / 'meta.json').read_bytes())['version']}"
        shutil.copytree(model, package / name)
        shutil.copy(model / "meta.json", package)
        loader = "import spacy\nload = lambda **more: spacy.util.load_model_from_init_py(__file__, **more)"
        (package / "__init__.py").write_text(loader)
        (site / f"{name}.dist-info").mkdir()
        (site / f"{name}.dist-info/METADATA").write_text(f"Name: en_core_web_sm\nVersion: {name.split('-')[1]}\n")
    return venv / "bin/python"


SYSTEMS = {"Everwas": everwas, "mem0": mem0, "Dense": dense, "BM25": bm25}
