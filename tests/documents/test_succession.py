from datetime import UTC, datetime

import pytest

from everwas import InvalidInput, NotFound
from everwas_graph.schema import MIGRATIONS
from harness import moment, put

MAY_2020, MARCH_2023 = datetime(2020, 5, 14, tzinfo=UTC), datetime(2023, 3, 9, tzinfo=UTC)


def record(number, title, day, status, decision, folder="adr"):
    text = f"# {number}. {title}\n\nDate: {day}\n\n## Status\n\n{status}\n\n## Decision\n\n{decision}"
    return {"source_id": f"{folder}/{number}.md", "text": text}


def old(status="Superseded by 12", **more):
    return record(3, "Queue mail in Rookery", "2020-05-14", status, "We queue outgoing mail in Rookery.", **more)


def new(status="Accepted", **more):
    return record(12, "Adopt Pelican", "2023-03-09", status, "Pelican holds the messages that wait to be sent.", **more)


def store(client, *documents):
    ids = [put(client, each).documents[0].id for each in documents]
    client.wait()
    return ids


def ending(client, id, **options):
    document = client.document(id, **options)
    return document.valid_to, document.superseded_by


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "pair", [(old(), new()), (old("Accepted"), new("Accepted\n\nSupersedes [the old one](3.md)"))], ids=["by", "of"]
)
def test_a_successor_is_found_in_either_order_of_arrival(client, pair, order):
    earlier, later = store(client, *pair[::order])[::order]
    assert (ending(client, earlier), ending(client, later)) == ((MARCH_2023, later), (None, None))
    assert {chunk.valid_from for chunk in client.document(earlier).chunks} == {MAY_2020}


def test_a_number_means_the_nearest_record_and_a_proposal_replaces_nothing(client):
    here, elsewhere = store(client, old("Accepted"), old("Accepted", folder="other/adr"))
    store(client, new("Proposed\n\nSupersedes 3"))
    assert ending(client, here) == (None, None)
    (later,) = store(client, new("Accepted\n\nSupersedes 3"))
    assert (ending(client, here), ending(client, elsewhere)) == ((MARCH_2023, later), (None, None))
    before = moment()
    client.delete_document(later)
    client.wait()
    assert (ending(client, here), ending(client, here, known_at=before)) == ((None, None), (MARCH_2023, later))


def test_a_caller_retires_a_document_and_undoes_that(client, cli):
    earlier, later = store(client, old("Accepted"), new())
    assert cli("documents", "retire", "adr/3.md", "--by", "adr/12.md", "--reason", "We moved.").returncode == 0
    assert (ending(client, earlier), client.document(earlier).reason) == ((MARCH_2023, later), "We moved.")
    store(client, old("Accepted") | {"title": "Edited"})
    assert ending(client, earlier) == (MARCH_2023, later)
    with pytest.raises(InvalidInput, match="one that it replaces"):
        client.retire_document(later, by=earlier)
    with pytest.raises(InvalidInput, match="before the document's own date"):
        client.retire_document(later, at="2001-01-01")
    with pytest.raises(NotFound, match="no document"):
        client.retire_document(later, by="nothing")
    assert client.reinstate_document(earlier).valid_to is None


def test_reinstating_overrules_a_status_until_that_changes(client):
    (id,) = store(client, old("Deprecated"))
    assert client.document(id).valid_to and not client.reinstate_document(id).valid_to
    store(client, old("Deprecated") | {"title": "Edited"})
    assert ending(client, id) == (None, None)
    _, later = store(client, old(), new())
    assert ending(client, id) == (MARCH_2023, later)


def test_facts_end_with_their_document(client):
    (id,) = store(client, {"source_id": "team.md", "text": "Date: 2020-05-14\n\nInes works at Corvane."})
    ines = next(client.entities(name="Ines")).id
    assert [fact.object for fact in client.relations(ines)] == ["Corvane"]
    client.retire_document(id, at="2023-03-09")
    assert not list(client.relations(ines)) and list(client.relations(ines, as_of="2022-01-01"))


def test_the_status_of_a_row_is_not_the_row_s_own(client):
    (id,) = store(client, {"source_id": "parts.csv#1", "source_type": "csv", "text": "part: valve\nstatus: obsolete"})
    assert client.document(id).status is None


def test_documents_of_an_earlier_release_are_read_in_the_background(client, graph, owner):
    earlier, later = store(client, old(), new())
    as_stored_then = """
    MATCH (d:Document {owner: $owner})-[:HAS_CHUNK]->(r) SET r.valid_from = r.recorded_at, r.state = 'undated'
    REMOVE r.occurred_at, d.occurred_at, d.status, d.successors, d.predecessors, d.valid_to, d.superseded_by, d.reason
    WITH DISTINCT d MATCH (d)-[edge:FOUND_AT|REFERS_TO|LINKS_TO]->() DELETE edge
    """
    graph.write(as_stored_then, {"owner": owner})
    graph.write(next(statement for statement in MIGRATIONS[1] if "'header'" in statement))
    client.wait()
    assert ending(client, earlier) == (MARCH_2023, later)
    assert {chunk.valid_from for chunk in client.document(earlier).chunks} == {MAY_2020}
    assert put(client, old()).documents[0].outcome == "unchanged"


def test_an_outdated_passage_says_so_and_ranks_below_the_current_one(client):
    earlier, later = store(client, old(), new())
    question = "Where do we queue outgoing mail?"
    reply = client.search(question, format="text")
    best = reply.hits[0]
    assert (
        best.text.endswith("wait to be sent.")
        and not best.outdated
        and [each.id for each in best.replaced] == [earlier]
    )
    stale = [hit for hit in reply.hits if hit.document_id == earlier]
    assert stale and all(
        (hit.outdated[0].valid_to, hit.outdated[0].superseded_by) == (MARCH_2023, later) for hit in stale
    )
    assert 'outdated: the document is superseded\nreplaced by: (since 2023-03-09) "adr/12.md"' in reply.text
    assert client.search("Rookery", limit=1).hits[0].document_id == later
    assert client.fetch([stale[0].id])[0].outdated[0].kind == "document"

    then = client.search(question, as_of="2021-01-01").hits
    assert {(hit.document_id, bool(hit.outdated)) for hit in then} == {(earlier, False)}
    assert client.search("Where did we queue outgoing mail in 2020?").hits[0].document_id == earlier


def test_a_deprecated_page_with_no_successor_falls_below_a_current_one(client):
    page = "# Printing\n\n{}\n\nTo add the office printer, {}."
    stale = {"source_id": "a.md", "text": page.format("Deprecated", "install the office printer driver")}
    store(client, stale, {"source_id": "b.md", "text": page.format("Status: Approved", "scan its code")})
    hits = client.search("How do I install the office printer?").hits
    assert [(hit.source_id, hit.status) for hit in hits] == [("b.md", "accepted"), ("a.md", "deprecated")]
