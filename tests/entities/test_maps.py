import pytest

from everwas import NotFound


def test_a_neighbourhood_comes_in_parts_and_leaves_out_what_is_deleted(client):
    ids = [client.assert_fact("Ana Reis", "likes", each).memory.id for each in ("Tea", "Jam", "Figs")]
    client.forget(ids[2])
    client.wait()
    ana = next(client.entities(name="Ana Reis")).id
    first = client.map(around=ana, limit=3)
    assert ({each.label for each in first.nodes}, first.truncated) == ({"Ana Reis", "Tea", "Jam"}, True)
    rest = client.map(around=ana, shown=[each.id for each in first.nodes])
    assert ({each.id for each in rest.nodes}, rest.truncated) == (set(ids[:2]), False)
    assert [each.kind for each in first.edges + rest.edges] == ["fact"] * 2 + ["mention"] * 4
    assert client.map(around=ana, shown=[ana], as_of="2000-01-01").nodes == []
    with pytest.raises(NotFound):
        client.map(around=ids[2])


def test_a_trace_is_no_use_of_what_it_finds(client):
    client.remember("The pier is closed.")
    trace = client.trace("pier")
    assert [each.text for each in trace.lists["keywords"]] == ["The pier is closed."]
    with pytest.raises(NotFound):
        client.feedback("good")
    assert trace.pack.text == client.search("pier", format="text").text
