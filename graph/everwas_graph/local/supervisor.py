"""Run a command for no longer than the process that asked for it: `supervisor.py PARENT_PID COMMAND...`.

This is a script of its own, with a few standard modules, so that it holds little memory. It watches its
parent's id: macOS has no signal for a parent's death, and a pipe would be kept open by any fork of it.
"""

import os
import signal
import subprocess
import sys
import time

GRACE_SECONDS = 30


def supervise(parent: int, command: list[str]) -> int:
    # A terminal sends these to the whole process group, while the parent still needs its database.
    # The command inherits the disposition, and Java leaves ignored signals alone.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    asked_to_stop: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _frame: asked_to_stop.append(number))
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        print(f"Error: cannot run {command[0]}: {error.strerror}")
        return 1
    while child.poll() is None and os.getppid() == parent and not asked_to_stop:
        time.sleep(0.1)
    child.terminate()
    try:
        status = child.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(supervise(int(sys.argv[1]), sys.argv[2:]))
