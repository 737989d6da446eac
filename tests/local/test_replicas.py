"""Two replicas and two workers on one Neo4j and one Qdrant engine."""

import subprocess
import time
from contextlib import ExitStack

import pytest

from chats import user
from everwas import Client, Unauthorized
from harness import EVERWAS, Service, environment, eventually, everwas, found
from sharing import hosted_index


@pytest.fixture
def fleet(spare, spare_neo4j, tmp_path):
    with ExitStack() as stack:
        settings = spare_neo4j | stack.enter_context(hosted_index(tmp_path / "vectors"))
        settings |= {"extractor": "sharing:Stalling", "test_readers": tmp_path / "readers", "judge": "none"}
        settings |= {"admin_key": "a" * 32, "lease_seconds": 3, "bulk_work": False}
        # This scheme routes and keeps bookmarks, as on a cluster.
        settings["neo4j_url"] = settings["neo4j_url"].replace("bolt:", "neo4j:")
        replicas, workers = [], {}
        for name in ("a", "b"):
            (tmp_path / name).mkdir()
            replicas.append(stack.enter_context(Service(tmp_path / name, backup_hours=24, **settings)))
            env = environment(**settings, data=tmp_path / f"worker-{name}")
            worker = stack.enter_context(subprocess.Popen([EVERWAS, "worker"], env=env, stdout=subprocess.PIPE))
            stack.callback(worker.terminate)
            workers[worker.pid] = worker
        assert all(b"is working" in each.stdout.readline() for each in workers.values())
        stray = everwas("worker", **settings, data=tmp_path / "stray", embedder="none")
        assert "same EVERWAS_EMBEDDER" in stray.stderr
        yield replicas, workers


def test_writes_leases_schedules_and_models_hold_across_processes(fleet, tmp_path, spare, endpoint):
    replicas, workers = fleet
    key = replicas[0].new_key(owner="team")
    one, other = clients = [Client(each.url, key) for each in replicas]
    for n in range(6):
        clients[n % 2].remember(text := f"Locker L{n} is blue.")
        assert found(clients[1 - n % 2], f"L{n}")[0] == text
    assert other.feedback("good", search=one.search("L3", limit=1).id).ratings[0].text == "Locker L3 is blue."

    run = one.add_documents([{"source_id": str(n), "text": f"Parcel ZK{n} was weighed."} for n in range(20)]).run
    readers = tmp_path / "readers"
    (holder,) = eventually(lambda: readers.exists() and readers.read_text().split())
    time.sleep(5)
    assert readers.read_text().split() == [holder], "a living worker keeps its lease"
    workers.pop(int(holder)).kill()
    assert other.wait_for_run(run.id).status == "done"
    assert readers.read_text().split() == [holder, *map(str, workers)]
    status = other.wait()
    assert (status.records, status.indexed, status.failed) == (26, 26, 0)

    one.add_messages("old", [user("Good morning.") | {"occurred_at": "2020-01-01"}])
    one.set_schedule("retention", "expire", every_hours=24, options={"days": 30, "keep_memories": False})
    assert eventually(lambda: next(other.schedules()).counts) == {"expired": 1}

    admin, admin_elsewhere = (Client(each.url, each.admin_key) for each in replicas)
    assert [each.name for each in admin.chores()] == ["backup"], "a worker that lacks the setting leaves it alone"
    endpoint.key = None
    name = admin.choose_model("embedding", "openai", endpoint.model, base_url=endpoint.base_url).name
    eventually(lambda: (state := admin_elsewhere.index_state()).serving == name and not state.rebuilding)
    hits = other.search("parcel locker", limit=100, explain=True).hits
    assert ["dense" in hit.explanation.ranks for hit in hits] == [True] * 26

    admin.revoke_key(next(admin.keys("team")).id)
    with pytest.raises(Unauthorized):
        other.status()
    (survivor,) = workers.values()
    survivor.terminate()
    assert survivor.wait(60) == 0


def test_a_worker_needs_shared_stores():
    assert "EVERWAS_QDRANT_URL" in everwas("worker").stderr
