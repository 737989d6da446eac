"""The programs that make up a server, and the command that starts them."""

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
        *("-cp", str(runtime.jars.absolute() / "*")),
        ENTRY_POINT,
        home_argument(home),
        f"--config-dir={home / 'conf'}",
        "--console-mode",
    ]
