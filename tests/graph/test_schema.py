import pytest

from everwas import InvalidInput, Unavailable
from everwas_graph.database import Database
from everwas_graph.schema import MIGRATIONS, migrate


def contents(database):
    return database.read("MATCH (n) RETURN labels(n), properties(n)"), database.read("SHOW INDEXES YIELD name")


def version(database):
    return database.read("MATCH (m:Everwas) RETURN m.schema_version AS version")[0]["version"]


@pytest.mark.parametrize(
    "foreign", ["CREATE (:Movie {title: 'Tides'})", "CREATE INDEX films FOR (m:Movie) ON (m.title)"]
)
def test_someone_elses_database_is_refused_untouched(spare, foreign):
    spare.write(foreign)
    before = contents(spare)
    try:
        with pytest.raises(InvalidInput, match="not Everwas's"):
            migrate(spare)
        assert contents(spare) == before
    finally:
        spare.write("DROP INDEX films IF EXISTS")


def test_each_migration_runs_once_and_a_newer_schema_is_refused(spare):
    later = [*MIGRATIONS, ["CREATE (:Migrated)"]]
    migrate(spare)
    assert version(spare) == len(MIGRATIONS)
    migrate(spare, later)
    migrate(spare, later)
    assert (version(spare), len(spare.read("MATCH (n:Migrated) RETURN n.x"))) == (len(later), 1)
    before = contents(spare)
    with pytest.raises(InvalidInput, match="upgrade Everwas"):
        migrate(spare)
    assert contents(spare) == before


def test_a_migration_that_was_cut_short_is_run_again(spare):
    with pytest.raises(Exception, match="by zero"):
        migrate(spare, [*MIGRATIONS, ["MERGE (:Half)", "RETURN 1 / 0"]])
    assert version(spare) == len(MIGRATIONS)
    migrate(spare, [*MIGRATIONS, ["MERGE (:Half)", "MERGE (:Rest)"]])
    assert len(spare.read("MATCH (n:Half|Rest) RETURN n.x")) == 2


@pytest.mark.parametrize(
    ("wrong", "cause"), [({"password": "wrong"}, "refused the login"), ({"name": "other"}, "no database 'other'")]
)
def test_a_wrong_login_or_database_is_named(spare_neo4j, wrong, cause):
    database = Database(spare_neo4j["neo4j_url"], "neo4j", **{"password": spare_neo4j["neo4j_password"]} | wrong)
    with pytest.raises(Unavailable, match=cause):
        migrate(database)
    database.close()
