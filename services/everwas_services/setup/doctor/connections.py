"""Whether each installed client is set to start this Everwas."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from everwas.discovery import default_data_folder
from everwas.errors import EverwasError
from everwas_services.setup import files
from everwas_services.setup.clients import CLIENTS, CodingClient, Target
from everwas_services.setup.doctor.findings import Finding, Level
from everwas_services.setup.launch import Launch, absolute, this_launch


def check(project: Path) -> Iterator[Finding]:
    """A client that is not connected is a fault only if none is: people keep clients that they do not use."""
    every = {client: _client(client, project) for client in CLIENTS}
    found = {client.name: finding for client, finding in every.items() if finding or client.installed}
    if not found:
        yield Finding(
            "clients", "warning", "No coding client was found. For the Claude app: everwas connect claude-app"
        )
    level: Level = "warning" if any(found.values()) else "fault"
    for name, finding in found.items():
        yield finding or Finding(name, level, f"It is not connected. Run: everwas connect {name}")


def _client(client: CodingClient, project: Path) -> Finding | None:
    """None if there is no trace of Everwas. A project's settings go before the user's."""
    try:
        pairs = zip(client.targets(project), client.targets(None), strict=True)
        used = [(own, " --project") if own != user and _has(own) else (user, "") for own, user in pairs]
        if not any(_has(target) for target, _ in used):
            return None
        problems = [problem for target, flag in used for problem in _problems(client.name, target, flag)]
    except EverwasError as error:
        return Finding(client.name, "fault", str(error))
    places = "; ".join(f"{target.entry.what} in {target.path}" for target, _ in used)
    return min(problems, key=lambda each: each.level != "fault", default=Finding(client.name, "ok", places))


def _has(target: Target) -> bool:
    document = target.document(files.read(target.path))
    return any(target.entry.find(document).values()) or target.entry.is_custom(document)


def _problems(name: str, target: Target, flag: str) -> Iterator[Finding]:
    document, remedy = target.document(files.read(target.path)), f"Run: everwas connect {name}{flag}"
    if target.entry.is_custom(document):
        yield Finding(name, "warning", f"The entry in {target.path} is your own, and was not checked.")
        return
    if obstacle := target.entry.obstacle(document):
        yield Finding(name, "fault", f"{obstacle} in {target.path}. Remove that setting.")
    launches, own = target.entry.find(document), this_launch()
    if missing := [what for what, launch in launches.items() if not launch]:
        yield Finding(name, "fault", f"{target.path} lacks the {', '.join(missing)}. {remedy}")
    for launch in filter(None, launches.values()):
        program = shutil.which(Path(os.path.expandvars(launch.program)).expanduser())
        if not program:
            yield Finding(name, "fault", f"{target.path} names {launch.program}, which cannot be run. {remedy}")
        elif not Path(program).samefile(own.program):
            yield Finding(name, "warning", f"{target.path} names another installation, {program}. {remedy}")
        elif _data(launch) != _data(own):
            yield Finding(name, "warning", f"It uses the data in {_data(launch)}, and this shell does not. {remedy}")


def _data(launch: Launch) -> str:
    return absolute(str(launch.environment.get("EVERWAS_DATA") or default_data_folder()))
