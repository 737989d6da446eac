"""The images that tests run where there is a Docker engine. They are the ones that compose/ pins."""

import os
import shutil
from functools import cache
from pathlib import Path

import yaml


def image(service):
    (compose,) = Path(__file__).parents[2].glob("compose/*.y*ml")
    return yaml.safe_load(compose.read_text())["services"][service]["image"]


@cache
def docker_answers():
    if not (shutil.which("docker") or os.environ.get("DOCKER_HOST")):
        return False
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except Exception:
        return False
