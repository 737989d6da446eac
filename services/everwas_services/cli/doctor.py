"""`everwas doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from everwas_services.cli.output import show


def doctor(as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False) -> None:
    """Check the service, the key and the coding agents, and say what to fix. Exits with 1 on a fault."""
    from everwas_services.agents.doctor import examine

    findings = examine(Path.cwd())
    sound = all(finding.level != "fault" for finding in findings)
    lines = [f"{finding.level:9}{finding.check:13}{' '.join(finding.message.split())}" for finding in findings]
    show({"ok": sound, "findings": findings}, "\n".join(lines), as_json)
    if not sound:
        raise typer.Exit(1)
