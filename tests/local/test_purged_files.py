"""The pass over a real server's files must remove all that was deleted, and change nothing else."""

import random
import string
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta

import pytest
import pytz
from neo4j.spatial import CartesianPoint
from neo4j.time import Time

from everwas_graph.database import Database
from everwas_graph.local import LocalNeo4j, purge
from folders import holding

ALPHABETS = [string.digits, "0123456789-:", string.ascii_uppercase, string.ascii_lowercase, "ab@.", "aZ/%~:"]
ALPHABETS += ["aZ09 ", "aZ_;'", "aZéß9", "0123abcdef", "0123ABCDEF", "a{é¿", "a蜂🐝", "0", " "]
SHORT = "d" * 39 + "1"
PACKED = b"\xee" * 8
"""Neo4j packs such a string into its property's record, at four bits a character."""


def values(rng):
    """Of every type and length. Those that are mostly zero bits are the easiest to take for a record's end."""
    zero = datetime.fromtimestamp(0, UTC)
    yield from (True, False, 0, -1, 2**40, -(2**62), 0.0, 1.5, zero, datetime.now(UTC), zero.replace(tzinfo=None))
    yield from (
        date(1970, 1, 1),
        time(0),
        time(23, 59),
        Time(0, tzinfo=pytz.utc),
        timedelta(0),
        CartesianPoint((0.0, 0.0)),
    )
    for alphabet in ALPHABETS:
        yield "".join(rng.choices(alphabet, k=rng.choice([rng.randrange(64), rng.randrange(400)])))
    for item in (False, 0, 2**20, -1, 0.0, "", "word"):
        yield [item] + [type(item)()] * rng.randrange(40)
    yield rng.randbytes(rng.randrange(200))


def test_a_purge_leaves_no_deleted_byte_and_loses_no_other_whatever_cuts_it_short(tmp_path, runtime, monkeypatch):
    rng = random.Random(5)
    server = LocalNeo4j(tmp_path, runtime)
    rows = [{f"p{n}": each for n, each in enumerate(rng.sample([*values(rng)], 6))} for _ in range(3000)]
    store = tmp_path / "data/databases/neo4j"
    server.start()
    try:
        server.wait_ready()
        with closing(Database(server.bolt_url, server.user, server.password)) as graph:
            graph.write("CREATE INDEX FOR (n:Thing) ON (n.secret)")
            graph.write("CREATE FULLTEXT INDEX words FOR (n:Thing) ON EACH [n.secret, n.text]")
            graph.write("UNWIND $rows AS row CREATE (n:Thing) SET n = row", {"rows": rows})
            secrets = [SHORT, "Wexlorn " * 40, ["Wexlorn"] * 9]
            graph.write(
                "UNWIND $secrets AS s CREATE (:Thing {secret: s}), (:Thing {a: 1, secret: s})", {"secrets": secrets}
            )
            graph.write("MATCH (n:Thing) WHERE n.secret IS NOT NULL AND n.a IS NULL DELETE n")
            graph.write("MATCH (n:Thing {a: 1}) SET n.secret = null, n.text = 'A harmless text, with its own record!'")
            graph.write("MATCH (n:Thing) SET n.p2 = null")
            everything = "MATCH (n) RETURN properties(n) AS fields ORDER BY elementId(n)"
            before = graph.read(everything)

            server.request_purge()
            server.kill()
            server.restart()
            server.wait_ready()
            assert server.purge_requested and graph.read(everything) == before, "a crash leaves the logs, and the debt"

            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(purge, "_dynamic_bytes", interrupt)
                patch.setattr(purge, "_property_bytes", interrupt)
                server.restart()
            assert holding(store, PACKED) and holding(store, b"Wexlorn")
            server.start()
            server.wait_ready()
            assert not (server.purge_requested or holding(tmp_path, PACKED) or holding(tmp_path, b"Wexlorn"))
            assert graph.read(everything) == before
            assert len(graph.read("CALL db.index.fulltext.queryNodes('words', 'harmless')")) == 3
            graph.write("CREATE (:Thing)")
            assert graph.read("MATCH (n:Thing) RETURN count(n) AS n") == [{"n": len(before) + 1}]
    finally:
        server.kill()
        server.stop()


def interrupt(_):
    raise KeyboardInterrupt
