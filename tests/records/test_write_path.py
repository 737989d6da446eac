"""The one write path: what it guarantees, and that no model or long scan holds a scope's lock.

The parts are wired in this process, so that a test can act at the moment when the judge is called.
"""

import ast
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest

import everwas_graph
import everwas_services
from everwas.errors import Unavailable
from everwas.models.documents import DocumentsInput
from everwas.models.handoffs import EndInput
from everwas.models.memories import CategoryInput, FactInput, MemoriesInput, MemoryInput, MemoryUpdate, MergeInput
from everwas.models.sessions import AppendInput, SyncInput
from everwas.selection import Access
from everwas_graph import jobs, records
from everwas_graph.database import Database
from everwas_graph.handles import Tenant, holds_lock
from everwas_graph.records import Draft
from everwas_pipelines import chat, distilling
from everwas_pipelines.distilling import Distillate, Learned
from everwas_services.app import wire
from everwas_services.documents.service import add_documents
from everwas_services.memories.categories import create_category
from everwas_services.memories.queries import get_memory
from everwas_services.records import redaction
from everwas_services.records.write import write
from everwas_services.sessions import messages
from everwas_services.sessions.service import end_session
from everwas_services.settings import load_settings
from harness import eventually
from judges import Interrupted

TOKEN = "ghp_" + "Zq7Lm2Xc9Vb4" * 3
PATIENCE = 120


@pytest.fixture(scope="module")
def database(spare_neo4j):
    with closing(Database(spare_neo4j["neo4j_url"], "neo4j", spare_neo4j["neo4j_password"])) as database:
        database.write("MATCH (n) DETACH DELETE n")
        yield database


@pytest.fixture(scope="module")
def services(database, tmp_path_factory):
    settings = load_settings(data=tmp_path_factory.mktemp("write"), judge="judges:Interrupted", extractor="none")
    with ExitStack() as stack:
        services = wire(settings, lambda: database, stack, admin_key="admin" * 8, holder="test")
        services.spaces.serving.embeddings.wait_until_tried(PATIENCE)
        yield services


@pytest.fixture
def tenant(services, database, owner):
    return Tenant(database, Access(owner, "Ines"))


@pytest.fixture
def memories(services):
    return services.memories


@pytest.fixture
def add(memories, tenant):
    """Adds a memory, said on a day of March, and returns its id."""

    def add(text, day=None, **fields):
        said = day and datetime(2025, 3, day, 12, tzinfo=UTC)
        reply, _ = memories.add(tenant, MemoryInput(text=text, occurred_at=said, **fields))
        assert reply.judged
        return reply.stored_as

    return add


@pytest.fixture
def while_judging(monkeypatch):
    """Runs `operation`, holds the judge up at its first question about `word`, and runs `meanwhile` to its end."""

    def run(operation, word, meanwhile):
        reached = threading.Event()
        released = threading.Event()

        def hold_up(pairs):
            if word in str(pairs) and not reached.is_set():
                reached.set()
                released.wait(2 * PATIENCE)

        monkeypatch.setattr(Interrupted, "before", staticmethod(hold_up))
        with ThreadPoolExecutor(2) as pool:
            try:
                first = pool.submit(operation)
                assert reached.wait(PATIENCE)
                second = pool.submit(meanwhile).result(PATIENCE)
            finally:
                released.set()
            return first.result(PATIENCE), second

    return run


def successors(tenant, ids):
    return [get_memory(tenant, id).superseded_by for id in ids]


@pytest.mark.parametrize("name", ["add", "batch", "edit", "restore", "merge"])
def test_another_write_to_the_scope_completes_while_the_judge_runs(name, memories, tenant, add, while_judging):
    # The deleted memory and the old one have never been compared.
    deleted = add("The port is 8020.", 2)
    memories.delete(tenant, deleted)
    old = add("The port is 8019.", 1)
    notes = [add("Tea is hot.", 3), add("Ice is cold.", 3)]
    new = "The port is 8020."
    operation = {
        "add": lambda: memories.add(tenant, MemoryInput(text=new)),
        "batch": lambda: memories.add_many(tenant, MemoriesInput(memories=[{"text": new}])),
        "edit": lambda: memories.update(tenant, notes[0], MemoryUpdate(text=new)),
        "restore": lambda: memories.restore(tenant, deleted),
        "merge": lambda: memories.merge(tenant, MergeInput(ids=notes, text=new)),
    }[name]
    turn = AppendInput(messages=[{"role": "user", "content": "Hello."}])

    _, appended = while_judging(operation, "8020", lambda: messages.append(tenant, "chat", turn))

    assert appended.appended == 1
    assert get_memory(tenant, get_memory(tenant, old).superseded_by).text == new


@pytest.mark.parametrize(("held_day", "overtaking_day"), [(2, 3), (3, 2)])
def test_a_write_that_is_overtaken_is_judged_against_the_newcomer(held_day, overtaking_day, tenant, add, while_judging):
    first = add("The port is 8019.", 1)
    held, overtaking = while_judging(
        lambda: add("The port is 8020.", held_day), "8020", lambda: add("The port is 8021.", overtaking_day)
    )
    second, third = (held, overtaking) if held_day < overtaking_day else (overtaking, held)
    assert successors(tenant, [first, second, third]) == [second, third, None]


def test_racing_contradictions_give_the_timeline_of_their_dates_and_none_is_left_to_a_job(monkeypatch, tenant, add):
    days = [5, 12, 2, 8, 10, 1, 7, 3, 11, 6, 9, 4]
    askers = set()
    monkeypatch.setattr(Interrupted, "before", staticmethod(lambda _: askers.add(threading.current_thread().name)))
    with ThreadPoolExecutor(len(days), "client") as pool:
        by_day = dict(zip(days, pool.map(lambda day: add(f"The port is {8000 + day}.", day), days), strict=True))
    ids = [by_day[day] for day in sorted(days)]
    assert successors(tenant, ids) == [*ids[1:], None]
    assert {name.partition("_")[0] for name in askers} == {"client"}


def test_a_write_that_is_always_overtaken_leaves_its_judging_to_the_job(monkeypatch, tenant, add):
    ids = [add("The port is 8001.", 1)]
    days = count(2)
    askers = []

    def overtake(pairs):
        if "9999" in str(pairs):
            askers.append(threading.current_thread())
            if threading.current_thread() is threading.main_thread():
                day = next(days)
                ids.append(add(f"The port is {8000 + day}.", day))

    monkeypatch.setattr(Interrupted, "before", staticmethod(overtake))
    last = add("The port is 9999.", 28)
    assert askers[-1] is not threading.main_thread() and len(ids) < 10
    assert successors(tenant, [*ids, last]) == [*ids[1:], last, None]


def test_a_memory_is_sorted_by_the_embedder_as_it_is_stored(tenant, add):
    create_category(tenant, CategoryInput(name="Food", description="Meals, cooking and recipes"))
    assert get_memory(tenant, add("I cook lentil soup for dinner.")).category == "Food"


def test_a_model_that_is_called_under_the_lock_raises(services, memories, tenant):
    calls = [
        lambda _: memories.judge.model.compare([("a is b", "a is c")]),
        lambda _: services.spaces.serving.embeddings.embed_texts(["a"]),
        lambda _: tenant.reader("default").count_usage("default", 1, 1),
    ]
    for call in calls:
        with pytest.raises(RuntimeError, match="under a scope's lock"):
            tenant.writer(None).transaction(call)


def test_a_caller_that_forgets_still_stores_a_record_redacted_and_with_its_jobs(tenant):
    said = f"Use {TOKEN}."
    labels = {"author": TOKEN, "source_id": TOKEN, "tags": [TOKEN], "metadata": {"password": "tr0ub4dorHorse"}}
    payload = f'{{"role": "user", "content": "{said}"}}'
    draft = Draft(id="a", type="message", parent="chat", text=said, payload=payload, headings=(TOKEN,), **labels)
    stored = "MATCH (r:Record {owner: $owner, id: 'a'}) RETURN properties(r)"

    def store(tx):
        tx.put([draft])
        rows = tx.rows(stored)
        steps = jobs.unfinished_steps(tx, ["a"], ["index", "link"])
        tx.edit({"a": {"text": f"Now {TOKEN}."}})
        return str([rows, tx.rows(stored)]), set(steps)

    properties, steps = write(tenant.writer(None), store)
    assert "Now [REDACTED:" in properties and TOKEN not in properties and "tr0ub4dor" not in properties
    assert steps == {"index", "link"}
    with pytest.raises(ValueError, match=r"Write\.edit"):
        tenant.writer(None).transaction(lambda tx: records.amend(tx, {"a": {"text": said}}))


@pytest.mark.parametrize(
    ("subject", "predicate"), [("billing-db", "password"), ("billing-db", "has_password"), ("The wifi password", "is")]
)
def test_the_rest_of_a_fact_shows_that_its_object_is_a_secret(subject, predicate, memories, tenant):
    reply, _ = memories.add(tenant, FactInput(subject=subject, predicate=predicate, object="tr0ub4dorHorse"))
    assert reply.redacted == {"password": 1} and "tr0ub4dor" not in reply.model_dump_json()


def test_a_secret_that_only_distilling_shows_is_kept_out_of_the_handoff_too(monkeypatch, services, tenant):
    retold = "Log in, where the password is tr0ub4dorHorse."
    found = Distillate(summary=retold, what=retold, next=(Learned(retold, "note", 0),), artifacts=(retold,))
    monkeypatch.setattr(distilling, "distil", lambda *_, **__: found)
    messages.append(tenant, "chat", AppendInput(messages=[{"role": "user", "content": "Can you log in?"}]))
    reply, _ = end_session(tenant, services.workers, "chat", EndInput(wait=True))
    assert reply.handoff.next == [each.text for each in reply.memories if each.open_item] != []
    assert "tr0ub4dor" not in reply.model_dump_json()


def test_a_turn_waits_for_a_reader_that_is_down_and_is_then_read_once(monkeypatch, services, tenant):
    asked = []
    read = services.claim_reader.read

    def down_at_first(utterances):
        asked.append([each.text for each in utterances if each.role == "user"])
        if len(asked) == 1:
            raise Unavailable("The reader is down.")
        return read(utterances)

    monkeypatch.setattr(services.claim_reader, "read", down_at_first)
    said = ["I am allergic to walnuts.", "Thanks!"]
    for text in said:
        messages.append(tenant, "chat", AppendInput(messages=[{"role": "user", "content": text}]))
        eventually(lambda: not jobs.any_pending(tenant.reader(None)))
    assert list(filter(None, asked)) == [said[:1], said[:1], said[1:]]
    assert "walnuts" in end_session(tenant, services.workers, "chat", EndInput())[0].memories[0].text


def test_a_batch_judges_and_sorts_a_memory_that_reads_like_a_sessions_summary(memories, tenant):
    create_category(tenant, CategoryInput(name="Food", description="Meals, cooking and recipes"))
    batch = [{"text": "Session summary: we cooked lentil soup for dinner.", "kind": "session_summary"}] * 2
    reply, _ = memories.add_many(tenant, MemoriesInput(memories=batch))
    assert [each.outcome for each in reply.memories] == ["created", "duplicate"]
    assert (reply.memories[0].memory.kind, reply.memories[0].memory.category) == ("session_summary", "Food")


def test_a_request_is_scanned_once_and_before_the_lock(monkeypatch, tenant, add):
    scans = []
    requests = threading.current_thread()

    def watched(scan):
        def noted(value):
            # The job that makes memories of turns scans their claims, in another thread.
            if threading.current_thread() is requests:
                scans.append((str(value), holds_lock()))
            return scan(value)

        return noted

    monkeypatch.setattr(redaction, "redact_json", watched(redaction.redact_json))
    monkeypatch.setattr(chat, "redact_message", watched(chat.redact_message))
    turns = [
        {"role": "user", "content": "Alpha asks."},
        {"role": "assistant", "content": "Bravo answers."},
        {"role": "user", "content": "Charlie asks."},
    ]
    messages.sync(tenant, "chat", SyncInput(messages=turns[:1]))
    messages.sync(tenant, "chat", SyncInput(messages=turns))
    add("Delta is new.", tags=["Echo"], metadata={"team": "Foxtrot"})
    document = {"source_id": "Golf", "text": "# Hotel\n\n" + "India and more.\n\n" * 200}
    add_documents(tenant, DocumentsInput(documents=[document]))

    for word in ("Alpha", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot", "Golf", "India"):
        assert [locked for text, locked in scans if word in text] == [False], word


def users_of(module, name):
    """The source files that use a name of a module, whether through the module or by importing it."""
    found = set()
    for package in (everwas_graph, everwas_services):
        root = Path(package.__file__).parent
        for path in root.rglob("*.py"):
            source = path.read_text()
            for node in ast.walk(ast.parse(source)) if name in source else ():
                qualified = isinstance(node, ast.Attribute) and ast.unparse(node).endswith(f"{module}.{name}")
                imported = isinstance(node, ast.ImportFrom) and node.module.endswith(module)
                if qualified or (imported and name in [each.name for each in node.names]):
                    found.add(path.relative_to(root).as_posix())
    return found


def test_nothing_else_stores_a_record_or_changes_what_one_says():
    assert users_of("records", "insert") == {"records/write.py"}
    assert users_of("records", "PUT") == users_of("records", "AMEND") == set()
    # Erasure takes words out, and adds none.
    assert users_of("records", "rewrite") == {"records/write.py", "records/erasure.py"}
    # An import stores whole histories, inside `write`.
    assert users_of("imports", "add_nodes") == {"maintenance/imports.py"}
