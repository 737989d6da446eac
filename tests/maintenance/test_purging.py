import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

import pytest

from chats import assistant, user
from everwas import Client
from everwas_graph.system import System
from everything import content
from folders import holding
from harness import eventually, everwas, found, put
from oauth_app import App

DECISION = "We decided to hire Dremmick, because the quay is rotten."


def test_what_was_erased_leaves_the_data_folder_while_requests_go_on(service, client):
    memory = client.remember("Ilsa Krevlund is allergic to sloeberries.", scope="s", tags=["wardnine"]).memory
    client.remember("Teo plays the bassoon.", scope="s")
    client.remember("The mill is shut.", scope="Ostrovale")
    (document,) = put(client, ("a.md", "Plan", "Brannock Works buys the ferry.")).documents
    client.add_messages("a", [user(f"{DECISION} The gulls are loud."), assistant("I will ring Dremmick.")], scope="s")
    (decision,) = (each for each in client.end_session("a", scope="s").memories if each.kind == "decision")
    (message,) = client.add_messages("b", [user("My neighbour is Pelgrave.")], scope="s").ids
    client.wait()
    exports = [service.data / "backups" / client.save_export(scope=e).items[0].text for e in (None, "Ostrovale")]
    words = [b"Krevlund", b"sloeberr", b"wardnine", b"Ostrovale", b"Brannock", b"Dremmick", b"Pelgrave"]
    assert all(holding(service.data / "backups", each) for each in words) and holding(
        service.data / "neo4j", b"Dremmick"
    )

    for type, id in [("memory", memory.id), ("memory", decision.id), ("message", message), ("document", document.id)]:
        client.erase(type, id)
    client.erase("scope", "Ostrovale")
    done = threading.Event()

    def write():
        numbers = takewhile(lambda _: not done.wait(0.2), count())
        return [id for n in numbers for id in client.add_messages("c", [user(f"Crate {n} is in.")], scope="s").ids]

    with ThreadPoolExecutor() as pool, Client(service.url, service.admin_key) as admin:
        writing = pool.submit(write)
        try:
            said = everwas("purge", url=service.url, admin_key=service.admin_key)
        finally:
            done.set()
        assert said.stdout.strip() == "Purged all that was erased.", said.stderr
        assert len(writing.result()) == len(list(client.messages("c", scope="s"))) > 0
        assert {each: holding(service.data, each) for each in words} == {each: [] for each in words}
        assert not admin.purge().purged
    assert found(client, "Who plays the bassoon?")[0] == "Teo plays the bassoon."
    assert client.wait().failed == 0 and not exports[1].exists()
    with service.client() as other:
        other.import_from(exports[0])
        assert list(other.messages("a", scope="s")) == list(client.messages("a", scope="s"))
        assert "Teo plays the bassoon." in [each.text for each in other.memories()]


def test_the_services_backups_keep_all_but_what_is_erased(configured, spare, tmp_path):
    service = configured(embedder="none", backup_hours=24, purge_hours=0)
    with service, Client(service.url, service.admin_key) as admin, service.client(owner="ana") as client:

        def backed_up():
            for each in eventually(lambda: list(service.data.glob("backups/*.gz"))):
                each.unlink()
            spare.write("MATCH (s:Schedule {owner: ''}) SET s.next_at = s.last_at")
            client.set_schedule("nightly", "decay", every_hours=24)
            return eventually(lambda: list(service.data.glob("backups/*.gz")))[0]

        def texts(file):
            lines = content(gzip.decompress(file.read_bytes()).decode())
            return sorted(each["memory"]["text"] for each in lines if "memory" in each)

        stay = ["Bob likes green tea.", "Ines rows on Sundays.", "Teo keeps bees."]
        said = ["Zelda has asthma.", "Mara owes rent.", *stay]
        asthma, rent, tea, rows, bees = (client.remember(each).memory.id for each in said)
        client.merge([asthma, tea], text="One of them wheezes, and the other sips.")
        merge = "One is in arrears, and the other is fit."
        merged = client.merge([rent, rows], text=merge).memory.id
        service.client(owner="Quorrel").remember("The shop is shut.")
        app = App(service.http(None))
        key = service.new_key(owner="ana")
        grant = app.sign_in(key)
        revoked = app.sign_in(key)
        admin.choose_model("embedding", provider="none")
        choices = System(spare).model_choices()
        file = backed_up()
        app.web.post("/revoke", data={"token": revoked["access_token"]} | app.credentials).raise_for_status()
        early_copy = tmp_path / "copy.gz"
        early_copy.write_bytes(file.read_bytes())
        client.remember("This came after the backup.")

        client.erase("memory", asthma)
        admin.erase_owner("Quorrel")
        assert not any(holding(file.parent, each) for each in (b"asthma", b"wheezes", b"Quorrel", b"shop"))
        assert admin.restore_backup(early_copy).added == {} and not app.works(revoked["access_token"])

        # As schema version 1 left an erasure: the source is gone, its merge is not, and there is no note.
        spare.write("MATCH (r:Record {id: $id}) DETACH DELETE r", {"id": rent})
        spare.write("MATCH (r:Record {id: $id}) SET r.text = '(erased)'", {"id": merged})
        # This one was lost by accident, and the backup has the only copy.
        spare.write("MATCH (r:Record {id: $id}) DETACH DELETE r", {"id": bees})
        whole = file.read_bytes()
        spare.write("CREATE (:Erasure:Untracked {id: 'untracked', at: datetime(), keys: []})")
        eventually(lambda: not spare.read("MATCH (e:Unpurged|Untracked) RETURN e"))
        assert sorted(each.text for each in client.memories()) == [*stay[:2], "This came after the backup."]
        assert admin.purge().unmanaged == ["neo4j"] and file.read_bytes() == whole
        assert texts(file) == sorted([*stay, "Mara owes rent.", merge])

        spare.write("MATCH (n) WHERE NOT n:Everwas DETACH DELETE n")
        admin.choose_model("embedding", None)
        assert not app.works(grant["access_token"]) and System(spare).model_choices() != choices
        admin.restore_backup(file)
        assert app.works(grant["access_token"]) and app.refresh(grant["refresh_token"]).is_success
        assert System(spare).model_choices() == choices and choices["embedding"]
        assert sorted(each.text for each in client.memories()) == [stay[0], merge, stay[2]]


@pytest.mark.parametrize("undone", [False, True])
def test_a_saved_export_loses_the_reason_why_an_erased_memory_was_retired(service, client, undone):
    old, new = (client.remember(each).memory.id for each in ("Ines lodges at Skarnholm.", "The barge is ready."))
    client.supersede(old, by=new, reason="She has left Skarnholm.")
    if undone:
        client.reinstate(old)
    client.wait()
    file = service.data / "backups" / client.save_export().items[0].text
    client.erase("memory", old)
    assert holding(file.parent, b"Skarnholm") == [] and holding(file.parent, b"The barge is ready.")


def test_a_saved_export_has_lost_an_expired_session_by_the_reply(service, client):
    client.add_messages("a", [user("The barge is at Skarnholm.")])
    client.wait()
    file = service.data / "backups" / client.save_export().items[0].text
    assert holding(file.parent, b"Skarnholm")
    client.expire(0, keep_memories=False)
    assert holding(file.parent, b"Skarnholm") == []
