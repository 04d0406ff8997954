"""Attaches 67 times each to busy, healthy asyncio, thread-pool and multiprocessing programs.

python -m scripts.check_python [PYTHON]

None may be called deadlocked, and no attach may fail.
"""

import sys
from collections import Counter
from pathlib import Path

from samples.hang import running
from tests.support import report

ATTACHES = 67
WORKLOAD = Path(__file__).parent / "workloads/busy_python.py"


def check(python, mode):
    with running([python, WORKLOAD, mode]) as process:
        reports = [report("attach", process.pid) for _ in range(ATTACHES)]
        is_alive = process.poll() is None
    verdicts = Counter(each["verdict"] for each in reports)
    for each in reports:
        if each["verdict"] == "deadlock":
            print(each["findings"][0])
    print(f"{mode}: {dict(verdicts)}", flush=True)
    return is_alive and verdicts.keys() <= {"no-deadlock", "inconclusive"}


if __name__ == "__main__":
    interpreter = sys.argv[1] if sys.argv[1:] else sys.executable
    results = [check(interpreter, mode) for mode in ("tasks", "threads", "processes")]
    sys.exit(not all(results))
