"""Finds or fetches Java, and Neo4j's jars. They are under the GPL, so they are run apart and never bundled."""

import os
import re
import shutil
import ssl
import subprocess
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

from everwas.errors import Unavailable
from everwas_graph.local import Neo4jRuntime
from everwas_services.local.downloads import FetchFailed, fetch_once, install_conda_package, unpack_conda_package

PASSWORD = "changeit"
"""That of the trust store, which holds no secret."""

_JAVA_VERSIONS = ("17", "21")
_MAVEN_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_OLDEST_MAVEN = (3, 6, 3)
_POM = Path(__file__).with_name("pom.xml")


@dataclass(frozen=True)
class Java:
    executable: Path
    home: Path


class _Unusable(Exception):
    """The message says why, as a predicate."""


def neo4j_runtime(cache: Path, *, java: Path | None = None, jars: Path | None = None) -> Neo4jRuntime:
    """Java and the jars of Neo4j and its Browser: those given, else found, else fetched into `cache`."""
    cache = cache.absolute()
    supplied = _find_jars(jars) if jars else None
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


def find_java(cache: Path, chosen: Path | None) -> Java:
    """The chosen Java, else the one fetched earlier, else the machine's, else one fetched now."""
    if chosen:
        try:
            return _inspect(_executable(chosen))
        except _Unusable as error:
            raise Unavailable(
                f"EVERWAS_JAVA is {chosen}, which {error}: point it at Java 17 or 21, or unset it to have one fetched."
            ) from None
    prefix = cache / "openjdk-21"
    if not prefix.is_dir():
        for candidate in filter(None, (os.environ.get("JAVA_HOME"), "java")):
            try:
                return _inspect(_executable(Path(candidate)))
            except _Unusable:
                continue
    return _fetch_java(prefix)


def write_truststore(path: Path) -> None:
    """Write a Java trust store with the certificate authorities that Python trusts, such as a company proxy's."""
    # Imported here so that they do not delay every start of Java.
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

    certificates = []
    for number, encoded in enumerate(_authorities()):
        # Some old public authorities have a serial number of 0, which cryptography warns of and means to refuse.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            certificate = x509.load_der_x509_certificate(encoded)
            certificates.append(pkcs12.PKCS12Certificate(certificate, f"ca-{number}".encode()))
    path.write_bytes(pkcs12.serialize_java_truststore(certificates, BestAvailableEncryption(PASSWORD.encode())))


def copy_dependencies(pom: Path, java: Java, scratch: Path) -> Path:
    """Return a folder under `scratch` with the POM's run-time jars.

    The machine's Maven is used if it will do, with the mirrors in its settings. Else one is fetched.
    """
    shutil.copyfile(pom, scratch / "pom.xml")
    environment = os.environ | {"JAVA_HOME": str(java.home)}
    command = [
        _installed_maven(environment) or _fetch_maven(scratch / "maven"),
        *("--batch-mode", "--quiet", "--strict-checksums", "--update-snapshots"),
        f"-Dmaven.repo.local={scratch / 'repository'}",
        "-DincludeScope=runtime",
        "-DoutputDirectory=jars",
        _MAVEN_GOAL,
    ]
    # Maven splits its options at spaces, so the trust store is named relative to the scratch folder.
    options = [*_proxy_options(), os.environ.get("MAVEN_OPTS", "")]
    failure = _run_maven(command, scratch, environment | {"MAVEN_OPTS": " ".join(options)})
    if failure and re.search("PKIX|trustAnchors", failure):
        write_truststore(scratch / "trust.p12")
        options += ["-Djavax.net.ssl.trustStore=trust.p12", f"-Djavax.net.ssl.trustStorePassword={PASSWORD}"]
        failure = _run_maven(command, scratch, environment | {"MAVEN_OPTS": " ".join(options)})
    if failure:
        raise FetchFailed(_maven_cause(failure))
    return scratch / "jars"


def _executable(path: Path) -> Path:
    """Accept a Java home or a command's name as well as the program itself."""
    path = path.expanduser()
    return Path(shutil.which(path) or (path / "bin/java" if path.is_dir() else path)).absolute()


def _inspect(executable: Path) -> Java:
    try:
        result = subprocess.run(
            [executable, "-Xmx32m", "-XshowSettings:properties", "-version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
    except OSError as error:
        raise _Unusable(f"cannot be run ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise _Unusable("does not answer") from None
    properties = dict(re.findall(r"^\s+(java\.[\w.]+) = (.*)$", os.fsdecode(result.stderr), re.MULTILINE))
    version = properties.get("java.specification.version")
    if result.returncode or not version:
        raise _Unusable("is not a working Java")
    if version not in _JAVA_VERSIONS:
        raise _Unusable(f"is Java {version}")
    return Java(executable, Path(properties["java.home"]))


def _fetch_java(prefix: Path) -> Java:
    def fetch(scratch: Path) -> Path:
        return install_conda_package("openjdk 21.*", scratch, destination=prefix)

    fetch_once(prefix, fetch, what="Java 21", offline="install Java 17 or 21 and set EVERWAS_JAVA to it")
    try:
        return _inspect(prefix / "bin/java")
    except _Unusable as error:
        raise Unavailable(
            f"The Java in {prefix} {error}: delete that folder to have it fetched again, "
            "or set EVERWAS_JAVA to Java 17 or 21."
        ) from None


def _authorities() -> list[bytes]:
    context = ssl.create_default_context()
    bundles = [os.environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")]
    # A context reads its folder of certificates only on demand, so it would not list them.
    folder = ssl.get_default_verify_paths().capath
    for bundle in filter(None, [*bundles, *(Path(folder).glob("*.[0-9]") if folder else ())]):
        with suppress(OSError):
            context.load_verify_locations(str(bundle))
    return context.get_ca_certs(binary_form=True)


def _installed_maven(environment: dict[str, str]) -> str | None:
    if not (maven := shutil.which("mvn")):
        return None
    try:
        result = subprocess.run([maven, "-B", "-v"], env=environment, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(rb"Apache Maven (\d+)\.(\d+)\.(\d+)", result.stdout)
    return maven if version and tuple(map(int, version.groups())) >= _OLDEST_MAVEN else None


def _fetch_maven(scratch: Path) -> str:
    # Maven is jars and a shell script, so one platform's package runs on all.
    return str(unpack_conda_package("maven 3.9.*", scratch, platform="linux-64") / "opt/maven/bin/mvn")


def _proxy_options() -> list[str]:
    """Java ignores the proxy variables that the other downloads follow."""
    address = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY") or ""
    try:
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        port = proxy.port or 80
    except ValueError:
        return []
    if not proxy.hostname:
        return []
    return [
        f"-Dhttps.proxyHost={proxy.hostname}",
        f"-Dhttps.proxyPort={port}",
        "-Daether.connector.http.useSystemProperties=true",
    ]


def _run_maven(command: list[str], folder: Path, environment: dict[str, str]) -> str | None:
    """Return Maven's output if it failed."""
    result = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    output = (result.stdout + result.stderr).decode(errors="replace").strip()
    return (output or f"exit status {result.returncode}") if result.returncode else None


def _maven_cause(output: str) -> str:
    """Maven chains its causes with colons on one long line, the root last."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", output).strip().splitlines() or [output]
    line = next((line for line in lines if "-> [Help" in line and len(line) > 30), lines[0])
    root = line.removeprefix("[ERROR] ").split(" -> [Help")[0].split(": ")[-2:]
    return "Maven: " + ": ".join(root)[-200:]


def _find_jars(folder: Path) -> Path:
    folder = folder.expanduser().absolute()
    for candidate in (folder, folder / "lib"):
        if any(candidate.glob("neo4j-kernel-5.26.*.jar")):
            return candidate
    raise Unavailable(
        f"EVERWAS_NEO4J_JARS is {folder}, which holds no jars of Neo4j 5.26: "
        "point it at the lib folder of Neo4j Community 5.26, or unset it to have them fetched."
    )
