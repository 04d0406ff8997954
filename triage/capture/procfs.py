"""What /proc says of a process. Reading it disturbs nothing."""

import contextlib
import os
import re
import signal
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from triage.capture.machine import Call, Machine
from triage.capture.memory import Mapping

PROC = Path("/proc")
_RANKS = (
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "SLURM_PROCID",
)
_SIZES = (
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC in linux/sched.h
_PROCESSOR = 36  # field 39 of proc_pid_stat(5), counted from the one after the name
_STATUS = re.compile(
    r"^(Name|State|Tgid|PPid|TracerPid|Uid|NSpid|SigBlk|SigCgt|CapEff|\w+_ctxt_switches):\t(.*)",
    re.M,
)
# Handlers that only end the program: crash reporters.
_ENDING_SIGNALS = {
    "SIGSEGV",
    "SIGBUS",
    "SIGILL",
    "SIGFPE",
    "SIGABRT",
    "SIGTRAP",
    "SIGPIPE",
}


class Sample(NamedTuple):
    """One look at one thread."""

    name: str
    state: str
    inner_tid: int  # in the process's own PID namespace, which is what its locks record
    switches: int
    blocked_signals: int
    call: Call | None


def text(path: str) -> str:
    """Empty if the process has gone or is not ours to read."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - this runs per thread, per poll
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def status(pid: int, tid: int | None = None) -> dict[str, str]:
    return dict(_STATUS.findall(text(f"/proc/{pid}/task/{tid or pid}/status")))


def all_pids() -> list[int]:
    return _numbers_in(PROC)


def thread_ids(pid: int) -> list[int]:
    return _numbers_in(PROC / str(pid) / "task")


def sample(pid: int, tid: int, machine: Machine) -> Sample | None:
    fields = status(pid, tid)
    if not fields or fields["State"][0] in "ZX":
        return None
    switches = sum(int(value) for key, value in fields.items() if key.endswith("switches"))
    inner = int(fields.get("NSpid", str(tid)).split()[-1])
    blocked = int(fields["SigBlk"], 16)
    return Sample(
        fields["Name"], fields["State"][0], inner, switches, blocked, call(pid, tid, machine)
    )


def call(pid: int, tid: int, machine: Machine) -> Call | None:
    """`nr a0..a5 sp pc`; `-1 sp pc` if blocked outside a call; or `running`."""
    number, *rest = text(f"/proc/{pid}/task/{tid}/syscall").split() or [""]
    if len(rest) < 2:
        return None
    *arguments, sp, pc = (int(word, 16) for word in rest)
    name = machine.calls.get(int(number), "other") if arguments else "none"
    return Call(name, tuple(arguments), sp, pc)


def mappings(folder: str) -> list[Mapping]:
    result = []
    for line in text(f"{folder}/maps").splitlines():
        span, permissions, offset, _, _, *path = line.split(None, 5)
        start, end = (int(bound, 16) for bound in span.split("-"))
        result.append(Mapping(start, end, permissions, int(offset, 16), "".join(path)))
    return result


def children(pid: int) -> list[int]:
    if (PROC / "thread-self/children").exists():
        lists = (text(f"/proc/{pid}/task/{tid}/children") for tid in thread_ids(pid))
        return [int(child) for each in lists for child in each.split()]
    return [other for other in all_pids() if _stat(other)[1:2] == [str(pid)]]


def with_descendants(pids: Iterable[int]) -> list[int]:
    found = list(dict.fromkeys(pids))
    seen = set(found)
    for pid in found:
        fresh = [child for child in children(pid) if child not in seen]
        seen.update(fresh)
        found += fresh
    return found


def ancestors(pid: int) -> Iterator[int]:
    while pid := int(status(pid).get("PPid", 0)):
        yield pid


def command_line(folder: str) -> str:
    return text(f"{folder}/cmdline").replace("\0", " ").strip()


def is_forked(pid: int) -> bool:
    fields = _stat(pid)
    return len(fields) > 6 and bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


def last_processor(pid: int, tid: int) -> int | None:
    fields = text(f"/proc/{pid}/task/{tid}/stat").rpartition(")")[2].split()
    return int(fields[_PROCESSOR]) if len(fields) > _PROCESSOR else None


def rank_and_size(folder: str) -> tuple[int | None, int | None]:
    """Nothing else of the environment is kept."""
    pairs = dict(item.partition("=")[::2] for item in text(f"{folder}/environ").split("\0"))

    def first(names: tuple[str, ...]) -> int | None:
        values = (pairs.get(name, "") for name in names)
        return next((int(value) for value in values if re.fullmatch("[0-9]{1,7}", value)), None)

    return first(_RANKS), first(_SIZES)


def handlers(pid: int, samples: Iterable[Sample]) -> tuple[str, ...]:
    """The signals that it catches, and that some thread would take."""
    caught = int(status(pid).get("SigCgt", "0"), 16)
    blocked_everywhere = -1
    for each in samples:
        blocked_everywhere &= each.blocked_signals
    live = caught & ~blocked_everywhere
    names = (each.name for each in signal.Signals if live >> (each - 1) & 1)
    return tuple(name for name in names if name not in _ENDING_SIGNALS)


def pipe_of(folder: str, descriptor: int) -> str | None:
    with contextlib.suppress(OSError):
        target = os.readlink(f"{folder}/fd/{descriptor}")  # noqa: PTH115
        return target if target.startswith("pipe:") else None
    return None


def pipe_ends() -> dict[tuple[str, str], set[int]]:
    """Who has each pipe open to `read`, and who to `write`, among all visible processes."""
    ends: dict[tuple[str, str], set[int]] = {}
    for pid in all_pids():
        # A process whose main thread has exited shows its files under the other threads only.
        folders = (f"/proc/{pid}/task/{tid}" for tid in thread_ids(pid)[:2])
        folder = next((each for each in folders if _numbers_in(Path(each, "fd"))), None)
        for descriptor in _numbers_in(Path(folder, "fd")) if folder else ():
            pipe = pipe_of(folder or "", descriptor)
            if pipe and (
                flags := re.search(r"flags:\s*(\d+)", text(f"{folder}/fdinfo/{descriptor}"))
            ):
                access = int(flags[1], 8) & os.O_ACCMODE
                for end, excluded in (("read", os.O_WRONLY), ("write", os.O_RDONLY)):
                    if access != excluded:
                        ends.setdefault((pipe, end), set()).add(pid)
    return ends


def _numbers_in(folder: Path) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdecimal())  # noqa: PTH208
    except OSError:
        return []


def _stat(pid: int) -> list[str]:
    return text(f"/proc/{pid}/stat").rpartition(")")[2].split()
