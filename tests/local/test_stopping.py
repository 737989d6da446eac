import subprocess
import sys

import pytest

SWALLOWING = """
import signal, sys
from contextlib import suppress
from everwas_services.server import signals_postponed, until_signalled

with until_signalled() as stack:
    stack.callback(print, "cleaned up")
    with signals_postponed(), suppress(BaseException):
        signal.raise_signal(signal.Signals[sys.argv[1]])
        print("imported")
    print("went on")
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_during_an_import_stops_the_start_once_it_is_done(name):
    ran = subprocess.run([sys.executable, "-c", SWALLOWING, name], capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout.splitlines()) == (0, ["imported", "cleaned up"])
