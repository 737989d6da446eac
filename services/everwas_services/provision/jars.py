"""Neo4j's jars. They are under the GPL, so they are fetched and run apart, never bundled."""

from pathlib import Path
from xml.etree import ElementTree

from everwas.errors import Unavailable
from everwas_graph.local import Neo4jRuntime
from everwas_services.provision.cache import fetch_once
from everwas_services.provision.java import find_java
from everwas_services.provision.maven import copy_dependencies

_POM = Path(__file__).with_name("pom.xml")


def neo4j_runtime(cache: Path, *, java: Path | None = None, jars: Path | None = None) -> Neo4jRuntime:
    """Java and the jars of Neo4j and its Browser: those given, else found, else fetched into `cache`."""
    cache = cache.absolute()
    supplied = _supplied(jars) if jars else None
    found = find_java(cache, java)
    if supplied:
        return Neo4jRuntime(found.executable, supplied)
    server, browser = (pin.text for pin in ElementTree.parse(_POM).findall("dependencies/*/version"))
    fetched = fetch_once(
        cache / f"neo4j-{server}-browser-{browser}",
        lambda scratch: copy_dependencies(_POM, found, scratch),
        what=f"Neo4j {server}",
        offline="set EVERWAS_NEO4J_JARS to the lib folder of Neo4j Community 5.26",
    )
    return Neo4jRuntime(found.executable, fetched)


def _supplied(folder: Path) -> Path:
    folder = folder.expanduser().absolute()
    for candidate in (folder, folder / "lib"):
        if any(candidate.glob("neo4j-kernel-5.26.*.jar")):
            return candidate
    raise Unavailable(
        f"EVERWAS_NEO4J_JARS is {folder}, which holds no jars of Neo4j 5.26: "
        "point it at the lib folder of Neo4j Community 5.26, or unset it to have them fetched."
    )
