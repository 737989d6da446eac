"""The reader as the features use it: a turn is read once, and a request reads only so much."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from everwas.errors import EverwasError, Unavailable
from everwas.models.claims import Claim, Utterance
from everwas_pipelines.text.tokens import estimate_tokens
from everwas_services.models.understanding import ManagedReader

_REMEMBERED = 10_000
_LOADING_SECONDS = 2
_TOKENS_A_CALL = 40
"""What each text costs beside its own tokens: the turn before it, and a run of the model."""


class CachedReader:
    """A `ClaimReader` that remembers the claims of the latest texts, in this process."""

    def __init__(self, reader: ManagedReader) -> None:
        self.model = reader
        self._claims: OrderedDict[bytes, Sequence[Claim]] = OrderedDict()
        self._lock = threading.Lock()

    def load(self) -> None:
        self.model.load()

    def read(self, utterances: Sequence[Utterance]) -> Sequence[Sequence[Claim]]:
        found = {each: self.recall(each) for each in utterances}
        if unread := [each for each, claims in found.items() if claims is None]:
            new = dict(zip(unread, self.model.read(unread), strict=True))
            found |= new
            with self._lock:
                self._claims.update((_key(each), claims) for each, claims in new.items())
                while len(self._claims) > _REMEMBERED:
                    self._claims.popitem(last=False)
        return [found[each] or () for each in utterances]

    def recall(self, utterance: Utterance) -> Sequence[Claim] | None:
        """Its claims, if it was read lately."""
        key = _key(utterance)
        with self._lock:
            return self._claims.get(key)


@dataclass
class BoundedReader:
    """A `ClaimReader` for one request. What was read before is free, and other texts are read while `tokens` last.

    The rest get no claims, as all do if the model fails or is slow to load.
    """

    reader: CachedReader
    tokens: int
    fault: str | None = None
    """Why the model was not used."""

    def read(self, utterances: Sequence[Utterance]) -> Sequence[Sequence[Claim]]:
        found = {each: self.reader.recall(each) for each in utterances}
        chosen = []
        for each in (each for each, claims in found.items() if claims is None and self.tokens > _TOKENS_A_CALL):
            if (cost := _TOKENS_A_CALL + estimate_tokens(" ".join(each.text.split()))) <= self.tokens:
                self.tokens -= cost
                chosen.append(each)
        try:
            if chosen:
                if self.reader.model.is_loading(_LOADING_SECONDS):
                    raise Unavailable("The reader's model is still loading.")
                found |= zip(chosen, self.reader.read(chosen), strict=True)
        except EverwasError as error:
            self.fault = str(error)
            self.tokens = 0
        return [found[each] or () for each in utterances]


def _key(utterance: Utterance) -> bytes:
    return hashlib.sha256(ascii((utterance.role, utterance.before, utterance.text)).encode()).digest()
