"""The programs that make up a server, and the command that starts them."""

import os
from dataclasses import dataclass
from pathlib import Path

ENTRY_POINT = "org.neo4j.server.CommunityEntryPoint"

_JVM_FLAGS = (
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Dfile.encoding=UTF-8",
    "-Djava.awt.headless=true",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.io=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "--enable-native-access=ALL-UNNAMED",
)
# With no core to spare, Java's optimising compiler competes with the work that it is meant to speed up.
# Without it, a start takes two thirds of the CPU time and the first 10,000 records half. Sustained load
# takes 1.4 times as much, which uses up the gain after some 80,000 records in one run.
_FEW_CORES = 2
_QUICK_COMPILER_ONLY = ("-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=128m")


@dataclass(frozen=True)
class Neo4jRuntime:
    """A Java 17 or 21 executable, and the folder of Neo4j's jars."""

    java: Path
    jars: Path


def home_argument(home: Path) -> str:
    return f"--home-dir={home}"


def server_command(runtime: Neo4jRuntime, home: Path, heap: str) -> list[str]:
    return [
        str(runtime.java.absolute()),
        f"-Xmx{heap}",
        *_JVM_FLAGS,
        *(_QUICK_COMPILER_ONLY if _cores() <= _FEW_CORES else ()),
        *("-cp", str(runtime.jars.absolute() / "*")),
        ENTRY_POINT,
        home_argument(home),
        f"--config-dir={home / 'conf'}",
        "--console-mode",
    ]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
