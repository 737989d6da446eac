"""Runs name the files that a loader could not read."""

import pytest

from everwas import InvalidInput
from harness import put


def test_failures_join_a_run_without_their_secrets_and_go_with_an_erased_document(client):
    stored = put(client, ("a.md", "A", "Restart the queue."), ("b.md", "B", "Drain the pool."))
    token = "ghp_" + "a1B2" * 9
    causes = {"b.md": "it is\nnot text", "c.pdf": f"it stopped at {token}"}
    for _ in range(2):
        run = client.add_failures(causes, scope="s", run=stored.run.id)
    assert (run.status, run.created, run.failed) == ("failed", 2, 2)
    assert run.failures[0].model_dump() == {"source_id": "b.md", "cause": "it is not text", "stored": False}
    assert token not in run.model_dump_json()
    with pytest.raises(InvalidInput, match="in the scope 's'"):
        client.add_failures(causes, scope="other", run=run.id)
    client.erase("document", stored.documents[1].id)
    assert [each.source_id for each in client.run(run.id).failures] == ["c.pdf"]
