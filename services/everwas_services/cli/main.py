"""The entry point. It imports the commands only once it can answer Ctrl-C, and for a hook not at all."""

import gc
import sys
import time

from everwas_services.cli import INTERRUPTED, importing


def main() -> None:
    if sys.argv[1:2] == ["hook"]:
        _run_hook()
    with importing():
        from everwas.errors import EverwasError
        from everwas_services.cli.app import app
        from everwas_services.cli.output import say
    try:
        app()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except EverwasError as error:
        say(str(error), error=True)
        sys.exit(1)


def _run_hook() -> None:
    """Answer a coding client's hook, and exit with 0 whatever happens."""
    began = time.monotonic()
    gc.disable()
    try:
        from everwas_services.agents.hooks import run

        run("claude-code", began)
    except (Exception, KeyboardInterrupt) as error:
        print(f"everwas hook: {error!r}", file=sys.stderr)
    sys.exit(0)
