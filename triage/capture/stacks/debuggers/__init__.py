"""Drivers that have a debugger name the frames in a core. None ever sees the live process."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from msgspec import structs

from triage.errors import TriageError
from triage.model.snapshot import Frame

MOST_FRAMES = 1000
SYSTEM_DEBUG_FOLDER = "/usr/lib/debug"
INSTALL_HINT = "Install one: apt install elfutils, or dnf install elfutils (gdb and lldb also do)."

Stacks = dict[int, list[Frame]]  # by thread id


class DebuggerError(Exception):
    pass


@dataclass(frozen=True)
class Request:
    program: str
    core: str
    executable: str
    threads: int
    descriptors: Sequence[int]
    has_own_lines: bool  # the program's code on these stacks may have debug info
    debug_folder: str | None = None  # to look in before SYSTEM_DEBUG_FOLDER
    meanwhile: Callable[[], None] = lambda: None

    def run(self, *arguments: str, commands: str = "") -> str:
        deadline = float(os.environ.get("TRIAGE_DEBUGGER_TIMEOUT") or 45)
        with subprocess.Popen(
            [self.program, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=self.descriptors,
            env={**os.environ, "DEBUGINFOD_URLS": "", "LC_ALL": "C"},
            cwd="/",
            process_group=0,
        ) as debugger:
            try:
                self.meanwhile()
                output, _ = debugger.communicate(commands.encode(), deadline)
            except subprocess.TimeoutExpired:
                raise DebuggerError(f"did not answer within {deadline:g} s") from None
            finally:
                if debugger.returncode is None:
                    os.killpg(debugger.pid, signal.SIGKILL)
        if debugger.returncode < 0:
            raise DebuggerError(f"died of signal {-debugger.returncode}")
        return output.decode(errors="replace")


@dataclass(frozen=True)
class Debugger:
    name: str
    program: str
    meanwhile: Callable[[], None] = lambda: None  # work of ours to do while it runs

    def unwind(self, request: Request) -> Stacks:
        driver = import_module(f"{__name__}.{self.name}")
        stacks: Stacks = driver.unwind(replace(request, meanwhile=self.meanwhile))
        return stacks


def installed() -> list[Debugger]:
    """Fastest first."""
    drivers = [("elfutils", "eu-stack"), ("gdb", "gdb"), ("lldb", "lldb")]
    return [
        Debugger(name, str(Path(path).absolute()))
        for name, program in drivers
        if (path := shutil.which(program))
    ]


def chosen(name: str) -> list[Debugger]:
    """The debuggers to try, in order. With none, the stacks are walked without one."""
    found = [debugger for debugger in installed() if name in ("auto", debugger.name)]
    if not found and name != "auto":
        raise TriageError(f"{name} is not installed. Run `apt install {name}`, or drop --debugger.")
    return found


def parsed(output: str) -> Stacks:
    from triage.parse.scanner import scan

    sections = scan([output], "the debugger's output").sections
    stacks = (stack for section in sections for stack in section.stacks)
    # We add and drop frames, after which the debugger's numbers would mislead.
    return {
        stack.tid: [structs.replace(frame, number=None) for frame in stack.frames]
        for stack in stacks
        if stack.tid and stack.frames
    }
