"""The texts that tell a service manager how to run Everwas."""

import os
import plistlib
import re
from pathlib import Path
from xml.parsers.expat import ExpatError

from everwas.errors import InvalidInput
from everwas_services.settings import Settings
from everwas_services.setup.launch import Launch, absolute, locations

STOP_SECONDS = 90
_RESTART_SECONDS = 10
_CLIENTS_ONLY = ("EVERWAS_URL", "EVERWAS_KEY", "EVERWAS_SCOPE")
_INHERITED = re.compile(
    r"EVERWAS_\w+|HF_(HOME|HUB_CACHE|HUB_OFFLINE|ENDPOINT|TOKEN)|(?i:(https?|all|no)_proxy)|(REQUESTS|CURL)_CA_BUNDLE"
    r"|PATH|PYTHONPATH|JAVA_HOME|MAVEN_OPTS|SSL_CERT_DIR|XDG_CACHE_HOME|LANG|LC_ALL"
)
_PROVIDERS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "bedrock": r"AWS_\w+"}
_MODEL_FOLDERS = ("embedder_model", "reranker_model", "judge_base_model")


def service_environment(settings: Settings) -> dict[str, str]:
    """What `everwas serve` would read in this shell, with absolute paths. Other programs' secrets stay behind."""
    providers = {settings.llm, settings.embedder, settings.categoriser} & _PROVIDERS.keys()
    wanted = re.compile("|".join([_INHERITED.pattern, *(_PROVIDERS[name] for name in providers)]))
    found = {name: value for name, value in os.environ.items() if value and wanted.fullmatch(name)}
    for field, value in settings:
        name = f"EVERWAS_{field.upper()}"
        if isinstance(value, Path) or (field in _MODEL_FOLDERS and value and Path(value).exists()):
            found[name] = absolute(str(value))
        elif field.endswith("_credential") and value:
            kind, _, source = value.partition(":")
            if kind == "file":
                found[name] = f"file:{absolute(source)}"
            elif kind == "env" and source in os.environ:
                found[source] = os.environ[source]
    found |= locations() | {"EVERWAS_HOST": settings.host, "EVERWAS_PORT": str(settings.port)}
    found["EVERWAS_DATA"] = str(settings.data)
    return {name: found[name] for name in sorted(found) if name not in _CLIENTS_ONLY}


def systemd_unit(program: str, environment_file: Path) -> str:
    # This setting takes no quotes, and is a glob.
    pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", _one_line(str(environment_file))).replace("%", "%%")
    return f"""\
# Written by `everwas service install`. Put changes in a drop-in: systemctl --user edit everwas
[Unit]
Description=Everwas, long-term memory for AI agents
StartLimitIntervalSec=600
StartLimitBurst=10

[Service]
ExecStart={_command(_one_line(program))}
EnvironmentFile={pattern}
Restart=on-failure
RestartSec={_RESTART_SECONDS}
# Only Everwas is told to stop. It stops Neo4j once its own writes are done.
KillMode=mixed
TimeoutStopSec={STOP_SECONDS}

[Install]
WantedBy=default.target
"""


def systemd_program(unit: str) -> str | None:
    """The program in a unit that `systemd_unit` wrote."""
    found = re.search(r"""^ExecStart=(?:/bin/sh -c '.*?' )?"((?:\\.|[^"\\])*)\"""", unit, re.MULTILINE)
    return re.sub(r"\\(.)|%(%)|\$(\$)", r"\1\2\3", found[1]) if found else None


def systemd_environment(environment: dict[str, str]) -> str:
    escaped = {name: re.sub(r'[\\"$`]', r"\\\g<0>", value) for name, value in environment.items()}
    return "".join(f'{name}="{value}"\n' for name, value in escaped.items())


def launchd_agent(label: str, launch: Launch, log: Path) -> str:
    agent = {
        "Label": label,
        "ProgramArguments": [launch.program, "serve"],
        "EnvironmentVariables": launch.environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": _RESTART_SECONDS,
        "ExitTimeOut": STOP_SECONDS,
        # Otherwise launchd throttles its processor and disk time, and hooks time out.
        "ProcessType": "Interactive",
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
    }
    try:
        return plistlib.dumps(agent).decode()
    except ValueError:
        raise InvalidInput("A setting holds a control character, which launchd cannot take. Remove it.") from None


def launchd_program(agent: str) -> str | None:
    try:
        return str(plistlib.loads(agent.encode())["ProgramArguments"][0])
    except (ValueError, LookupError, TypeError, ExpatError):
        return None


def _command(program: str) -> str:
    quoted = '"' + re.sub(r'[\\"]', r"\\\g<0>", program).replace("%", "%%").replace("$", "$$") + '"'
    # systemd refuses quotes and backslashes in a program's path, and unescapes `$$` only in arguments.
    return f"/bin/sh -c 'exec \"$$0\" serve' {quoted}" if re.search(r"""[\\"'$]""", program) else f"{quoted} serve"


def _one_line(path: str) -> str:
    if not path.isprintable():
        raise InvalidInput(f"systemd cannot take the path {path!r}. Use one without control characters.")
    return path
