"""Keeps a data folder that this checkout wrote, for later releases to open: keep_folder.py NAME.

Run it at each release that changes what is stored. `tests/maintenance` opens every folder that is kept.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS / "support"))

from everwas import Client  # noqa: E402
from everything import fill  # noqa: E402
from harness import Service  # noqa: E402

# These name the machine, and are made anew at each start.
LEFT_OUT = ("data/neo4j/conf", "data/neo4j/logs", "data/neo4j/run", "data/local.key", "log")


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.removeprefix("./") in LEFT_OUT else member


def add_what_migrations_mend(client: Client) -> None:
    """It comes after the export, which later releases must match."""
    part = {"type": "input_text", "text": "The oars are in the loft."}
    client.add_messages("responses", [{"role": "user", "content": [part]}], scope="mended")
    client.remember("The quince is ripe.", scope="padded ")
    client.forget(client.remember("Wexlorn owes the harbour dues.", scope="mended").memory.id, erase=True)
    client.wait()


with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    with Service(folder) as service:
        key = service.new_key(owner="acme")
        fill(client := Client(service.url, key))
        (folder / "key").write_text(key)
        (folder / "export.jsonl").write_bytes(service.http(key).get("/v1/export").content)
        add_what_migrations_mend(client)
    with tarfile.open(TESTS / "maintenance/folders" / f"{sys.argv[1]}.tar.xz", "w:xz") as archive:
        archive.add(folder, ".", filter=anonymous)
