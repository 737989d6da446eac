"""Changing models while the service runs."""

import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from browsing import follow, press
from everwas import Client, InvalidInput
from everwas_graph.database import Database
from harness import Service, eventually, everwas, found
from llm_standin import LlmStandIn, Slow
from openai_standin import OpenAIStandIn

SECRET = "a-credential-that-must-not-show"


@pytest.fixture(scope="module")
def endpoint():
    with OpenAIStandIn(key=SECRET) as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def service(spare_neo4j, endpoint, tmp_path_factory):
    with closing(Database(spare_neo4j["neo4j_url"], "neo4j", spare_neo4j["neo4j_password"])) as database:
        database.write("MATCH (n) DETACH DELETE n")
    (credential := (folder := tmp_path_factory.mktemp("models")) / "credential").write_text(SECRET)
    access = {"embedder_base_url": endpoint.base_url, "embedder_credential": f"file:{credential}"}
    with Service(folder, extractor="none", judge="none", **spare_neo4j, **access) as running:
        yield running


@pytest.fixture
def admin(service):
    with Client(service.url, service.admin_key) as admin:
        yield admin


def test_the_admin_changes_the_embedder_and_follows_the_re_embedding(page, errors, service, key, client, endpoint):
    client.remember_many(["My puppy sleeps all day.", "The kiosk sells coffee."])
    opened = everwas("open", "--no-open", url=service.url, key=key)
    page.goto(opened.stdout.split()[-1] + "&view=settings")
    card = page.get_by_role("region", name="Embedding")
    expect(card).to_contain_text("answers")
    expect(page.get_by_role("button", name="Change")).to_have_count(0)
    page.get_by_label("Admin key").fill(service.admin_key)
    page.keyboard.press("Enter")
    card.get_by_role("button", name="Change").click()
    form = page.get_by_role("dialog")
    form.get_by_label("Provider").first.select_option("openai")
    form.get_by_role("textbox", name="Model").fill("no-such-model")
    form.get_by_label("Base URL").fill(endpoint.base_url)
    form.get_by_label("Dimensions").fill("32")
    page.keyboard.press("Enter")
    expect(form.get_by_role("alert")).to_contain_text("nothing was changed")
    assert "422" in errors.pop()

    endpoint.gate = threading.Event()
    form.get_by_role("textbox", name="Model").fill(endpoint.model)
    page.keyboard.press("Enter")
    index = page.get_by_role("region", name="Vector index")
    expect(index).to_contain_text("Re-embedding: 2 records to go.")
    assert found(client, "dog")[0] == "My puppy sleeps all day."
    endpoint.gate.set()
    expect(index).to_contain_text(f"Searches useopenai:{endpoint.model}@32")
    expect(index).to_contain_text("The index is complete.")
    assert client.search("kiosk", explain=True).hits[0].explanation.ranks["dense"] == 1
    assert SECRET not in page.content() and client.models()[0].base_url is None


def test_a_stalled_re_embedding_and_a_failed_record_show_their_cause(page, errors, service, client, admin):
    client.remember("The harbour's long ledger of tides is kept in the customs house, on the second floor.")
    with OpenAIStandIn() as other:
        other.longest_text = 60
        admin.choose_model("embedding", "openai", other.model, base_url=other.base_url)
        page.goto(f"{service.url}/memory#ticket={client.ticket()}&admin_ticket={admin.ticket()}&view=settings")
        index = page.get_by_role("region", name="Vector index")
        expect(index).to_contain_text("Re-embedding has stalled: 1 record to go.")
        expect(index.get_by_role("alert").first).to_contain_text("refused a text")
        other.longest_text = 1000
        press(index, "Retry")
        expect(index).to_contain_text("The index is complete.")

        other.longest_text = 60
        client.remember("The pilots' roster for the winter months hangs beside the door of the signal tower.")
        expect(index).to_contain_text("The index lacks 1 record")
        follow(page, "Sources")
        expect(page.locator(".figures")).to_contain_text("2 records1 indexed")
        expect(page.get_by_role("alert")).to_contain_text("refused a text")


def test_a_credential_does_not_follow_a_model_to_another_host(admin):
    with OpenAIStandIn() as other:
        state = admin.choose_model("embedding", "openai", other.model, base_url=other.base_url)
        assert state.answers and {each.authorization for each in other.requests} == {None}
        assert admin.choose_model("embedding", None).name.startswith("onnx:")
        eventually(lambda: not admin.index_state().rebuilding)


@pytest.mark.parametrize(
    ("role", "provider", "more", "cause"),
    [
        ("embedding", "judges:Settings", {}, "must be one of"),
        ("embedding", "openai", {"model": "m", "base_url": "http://["}, "must look like"),
        ("embedding", "onnx", {"dimensions": 8}, "Only the openai"),
        ("extraction", "openai", {}, "needs a model"),
        ("extraction", "bedrock", {"model": "m", "base_url": "http://127.0.0.1:1"}, "AWS credentials"),
    ],
)
def test_a_bad_choice_is_refused(admin, role, provider, more, cause):
    with pytest.raises(InvalidInput, match=cause):
        admin.choose_model(role, provider, **more)


def test_a_chosen_llm_works_at_once_and_lasts_until_the_environment_changes(page, errors, service, admin, client):
    with LlmStandIn() as llm:
        llm.always["categorise"] = lambda request: {"category": next(iter(request.data["categories"]))}
        llm.always["extract"] = lambda request: {"entities": [{"name": "Skarvik", "type": "place"}], "facts": []}
        given = llm.settings()
        for role in ("extraction", "categorisation"):
            assert admin.choose_model(role, "openai", given["llm_model"], base_url=given["llm_base_url"]).answers
        client.create_category("Zymurgy", "Xyzzy")
        client.remember("The lighthouse of Skarvik is white.")
        client.wait()
        assert (next(client.entities()).name, next(client.memories()).category) == ("Skarvik", "Zymurgy")

        # Each memory that is sorted again is a paid call, so the page asks first.
        llm.always["categorise"] = {"category": "Coast"}
        page.goto(f"{service.url}/memory#ticket={client.ticket()}&tab=categories")
        expect(page.get_by_role("link", name="Zymurgy")).to_be_visible()
        for name, asked, category in (("Coast", False, "Zymurgy"), ("Inland", True, "Coast")):
            press(page, "Add a category")
            page.get_by_label("Name", exact=True).fill(name)
            page.get_by_label("What belongs in it").fill("Places")
            page.get_by_label("one LLM call each").set_checked(asked)
            press(page, "Save")
            expect(page.get_by_role("link", name=name)).to_be_visible()
            client.wait()
            assert next(client.memories()).category == category
        press(page, "Sign out")
        service.stop()
        llm.always["categorise"] = Slow({"category": "Weather"}, trickle=True)
        service.start(categoriser_model="another")
        assert [(each.provider, each.chosen) for each in admin.models()[1:]] == [("openai", True), ("embedding", False)]

        # The model now hangs, which is when the admin most needs to change it.
        page.goto(f"{service.url}/memory#admin_ticket={admin.ticket()}")
        card = page.get_by_role("region", name="Extraction")
        expect(card).to_contain_text("no answer yet")
        press(card, "Change")
        press(page, "Use the environment's")
        expect(card).to_contain_text("No LLM")
