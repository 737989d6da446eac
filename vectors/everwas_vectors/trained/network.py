"""Runs a trained network in int8. It is converted on first use, and the result is kept in the cache."""

import hashlib
import logging
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from tokenizers import Tokenizer

from everwas.errors import InvalidInput
from everwas_vectors.embedders.onnx import open_session
from everwas_vectors.hub import ModelFiles, well_formed

log = logging.getLogger(__name__)

READER = Path(__file__).with_name("reader.npz")
SCREEN = Path(__file__).with_name("screen.npz")
JUDGE = Path(__file__).with_name("judge.npz")


class Base(NamedTuple):
    """A public model that training starts from."""

    model: str
    setting: str
    """The setting that names a copy of it."""
    start: int
    end: int

    def join(self, first: Sequence[int], second: Sequence[int]) -> list[int]:
        """Two texts' tokens as one input: one more comes before the first, and one after each."""
        return [self.start, *first, self.end, *second, self.end]


GRANITE = Base("ibm-granite/granite-embedding-107m-multilingual", "EVERWAS_READER_BASE_MODEL", 0, 2)
DEBERTA = Base("MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7", "EVERWAS_JUDGE_BASE_MODEL", 1, 2)


class Network:
    """The base encoder with a trained difference. Making one loads it, after fetching and converting it if need be."""

    def __init__(self, difference: Path, base: Base, cache: Path, copy: str | None = None) -> None:
        self._base = base
        files = ModelFiles(copy or base.model, base.setting)
        version = _digest(difference, Path(__file__).with_name("architectures.py"))
        model = cache / "models" / f"{difference.stem}-{version}.onnx"
        words = model.with_name(f"words-{str(np.load(difference)['base'])[:16]}.npy")
        try:
            self._tokenizer = _load_tokenizer(_required_file(files, "tokenizer.json"))
            model.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(model.with_suffix(".lock")):
                if not (model.exists() and words.exists()):
                    log.info("Fetching and converting the %s's model, which is done once.", difference.stem)
                    _convert(_required_file(files, "model.safetensors"), difference, model, words)
        except ValueError as error:
            raise InvalidInput(
                f"The {difference.stem} cannot be made from {copy or base.model!r}: {error}. "
                f"Unset {base.setting}, or set it to a copy of {base.model}."
            ) from error
        # Only the rows of words that occur are ever read into memory.
        self._words = np.load(words, mmap_mode="r")
        self._session = open_session(model)

    def tokenize(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids of a text's tokens, and their offsets in it."""
        encoding = self._tokenizer.encode(well_formed(text), add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def score(self, first: Sequence[int], second: Sequence[int], marks: Sequence[int]) -> NDArray[np.float32]:
        """The scores for each token of `Base.join(first, second)`, each of which has a mark."""
        ids = self._base.join(first, second)
        inputs = {
            "words": self._words[ids].astype(np.float32)[None],
            "places": np.arange(len(ids), dtype=np.int64),
            "marks": np.array(marks, dtype=np.int64),
        }
        scores: NDArray[np.float32] = self._session.run(None, inputs)[0][0]
        return scores


def _digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()[:16]


def _required_file(files: ModelFiles, name: str) -> Path:
    if found := files.find(name):
        return found
    raise ValueError(f"it has no {name}")


@cache
def _load_tokenizer(path: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _convert(*files: Path) -> None:
    # -P keeps the working directory, which may hold anything, off the import path.
    command = [sys.executable, "-P", "-m", "everwas_vectors.trained.conversion", *map(str, files)]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise ValueError(result.stderr.strip().rpartition("\n")[2] or "its conversion was stopped")
