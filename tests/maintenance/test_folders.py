"""Each folder here was written by an earlier release, with `scripts/keep_folder.py`, and must open whole."""

import json
import tarfile
from pathlib import Path

import pytest

from everwas import Client
from everything import content
from folders import holding
from harness import Service, eventually, found


def lost(old, new):
    """The lines of an earlier export that no line of a later one holds in full."""

    def holds(later, earlier):
        if isinstance(earlier, dict) and isinstance(later, dict) and "addresses" in earlier:
            # A document's header may give it more.
            later = later | {"addresses": [each for each in later.get("addresses", ()) if each in earlier["addresses"]]}
        if isinstance(earlier, dict):
            return isinstance(later, dict) and all(holds(later.get(key), value) for key, value in earlier.items())
        if isinstance(earlier, list) and earlier and isinstance(earlier[0], dict):
            return all(any(holds(each, item) for each in later or ()) for item in earlier)
        return later == earlier

    return [json.dumps(line) for line in old if not any(holds(each, line) for each in new)]


@pytest.mark.parametrize("archive", sorted(Path(__file__).with_name("folders").iterdir()), ids=lambda path: path.name)
def test_a_data_folder_of_an_earlier_release_opens_whole(archive, tmp_path):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    key, before = ((tmp_path / name).read_text() for name in ("key", "export.jsonl"))
    assert holding(tmp_path / "data", b"Wexlorn")
    with Service(tmp_path, judge="none", distil_after=0) as service, Client(service.url, key) as client:
        status = client.wait()
        assert (status.failed, status.indexed) == (0, status.records)
        assert lost(content(before)[:-1], content(service.http(key).get("/v1/export").text)) == []

        home = {"query": "Where does Oren live?", "scope": "s", "types": ["memory"], "limit": 1}
        assert found(client, **home) == ["Oren moved to Ghent."]
        assert found(client, **home, as_of="2025-02-01") == ["Oren lives in Porto."]
        assert found(client, "sum of a cart", "source_id", scope="s", types=["code"]) == ["cart.py"]
        (id,) = found(client, **home, field="id")
        eventually(lambda: found(client, id, "id", only_relevant=True) == [id])
        assert found(client, "oars", scope="mended", types=["message"]) == ["The oars are in the loft."]
        assert found(client, "quince", scope="padded ") == ["The quince is ripe."]
        assert client.remember("Oren moved to Ghent.", scope="s").outcome == "duplicate"
        assert client.add_messages("chat", [{"role": "user", "content": "And the hook?"}], scope="s").appended == 1

        client.add_messages("late", [{"role": "user", "content": "I am allergic to walnuts."}], scope="new")
        assert client.wait().failed == 0 and not list(client.memories(scope="new")), "distilling is left to an ending"
        assert "walnuts" in client.end_session("late", scope="new").memories[0].text
    assert holding(service.data, b"Wexlorn") == [], "what that release erased leaves the disk at the first stop"
