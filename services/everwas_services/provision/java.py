"""A Java that Neo4j can run on."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from everwas.errors import Unavailable
from everwas_services.provision.cache import fetch_once

_SUPPORTED = ("17", "21")


@dataclass(frozen=True)
class Java:
    executable: Path
    home: Path


class _Unusable(Exception):
    """The message says why, as a predicate."""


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
    return _fetched(prefix)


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
    if version not in _SUPPORTED:
        raise _Unusable(f"is Java {version}")
    return Java(executable, Path(properties["java.home"]))


def _fetched(prefix: Path) -> Java:
    def fetch(scratch: Path) -> Path:
        from everwas_services.provision import conda

        return conda.install("openjdk 21.*", scratch, destination=prefix)

    fetch_once(prefix, fetch, what="Java 21", offline="install Java 17 or 21 and set EVERWAS_JAVA to it")
    try:
        return _inspect(prefix / "bin/java")
    except _Unusable as error:
        raise Unavailable(
            f"The Java in {prefix} {error}: delete that folder to have it fetched again, "
            "or set EVERWAS_JAVA to Java 17 or 21."
        ) from None
