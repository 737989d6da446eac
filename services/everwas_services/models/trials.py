"""The smallest call that shows a model to work. None holds a user's text."""

from everwas.errors import Unavailable
from everwas.protocols import Extractor, Passage
from everwas_pipelines.llm.tasks import Llm
from everwas_services.spaces import Space


def embed(space: Space, patience: float = 5) -> None:
    if embeddings := space.embeddings:
        embeddings.wait_until_tried(patience)
        if embeddings.fault:
            raise Unavailable(embeddings.fault)
        embeddings.of_texts(["ready"])


def ask(llm: Llm | None) -> None:
    if llm:
        llm.categorise("It is raining.", {"Weather": "Rain and sunshine"}, lambda *tokens: None)


def extract(extractor: Extractor | None) -> None:
    try:
        if extractor:
            extractor.extract([Passage("It is raining.")])
    except Exception as error:
        raise Unavailable(f"The extractor failed with {type(error).__name__}.") from error
