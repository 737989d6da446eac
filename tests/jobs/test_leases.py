"""The job queue: leases, revisions, and waiting for a step."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from everwas.selection import Access
from everwas_graph import jobs
from everwas_graph.handles import Tenant
from everwas_graph.jobs import Leases
from everwas_graph.maintenance.instance import ScheduledRun, ScheduleStore
from everwas_graph.schema import migrate
from everwas_services.jobs.workers import Step, Workers


@pytest.fixture
def writer(spare):
    migrate(spare)
    return Tenant(spare, Access("owner", "name")).writer("s")


def enqueue(writer, *ids, priority="live"):
    writer.transaction(lambda tx: jobs.enqueue(tx, ids, ["index"], priority))


def take(queue, priority="live"):
    return queue.take("index", priority, 10)


def clear(writer, taken):
    """Finish the jobs, and return how many are then pending."""
    writer.transaction(lambda tx: jobs.clear(tx, taken))
    return jobs.backlog(writer.reader()).pending


def test_no_job_is_given_to_two_workers(spare, writer):
    enqueue(writer, *map(str, range(60)), priority="bulk")

    def drain(name):
        queue = Leases(spare, name)
        taken = []
        while batch := take(queue, "bulk"):
            taken += batch
        return taken

    assert take(Leases(spare, "live lane")) == []
    with ThreadPoolExecutor(4) as pool:
        all_taken = [job for taken in pool.map(drain, "abcd") for job in taken] + drain("last")
    assert sorted(int(job.record) for job in all_taken) == list(range(60))
    assert clear(writer, all_taken) == 0


def test_a_write_during_the_work_means_it_is_done_again(spare, writer):
    queue = Leases(spare, "a")
    enqueue(writer, "r")
    first = take(queue)
    enqueue(writer, "r")
    assert take(queue) == []
    assert clear(writer, first) == 1
    assert clear(writer, take(queue)) == 0


def test_a_worker_that_outlasts_its_lease_has_its_work_done_again(spare, writer):
    enqueue(writer, "r")
    slow = take(Leases(spare, "slow", seconds=0))
    assert clear(writer, take(Leases(spare, "quick"))) == 0
    assert clear(writer, slow) == 1


def test_a_restart_frees_only_its_own_leases(spare, writer):
    for name in ("a", "b"):
        enqueue(writer, name)
        take(Leases(spare, name))
    restarted = Leases(spare, "a")
    restarted.release_all()
    assert [job.record for job in take(restarted)] == ["a"]


def test_a_tenants_statement_must_name_the_owner(writer):
    with pytest.raises(ValueError, match="owner"):
        writer.reader().rows("MATCH (r:Record) RETURN r.text")
    assert writer.reader().rows("RETURN $owner AS owner", owner="someone else") == [{"owner": "owner"}]


def test_a_run_reports_nothing_for_a_schedule_that_was_replaced_meanwhile(spare):
    schedules = ScheduleStore(spare)
    due = ScheduledRun("ana", "nightly", "decay", "{}", "key")
    schedules.put(due, 24)
    running = schedules.claim()
    schedules.delete("ana", "nightly")
    schedules.put(due, 24)
    schedules.finish(running, {"archived": 1}, None, again=False)
    assert schedules.list_schedules("ana", None, 1)[0]["counts"] is None and schedules.claim().name == "nightly"


def test_waiting_for_a_large_batch_does_not_ask_after_each_of_its_records(spare, writer, monkeypatch):
    ids = [str(n) for n in range(2000)]
    looks = []
    unfinished_steps = jobs.unfinished_steps
    monkeypatch.setattr(jobs, "unfinished_steps", lambda *asked: looks.append(1) or unfinished_steps(*asked))
    enqueue(writer, *ids)
    one_by_one = Step(lambda *_: None, batch_size=1)
    workers = Workers(Leases(spare, "a"), {"index": one_by_one}, one_by_one, bulk=False)
    workers.start()
    try:
        workers.wait_for(writer, ids, ["index"], seconds=2)
    finally:
        workers.stop()
    assert 0 < len(looks) <= 5
