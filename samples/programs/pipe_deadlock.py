"""The parent waits for a child whose output does not fit in the pipe."""

import subprocess
import sys

size = 10 if sys.argv[-1] == "healthy" else 1_000_000
script = f"import time; print('x' * {size}, flush=True); time.sleep(600)"


def export():
    child = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
    child.stdout.peek(1)
    print("ready", flush=True)
    child.wait()


export()
