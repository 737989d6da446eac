"""Runs mem0 with no LLM, in an environment of its own. Reads haystacks on standard input, and prints what it found."""

import json
import sys
import tempfile
import time
from contextlib import redirect_stdout

from mem0 import Memory


def run(haystacks: list[dict], folder: str) -> dict:
    memory = Memory.from_config(
        {
            # It is never called, but mem0 will not start without one.
            "llm": {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": "http://127.0.0.1:1"}},
            "embedder": {"provider": "huggingface", "config": {"model": "sentence-transformers/all-MiniLM-L6-v2"}},
            "vector_store": {"provider": "qdrant", "config": {"path": f"{folder}/qdrant", "embedding_model_dims": 384}},
            "history_db_path": f"{folder}/history.db",
        }
    )
    memory.search("warming up", filters={"user_id": "nobody"})
    storing, answers = 0.0, []
    for scope, haystack in enumerate(haystacks):
        began = time.perf_counter()
        for source, text in haystack["texts"]:
            memory.add(text, user_id=str(scope), metadata={"source": source}, infer=False)
        storing += time.perf_counter() - began
        for question in haystack["questions"]:
            began = time.perf_counter()
            found = memory.search(question, top_k=20, filters={"user_id": str(scope)})["results"]
            answers.append([1000 * (time.perf_counter() - began), [each["metadata"]["source"] for each in found]])
    return {"storing": storing, "answers": answers}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        outcome = run(json.load(sys.stdin), scratch)
    json.dump(outcome, sys.stdout)
