"""The entry point. It imports the rest only once it can answer Ctrl-C."""

import sys

from everwas_services.cli.interrupts import INTERRUPTED, importing


def main() -> None:
    with importing():
        from everwas import EverwasError
        from everwas_services.cli.app import app
        from everwas_services.cli.output import say
    try:
        app()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except EverwasError as error:
        say(str(error), error=True)
        sys.exit(1)
