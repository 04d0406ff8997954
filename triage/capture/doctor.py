"""Checks what this machine allows, by capturing a process of our own."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from triage import catalogue
from triage.capture import live
from triage.capture.linux import obstacles
from triage.capture.stacks import debuggers
from triage.errors import TriageError


class Check(NamedTuple):
    passed: bool
    text: str
    required: bool = False


def checks(has_ready_shim: bool) -> Iterator[Check]:
    found = debuggers.installed()
    if not found:
        yield Check(
            False, f"A debugger reads debug info faster, and more of it. {debuggers.INSTALL_HINT}"
        )
    with _idle_child() as child:
        trials = [_trial(child, debugger) for debugger in found] or [_trial(child, None)]
    usable = any(trial.passed for trial in trials)
    yield from (trial._replace(required=not usable) for trial in trials)

    scope = obstacles.yama_scope()
    if obstacles.may_trace_any() and scope < 3:
        yield Check(True, "You may attach to any process.")
    elif scope:
        yield Check(
            False, f"Yama's ptrace_scope is {scope}: use sudo with `attach`, or use `triage run`."
        )
    else:
        yield Check(
            True, "You may attach to your own processes; other users' need sudo or SYS_PTRACE."
        )
    if not has_ready_shim:
        compiler = shutil.which("cc")
        yield Check(bool(compiler), f"An audit needs a C compiler: {compiler or 'apt install gcc'}")


@contextmanager
def _idle_child() -> Iterator[int]:
    """A fork, since the one file has no Python to start."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(writing)
            os.read(reading, 1)
        finally:
            os._exit(0)
    os.close(reading)
    try:
        yield child
    finally:
        os.close(writing)
        os.waitpid(child, 0)


def _trial(pid: int, debugger: debuggers.Debugger | None) -> Check:
    try:
        with live.captured([pid], [debugger] if debugger else [], catalogue.load()) as capture:
            snapshot = capture.snapshot
    except TriageError as error:
        return Check(False, str(error))
    if problems := [w for w in snapshot.warnings if debugger or debuggers.INSTALL_HINT not in w]:
        return Check(False, problems[0])
    frames = snapshot.processes[0].threads[0].frames
    python = sum(frame.python for frame in frames)
    return Check(
        True,
        f"{debugger.program if debugger else 'triage itself'} named {len(frames)} frames of a test "
        f"process, {python} of them Python.",
    )
