import re

import pytest

from everwas.models.records import StoredClaim
from everwas_pipelines.overlap import ReadText, merge_texts, overlaps
from harness import found

SHARED = "The ledger is backed up every night."
OLDER = f"{SHARED} Restores are tried in May."
NEWER = f"{SHARED} Tapes go to the Bergen office."
BOTH = f"{OLDER} Tapes go to the Bergen office."


@pytest.fixture
def pair(client):
    dated = [{"text": OLDER, "occurred_at": "2025-01-01", "tags": ["a"]}, {"text": NEWER, "occurred_at": "2025-03-01"}]
    others = [f"Parcel {n} was weighed at the depot." for n in ("ZK1", "ZK2")]
    ids = [each.stored_as for each in client.remember_many([*dated, *others], scope="s").memories]
    for each in list(client.conflicts()):
        client.resolve(each.id, keep="both") if each.older.id not in ids[:2] else pytest.fail(each.reason)
    return ids[:2]


def test_overlapping_memories_become_one_that_links_to_them(client, pair):
    (planned,) = client.consolidate(dry_run=True).items
    assert (planned.id, planned.text, planned.related, len(list(client.memories()))) == (None, BOTH, pair, 4)
    (made,) = client.consolidate().items
    assert client.wait().failed == 0 and client.consolidate().counts == {}
    assert sorted(each.target for each in client.links(made.id) if each.type == "derived_from") == sorted(pair)
    assert (found(client, "ledger backup")[0], client.memory(made.id).tags) == (BOTH, ["a"])
    assert OLDER not in found(client, "ledger backup")
    assert found(client, "ledger backup", as_of="2025-02-01") == [OLDER]

    client.forget(made.id)
    assert not any("ledger" in each.text for each in client.memories())
    client.restore(made.id)
    assert [each.text for each in client.memories() if "ledger" in each.text] == [BOTH]
    client.reinstate(pair[0])
    client.wait()
    assert client.memory(pair[0]).valid_to is None and client.consolidate().counts == {}


def test_erasing_a_source_erases_what_it_was_consolidated_into(client, http, pair):
    client.consolidate()
    assert client.erase("memory", pair[0]).counts == {"memory": 2}
    client.wait()
    assert "Restores" not in http.get("/v1/export").text and found(client, "ledger backup")[0] == NEWER


@pytest.mark.parametrize("since", ["ended", "corrected"])
def test_erasing_a_source_does_not_bring_back_what_has_been_overruled(client, pair, since):
    (made,) = client.consolidate().items
    client.invalidate(made.id) if since == "ended" else client.update(made.id, text="Nothing is copied any more.")
    client.erase("memory", pair[0])
    assert client.memory(pair[1]).valid_to and not any("ledger" in each.text for each in client.memories())


def test_it_decays_and_reports_conflicts_without_merging_them(client, pair):
    client.link(*pair, type="contradicts")
    (conflict,) = client.consolidate().items
    assert (conflict.action, set(conflict.related)) == ("conflict", set(pair))
    assert client.consolidate(unused_days=0, dry_run=True).counts["archived"] == 4


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ({"occurred_at": "2024-01-05"}, {"occurred_at": "2025-06-20"}, "The deploy failed."),
        ({"source_id": "a"}, {"source_id": "b"}, "The deploy is slow."),
    ],
)
def test_separate_events_and_sources_stay_apart(client, first, second, shared):
    texts = [f"{shared} Disks are small.", f"{shared} Ana is on call."]
    client.remember_many(
        [{"text": texts[0], "auto_retire": False, **first}, {"text": texts[1], "auto_retire": False, **second}]
    )
    client.wait()
    assert "merged" not in client.consolidate(decay=False).counts


def test_a_second_run_finds_nothing_even_among_many_that_overlap(client):
    places = [
        "Bergen",
        "Porto",
        "Ghent",
        "Turku",
        "Leeds",
        "Graz",
        "Brno",
        "Cork",
        "Lyon",
        "Bari",
        "Riga",
        "Oslo",
        "Bonn",
        "Gent",
    ]
    texts = [f"The ledger is backed up every night. {each} has a branch office." for each in places]
    client.remember_many([{"text": each, "auto_retire": False} for each in texts])
    client.wait()
    for each in list(client.conflicts()):
        client.resolve(each.id, keep="both")
    assert client.consolidate().counts["merged"] >= 2 and client.wait().failed == 0
    assert client.consolidate().counts == {}
    assert all(any(place in each.text for each in client.memories()) for place in places)


def test_a_confirmed_memory_is_not_merged_with_an_unconfirmed_one(client, pair):
    client.confirm(pair[0])
    assert client.consolidate().counts == {}


def test_a_partly_outdated_memory_is_not_merged(client):
    client.remember(f"{SHARED} The ledger service listens on port 8010.", occurred_at="2025-01-01")
    client.remember(f"{SHARED} Ana holds the key.", occurred_at="2025-01-01")
    assert client.wait().failed == 0 and client.consolidate(dry_run=True).counts["merged"] == 1
    client.remember("The ledger service now listens on port 9020.", occurred_at="2025-02-01")
    assert client.wait().failed == 0 and "merged" not in client.consolidate().counts


def read(marked):
    """A text whose claims are in brackets, each as `[own words]` or `[borrowed words|own words]`, or else is one."""
    text = re.sub(r"\[(?:[^]|]*\|)?|]", "", marked)
    claims = []
    for borrowed, own in re.findall(r"\[(?:([^]|]*)\|)?([^]]*)]", marked) or [("", text)]:
        span = {"start": text.index(own), "end": text.index(own) + len(own)}
        words = f"{borrowed} {own}".strip()
        name = None if words.startswith(("He ", "The cat ")) else re.match(r"\w+", words)[0]
        claims.append(StoredClaim.model_construct(text=words, subject="other", subject_name=name, **span))
    return ReadText(text, claims)


@pytest.mark.parametrize(
    ("one", "other", "alike", "expected"),
    [
        ("Ana vive en Oporto", "[Ana vive en Oporto] y [Ana|da clases].", False, "Ana vive en Oporto y da clases."),
        ("[Dr. Li runs it]. [Tea is free].", "Dr. Li runs it.", False, "Dr. Li runs it. Tea is free."),
        ("Deploys are slow", "Deploys take ages.", True, "Deploys are slow. Deploys take ages."),
        ("[Al naps]. [Bo rows].", "[Al naps]. [Al:|He is ill].", False, "Al naps. He is ill. Bo rows."),
        ("Ana lives in Porto.", "Bob thinks Ana lives in Porto.", False, None),
        ("Ana drinks strong coffee.", "Ana drinks strong coffee only when ill.", False, None),
        ("Until May, [tea is free]. [Al pays].", "Since June, [tea is free]. [Bo pays].", False, None),
        ("Post is free.", "Post is free for members.", True, "Post is free. Post is free for members."),
        ("[Tom has asthma]. [Tom:|He has a spray].", "[Jo keeps bees]. [Jo:|He has a spray].", False, None),
        ("[Tom has asthma]. [He has a spray].", "[Jo keeps bees]. [He has a spray].", False, None),
        ("[Al naps]. [Bo rows].", "[Al naps]. [He is ill].", False, "Al naps. He is ill. Bo rows."),
        ("[Al naps]. [The cat eats].", "[Al naps]. [Al:|He is ill].", False, "Al naps. He is ill. The cat eats."),
        ("The port is 80.", "The port is 8080.", True, None),
        ("Ana likes Porto.", "Ana is fond of Bergen.", True, None),
    ],
)
def test_what_overlaps_and_how_it_is_worded(one, other, alike, expected):
    pair = read(one), read(other)
    assert (merge_texts(pair) if overlaps(*pair, alike=alike) else None) == expected
