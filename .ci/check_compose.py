"""Validate compose/compose.yaml with Docker Compose itself, which needs no engine for that."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from everwas_services.local.downloads import install_conda_package

COMPOSE = Path(__file__).resolve().parents[1] / "compose"
SECRETS = ("EVERWAS_ADMIN_KEY", "EVERWAS_NEO4J_PASSWORD", "EVERWAS_QDRANT_API_KEY")


def find_compose(scratch: Path) -> list[str]:
    plugin = ["docker", "compose"]
    if shutil.which("docker") and subprocess.run([*plugin, "version"], capture_output=True).returncode == 0:
        return plugin
    prefix = install_conda_package("docker-compose", scratch, destination=scratch / "prefix")
    return [str(next(path for path in prefix.rglob("docker-compose") if path.is_file()))]


def render(compose: list[str], env_file: Path, values: dict[str, str]) -> subprocess.CompletedProcess[str]:
    clean = {name: value for name, value in os.environ.items() if not name.startswith("EVERWAS_")}
    command = [*compose, "--env-file", str(env_file), "config", "--format", "json"]
    return subprocess.run(command, cwd=COMPOSE, env=clean | values, capture_output=True, text=True)


def check(compose: list[str]) -> None:
    example, secrets = COMPOSE / "example.env", dict.fromkeys(SECRETS, "0123456789abcdef" * 2)
    valid = render(compose, example, secrets)
    assert valid.returncode == 0, valid.stderr
    services = json.loads(valid.stdout)["services"]
    assert set(services) == {"everwas", "neo4j", "qdrant"}
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"]), f"{name} is not pinned"
        assert service["healthcheck"]["test"] and service["volumes"], name
        assert all(port.get("host_ip") == "127.0.0.1" for port in service.get("ports", [])), name
    cluster = render(compose, COMPOSE / "cluster.env", secrets)
    assert cluster.returncode == 0, cluster.stderr
    more = json.loads(cluster.stdout)["services"]
    assert set(more) - set(services) == {"qdrant-2", "qdrant-3", "worker"} and not more["worker"].get("ports")
    assert {more[name]["environment"]["QDRANT__CLUSTER__ENABLED"] for name in more if "qdrant" in name} == {"true"}
    for missing in SECRETS:
        others = {name: value for name, value in secrets.items() if name != missing}
        for env_file in (example, Path(os.devnull)):
            refused = render(compose, env_file, others)
            assert refused.returncode != 0 and missing in refused.stderr, f"it would start without {missing}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check(find_compose(Path(folder)))
    print("The compose file is valid, and is refused without any one of its secrets.")
