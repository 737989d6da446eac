"""Resolving a POM's dependencies with Maven: the machine's if it will do, else a fetched one."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from everwas_services.provision.cache import FetchFailed
from everwas_services.provision.java import Java
from everwas_services.provision.truststore import PASSWORD, write_truststore

_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_OLDEST = (3, 6, 3)


def copy_dependencies(pom: Path, java: Java, scratch: Path) -> Path:
    """Return a folder under `scratch` with the POM's run-time jars. Mirrors in Maven's settings apply."""
    shutil.copyfile(pom, scratch / "pom.xml")
    environment = os.environ | {"JAVA_HOME": str(java.home)}
    command = [
        _installed(environment) or _fetched(scratch / "maven"),
        *("--batch-mode", "--quiet", "--strict-checksums", "--update-snapshots"),
        f"-Dmaven.repo.local={scratch / 'repository'}",
        "-DincludeScope=runtime",
        "-DoutputDirectory=jars",
        _GOAL,
    ]
    # Maven splits its options at spaces, so the trust store is named relative to the scratch folder.
    options = [*_proxy_options(), os.environ.get("MAVEN_OPTS", "")]
    failure = _run(command, scratch, environment | {"MAVEN_OPTS": " ".join(options)})
    if failure and re.search("PKIX|trustAnchors", failure):
        write_truststore(scratch / "trust.jks")
        options += ["-Djavax.net.ssl.trustStore=trust.jks", f"-Djavax.net.ssl.trustStorePassword={PASSWORD}"]
        failure = _run(command, scratch, environment | {"MAVEN_OPTS": " ".join(options)})
    if failure:
        raise FetchFailed(_cause(failure))
    return scratch / "jars"


def _installed(environment: dict[str, str]) -> str | None:
    if not (maven := shutil.which("mvn")):
        return None
    try:
        result = subprocess.run([maven, "-B", "-v"], env=environment, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(rb"Apache Maven (\d+)\.(\d+)\.(\d+)", result.stdout)
    return maven if version and tuple(map(int, version.groups())) >= _OLDEST else None


def _fetched(scratch: Path) -> str:
    from everwas_services.provision import conda

    # Maven is jars and a shell script, so one platform's package runs on all.
    return str(conda.unpack("maven 3.9.*", scratch, platform="linux-64") / "opt/maven/bin/mvn")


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


def _run(command: list[str], folder: Path, environment: dict[str, str]) -> str | None:
    """Return Maven's output if it failed."""
    result = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    output = (result.stdout + result.stderr).decode(errors="replace").strip()
    return (output or f"exit status {result.returncode}") if result.returncode else None


def _cause(output: str) -> str:
    """Maven chains its causes with colons on one long line, the root last."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", output).strip().splitlines() or [output]
    line = next((line for line in lines if "-> [Help" in line and len(line) > 30), lines[0])
    root = line.removeprefix("[ERROR] ").split(" -> [Help")[0].split(": ")[-2:]
    return "Maven: " + ": ".join(root)[-200:]
