"""A throwaway Everwas with default settings, and labelled data to put in it."""

import gzip
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import psutil

from everwas import Client

Haystack = dict[str, Any]


def read_haystacks(path: Path) -> list[Haystack]:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in content.splitlines() if line.strip()]


def resident_gib(service: psutil.Process) -> float:
    return sum(each.memory_info().rss for each in [service, *service.children(recursive=True)]) / 2**30


@contextmanager
def running(folder: str | None = None, **changed: str) -> Iterator[tuple[Client, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    settings = {name: value for name, value in os.environ.items() if not name.startswith("EVERWAS_")}
    settings |= {f"EVERWAS_{name.upper()}": value for name, value in changed.items()}
    with nullcontext(folder) if folder else tempfile.TemporaryDirectory() as data:
        command = [str(Path(sys.executable).with_name("everwas")), "serve", "--data", data, "--port", str(port)]
        with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as service:
            try:
                if not any("is serving" in line for line in service.stdout or ()):
                    sys.exit("Everwas did not start.")
                with Client(f"http://127.0.0.1:{port}", Path(data, "local.key").read_text().strip()) as client:
                    yield client, psutil.Process(service.pid)
            finally:
                service.terminate()
                service.communicate()
