import json
import os
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import certifi
import pytest

from everwas.errors import Unavailable
from everwas_services.local import java
from everwas_services.local.downloads import fetch_once, spacy_models
from everwas_services.local.java import find_java, neo4j_runtime

KILLED_HALF_WAY = """
import os, sys
from pathlib import Path
from everwas_services.local.downloads import fetch_once

def fetch(scratch):
    (scratch / "half").touch()
    os._exit(9)

fetch_once(Path(sys.argv[1]), fetch, what="a part", offline="")
"""


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def java_of_version(path, version):
    return program(path, f"printf '    java.home = /\\n    java.specification.version = {version}\\n' >&2")


@pytest.fixture
def no_network(monkeypatch):
    """Send every download to a loopback port where nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


def whole(scratch):
    (scratch / "part").mkdir()
    (scratch / "part/whole").touch()
    return scratch / "part"


def test_a_part_is_fetched_once_however_many_ask(tmp_path, capsys):
    def ask(_):
        return os.listdir(fetch_once(tmp_path / "part", whole, what="a part", offline=""))  # noqa: PTH208

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4))) == [["whole"]] * 4
    printed = capsys.readouterr()
    assert printed.err.count("Fetching a part: started\n") == 1
    assert not printed.out and "\r" not in printed.err


def test_a_fetch_killed_half_way_leaves_nothing_behind(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, tmp_path / "part"]).returncode == 9
    assert not (tmp_path / "part").exists()
    fetch_once(tmp_path / "part", whole, what="a part", offline="")
    assert (tmp_path / "part/whole").exists() and not list(tmp_path.rglob("half"))


def test_an_unwritable_cache_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="set EVERWAS_CACHE to a writable folder"):
        fetch_once(tmp_path / "file/part", whole, what="a part", offline="")


def test_the_models_are_pipelines_and_need_no_network_once_there(shared_cache, request, capsys):
    first = spacy_models(shared_cache)
    request.getfixturevalue("no_network")
    capsys.readouterr()
    assert spacy_models(shared_cache) == first and not capsys.readouterr().err
    for language in ("en", "de"):
        meta = json.loads((first[language] / "meta.json").read_text())
        assert meta["lang"] == language and meta["version"].startswith("3.8.") and "ner" in meta["pipeline"]


def test_installed_models_are_used_without_importing_them(tmp_path, monkeypatch, no_network):
    expected = {}
    for name in ("en_core_web_sm", "de_core_news_sm"):
        expected[name[:2]] = tmp_path / name / f"{name}-3.8.0"
        expected[name[:2]].mkdir(parents=True)
        (expected[name[:2]] / "config.cfg").touch()
        (tmp_path / name / "__init__.py").write_text("raise AssertionError('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    assert spacy_models(tmp_path / "cache") == expected


def test_supplied_java_and_jars_need_no_cache(tmp_path, runtime, no_network):
    java_home = find_java(tmp_path, runtime.java).home
    (tmp_path / "lib").symlink_to(runtime.jars)
    found = neo4j_runtime(tmp_path / "cache", java=java_home, jars=tmp_path)
    assert (found.java, found.jars) == (java_home / "bin/java", tmp_path / "lib")
    assert not (tmp_path / "cache").exists()


def test_a_folder_without_neo4j_is_refused(tmp_path):
    (tmp_path / "neo4j-kernel-4.4.0.jar").touch()
    with pytest.raises(Unavailable, match=r"EVERWAS_NEO4J_JARS .* holds no jars of Neo4j 5\.26"):
        neo4j_runtime(tmp_path, jars=tmp_path)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path, "cannot be run"),
        (lambda path: program(path, "echo 'Unable to locate a Java Runtime.' >&2; exit 1"), "not a working"),
        (lambda path: java_of_version(path, "1.8"), r"is Java 1\.8"),
        (lambda path: java_of_version(path, "25"), "is Java 25"),
    ],
)
def test_a_chosen_java_that_will_not_do_gets_one_sentence(tmp_path, make, reason):
    with pytest.raises(Unavailable, match=rf"^EVERWAS_JAVA is .*{reason}.*: point it at Java 17 or 21.*\.$"):
        neo4j_runtime(tmp_path / "cache", java=make(tmp_path / "java"))


def test_an_unsuitable_java_home_gives_way_to_the_path(tmp_path, monkeypatch):
    java_of_version(tmp_path / "old/bin/java", "11")
    suitable = java_of_version(tmp_path / "bin/java", "21")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "old"))
    monkeypatch.setenv("PATH", str(suitable.parent))
    assert find_java(tmp_path / "cache", None).executable == suitable


def test_without_a_network_or_a_suitable_java_it_says_how_to_supply_one(tmp_path, monkeypatch, no_network):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(java_of_version(tmp_path / "bin/java", "11").parent))
    with pytest.raises(Unavailable, match=r"^Could not fetch Java 21 \(.+\): .*set EVERWAS_JAVA to it\.$"):
        neo4j_runtime(tmp_path / "cache")


def test_without_a_network_it_says_how_to_supply_the_jars(tmp_path, runtime, monkeypatch, no_network):
    # A mirror or proxy in the user's own Maven settings would be a way out.
    monkeypatch.setenv("MAVEN_OPTS", f"-Duser.home={tmp_path}")
    with pytest.raises(Unavailable, match=r"^Could not fetch Neo4j .*set EVERWAS_NEO4J_JARS .*\.$"):
        neo4j_runtime(tmp_path, java=runtime.java)
    assert not list(tmp_path.glob("neo4j*"))


def test_java_reads_the_trust_store_made_from_pythons_authorities(tmp_path, runtime, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())
    java.write_truststore(tmp_path / "trust.p12")
    keytool = find_java(tmp_path, runtime.java).home / "bin/keytool"
    options = ["-list", "-rfc", "-keystore", tmp_path / "trust.p12", "-storepass", java.PASSWORD]
    listing = subprocess.check_output([keytool, *options], encoding="ascii", errors="ignore")
    read = ssl.create_default_context(cadata=listing).get_ca_certs(binary_form=True)
    given = ssl.create_default_context(cafile=certifi.where()).get_ca_certs(binary_form=True)
    assert set(read) >= set(given) != set()
