"""Each tutorial's blocks run as one script, and print what the page shows.

A `text` block is the output of the code block before it. Code with no such block must print nothing. In the output,
`...` stands for any text, ids may differ, and the date in `SHOWN_TODAY` stands for the day of the run.
"""

import doctest
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from everwas.discovery import find_instance
from everwas_services.local.folder import announced
from harness import EVERWAS, environment

TUTORIALS = Path(__file__).parents[2] / "docs/tutorials"
SHOWN_HOME = "/home/ana"
SHOWN_TODAY = "2027-01-02"
END_OF_STEP = "--- end of step ---"
# For each language: the command that runs a script, and the line that ends a step.
RUNNERS = {
    "sh": (["bash", "-ec"], f"echo '{END_OF_STEP}'"),
    "python": ([sys.executable, "-c"], f"print('{END_OF_STEP}')"),
}


@dataclass
class Step:
    language: str
    code: str
    shown: str = ""


@pytest.fixture
def home(service, tmp_path, monkeypatch):
    """The empty home folder of a user whose local instance is the shared service."""
    monkeypatch.setenv("EVERWAS_DATA", str(service.data))
    instance = find_instance()
    for name in [name for name in os.environ if name.startswith(("XDG_", "CLAUDE_", "GIT_"))]:
        monkeypatch.delenv(name)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Ana")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "ana@example.org")
    monkeypatch.setenv("PATH", str(Path(EVERWAS).parent), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path.resolve()))
    with announced(instance):
        yield tmp_path.resolve()


def read_steps(page):
    steps = []
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        if language == "text":
            steps[-1].shown = body
        else:
            steps.append(Step(language, body))
    return steps


def run_steps(steps, home, **settings):
    """Return what each step prints."""
    (language,) = {step.language for step in steps}
    command, end_of_step = RUNNERS[language]
    script = "".join(f"{step.code}{end_of_step}\n" for step in steps)
    variables = environment(**settings) | {"TZ": "UTC", "XDG_CONFIG_HOME": str(home / ".config")}
    done = subprocess.run([*command, script], cwd=home, env=variables, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.replace(str(home), SHOWN_HOME).split(f"{END_OF_STEP}\n")[:-1]


def shows(shown, printed):
    pattern = re.sub(rf"\b[0-9a-f]{{12,}}\b|{SHOWN_TODAY}", "...", shown)
    return doctest.OutputChecker().check_output(pattern, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)


@pytest.mark.parametrize("name", ["assistant", "coding-agent", "team-documents"])
def test_a_tutorial_prints_what_it_shows(name, service, owner, home):
    steps = read_steps(TUTORIALS / f"{name}.md")
    key = service.new_key(owner=owner, name="ana")
    outputs = run_steps(steps, home, data=service.data, key=key, admin_key=service.admin_key)
    differences = [
        f"{step.code}\nThe page shows:\n{step.shown}\nBut it printed:\n{printed}"
        for step, printed in zip(steps, outputs, strict=True)
        if not shows(step.shown, printed)
    ]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)
