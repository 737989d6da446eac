"""An embedder behind any endpoint that speaks OpenAI's protocol, such as OpenRouter or Ollama."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import httpx
from pydantic import BaseModel, Field, ValidationError

from everwas.errors import InvalidInput, Unavailable
from everwas_vectors.hub import well_formed

DEFAULT_BASE_URL = "https://api.openai.com/v1"
QUERY_TIMEOUT = httpx.Timeout(4, connect=2)
RECORD_TIMEOUT = httpx.Timeout(120, connect=10)
_TEXTS_PER_REQUEST = 32
_CHARACTERS_PER_REQUEST = 60_000

_REFUSALS = (400, 413, 422)
_REMEDIES = {
    401: "Check EVERWAS_EMBEDDER_CREDENTIAL.",
    403: "Check EVERWAS_EMBEDDER_CREDENTIAL.",
    404: "Check EVERWAS_EMBEDDER_MODEL, and EVERWAS_EMBEDDER_BASE_URL, which mostly ends in /v1.",
}


class _Embedding(BaseModel):
    index: int
    # Finite, and small enough to be squared in single precision.
    embedding: list[Annotated[float, Field(gt=-1e15, lt=1e15)]]


class _Reply(BaseModel):
    data: list[_Embedding]


class OpenAIEmbedder:
    """Raises `InvalidInput` when the endpoint refuses a text, and `Unavailable` for every other failure.

    When `credential` gives None, OpenAI's own endpoint is sent `OPENAI_API_KEY`, and any other nothing.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        dimensions: int | None = None,
        credential: Callable[[], str | None],
    ) -> None:
        if not model.strip():
            raise InvalidInput("The openai embedder needs a model. Set EVERWAS_EMBEDDER_MODEL.")
        if dimensions is not None and dimensions < 1:
            raise InvalidInput(f"EVERWAS_EMBEDDER_DIMENSIONS must be at least 1, not {dimensions}.")
        self._model = model
        self._dimensions = dimensions
        self._credential = credential
        self._url = _embeddings_url(base_url or DEFAULT_BASE_URL)
        self._endpoint = f"The embedding endpoint at {self._url.netloc.decode()}"
        """How errors name it."""
        self._vector_length = dimensions
        self._client = httpx.Client()

    @property
    def name(self) -> str:
        return f"openai:{self._model}" + (f"@{self._dimensions}" if self._dimensions else "")

    def embed(self, texts: Sequence[str], *, query: bool = False) -> list[list[float]]:
        timeout = QUERY_TIMEOUT if query else RECORD_TIMEOUT
        # The protocol has no place for an empty text.
        sendable = [well_formed(text) or " " for text in texts]
        return [vector for batch in _batches(sendable) for vector in self._embed(batch, timeout)]

    def _embed(self, texts: list[str], timeout: httpx.Timeout) -> list[list[float]]:
        key = self._key()
        response = self._post(texts, key, timeout)
        if response.is_success:
            return self._vectors(response, len(texts))
        status = response.status_code
        message = _error_message(response, key)
        if status not in _REFUSALS:
            raise Unavailable(f"{self._endpoint} answered {status} ({message}). {_REMEDIES.get(status, '')}".strip())
        # The same statuses answer a wrong model or size. A text is to blame only if a plain one passes.
        if self._post(["hello"], key, timeout).is_success:
            raise InvalidInput(f"{self._endpoint} refused a text ({message}).")
        raise Unavailable(
            f"{self._endpoint} answered {status} ({message}). "
            "Check EVERWAS_EMBEDDER_MODEL and EVERWAS_EMBEDDER_DIMENSIONS."
        )

    def _key(self) -> str | None:
        key = self._credential()
        if key is None and self._url == _embeddings_url(DEFAULT_BASE_URL):
            key = os.environ.get("OPENAI_API_KEY", "").strip()
            if not key:
                raise Unavailable("OpenAI needs a key. Set OPENAI_API_KEY or EVERWAS_EMBEDDER_CREDENTIAL.")
        if key and not re.fullmatch(r"[!-~]+", key):
            raise Unavailable("The embedder's credential holds more than a key. Remove any other text from it.")
        return key

    def _post(self, texts: list[str], key: str | None, timeout: httpx.Timeout) -> httpx.Response:
        body: dict[str, Any] = {"model": self._model, "input": texts, "encoding_format": "float"}
        if self._dimensions:
            body["dimensions"] = self._dimensions
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        try:
            return self._client.post(self._url, json=body, headers=headers, timeout=timeout)
        except httpx.HTTPError as error:
            # The cause is dropped, as it holds the request and its headers.
            raise Unavailable(
                f"{self._endpoint} does not answer ({type(error).__name__}). "
                "Check the network and EVERWAS_EMBEDDER_BASE_URL."
            ) from None

    def _vectors(self, response: httpx.Response, count: int) -> list[list[float]]:
        try:
            items = sorted(_Reply.model_validate_json(response.content).data, key=lambda item: item.index)
        except ValidationError:
            raise Unavailable(
                f"{self._endpoint} did not reply with embeddings. Check EVERWAS_EMBEDDER_BASE_URL."
            ) from None
        if [item.index for item in items] != list(range(count)):
            raise Unavailable(f"{self._endpoint} did not reply with one embedding for each of {count} texts.")
        length = self._vector_length or len(items[0].embedding)
        for item in items:
            if not any(item.embedding):
                raise Unavailable(f"{self._endpoint} replied with an empty embedding.")
            if len(item.embedding) != length:
                raise Unavailable(
                    f"{self._endpoint} gave {len(item.embedding)} dimensions where {length} were expected. "
                    "Check EVERWAS_EMBEDDER_DIMENSIONS."
                )
        self._vector_length = length
        return [item.embedding for item in items]


def _embeddings_url(base_url: str) -> httpx.URL:
    try:
        url = httpx.URL(base_url)
    except httpx.InvalidURL:
        url = httpx.URL()
    # httpx logs each URL, so a URL may not carry a credential.
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise InvalidInput(
            "EVERWAS_EMBEDDER_BASE_URL must look like https://host/v1, with no password or query. "
            "Give the key through EVERWAS_EMBEDDER_CREDENTIAL."
        )
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/embeddings") + "/embeddings")


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    for text in texts:
        is_full = len(batch) == _TEXTS_PER_REQUEST or sum(map(len, batch)) + len(text) > _CHARACTERS_PER_REQUEST
        if batch and is_full:
            yield batch
            batch = []
        batch.append(text)
    if batch:
        yield batch


def _error_message(response: httpx.Response, key: str | None) -> str:
    """What the endpoint said, on one line, less every word that shares a stretch with the key."""
    try:
        error = response.json()["error"]
        message = str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, KeyError, TypeError):
        message = httpx.codes.get_reason_phrase(response.status_code)
    # Endpoints echo keys whole, cut short, or as their ends around a mask.
    stretches = {key[start : start + 6] for start in range(max(1, len(key) - 5))} if key else set()
    words = "".join(char if char.isprintable() else " " for char in message[:1000]).split()
    hidden = ["[key]" if "***" in word or any(part in word for part in stretches) else word for word in words]
    return " ".join(hidden)[:300].rstrip(".")
