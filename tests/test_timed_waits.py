"""Waits with a timeout beside waits without one."""

import json
import subprocess
import sys
from pathlib import Path

TIMED_LOCK_BEHIND_STUCK_THREADS = """\
Thread 3 (Thread 0x7f0000003000 (LWP 103) "app"):
#0  0x000055550098a000 in pthread_cond_timedwaitx () from /opt/app
#1  0x0000555500505000 in start_thread () from /opt/app

Thread 2 (Thread 0x7f0000002000 (LWP 102) "app"):
#0  0x0000555500912000 in pthread_cond_timedwait () from /opt/app
#1  0x0000555500340000 in take_gil () from /opt/app
#2  0x00005555004f8000 in Pool::acquire () from /opt/app
#3  0x0000555500505000 in start_thread () from /opt/app

Thread 1 (Thread 0x7f0000001000 (LWP 101) "app"):
#0  0x0000555500995000 in pthread_mutex_timedlock () from /opt/app
"""


def test_timed_lock_that_needs_a_stuck_resource_gets_a_verdict():
    command = [Path(sys.executable).with_name("triage"), "--format", "json"]
    done = subprocess.run(
        command, input=TIMED_LOCK_BEHIND_STUCK_THREADS, capture_output=True, text=True, check=False
    )
    assert "Internal error" not in done.stderr
    assert json.loads(done.stdout)["verdict"] == "inconclusive"
