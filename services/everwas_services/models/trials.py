"""The smallest call that shows a model to work. None holds a user's text."""

import numpy as np

from everwas._errors import Unavailable
from everwas._protocols import Extractor, Passage
from everwas_pipelines.llm.tasks import Llm
from everwas_services.spaces import Space


def embed(space: Space, patience: float = 5) -> None:
    if embeddings := space.embeddings:
        embeddings.wait_until_tried(patience)
        if embeddings.fault:
            raise Unavailable(embeddings.fault)
        embeddings.of_texts(["ready"])


def differ(old: Space, new: Space) -> bool:
    """Whether two models have one name, as when a server ignores the name that it is asked for."""
    if not (old.embeddings and new.embeddings and old.model == new.model):
        return False
    one, other = old.embeddings.of_query("ready"), new.embeddings.of_query("ready")
    if one is None or other is None:
        return False
    return one.shape != other.shape or bool(one[0] @ other[0] < 0.98 * np.linalg.norm(one) * np.linalg.norm(other))


def ask(llm: Llm | None) -> None:
    if llm:
        llm.categorise("It is raining.", {"Weather": "Rain and sunshine"}, lambda *tokens: None)


def extract(extractor: Extractor | None) -> None:
    try:
        if extractor:
            extractor.extract([Passage("It is raining.")])
    except Exception as error:
        raise Unavailable(f"The extractor failed with {type(error).__name__}.") from error
