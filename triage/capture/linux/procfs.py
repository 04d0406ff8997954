"""What /proc says of a process. Reading it disturbs nothing."""

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from triage.capture.linux.machine import Call, Machine
from triage.capture.linux.memory import Mapping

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
_IO_WORKER = 0x10  # PF_IO_WORKER, in linux/sched.h
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC in linux/sched.h
# Fields of proc_pid_stat(5), counted from the one after the name.
_SESSION, _FLAGS, _START_TIME, _PROCESSOR, _ARGUMENTS = 3, 6, 19, 36, 45
_EXIT_CODE = 49
_FREEZERS = ("do_freezer_trap", "__refrigerator")  # of cgroup v2 and v1
_LIBC_SIGNALS = (32, 33)  # for cancelling threads, and for setuid
_STATUS = re.compile(
    r"^(Name|State|Tgid|PPid|TracerPid|Uid|NSpid|Sig\w+|CapEff|Seccomp|\w+_ctxt_switches):\t(.*)",
    re.M,
)


class Sample(NamedTuple):
    """One reading of one thread."""

    name: str
    state: str
    inner_tid: int  # in the process's own PID namespace, which is what its locks record
    switches: int
    blocked_signals: int
    call: Call | None


def text(path: str) -> str:
    """Returns an empty text if the process has gone or is not ours to read."""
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


def descriptors(pid: int) -> list[int]:
    return _numbers_in(PROC / str(pid) / "fd")


def sample(pid: int, tid: int, machine: Machine) -> Sample | None:
    fields = status(pid, tid)
    if not fields or fields["State"][0] in "ZX":
        return None
    if fields["Name"].startswith("iou-") and _is_io_worker(pid, tid):
        return None
    switches = sum(int(value) for key, value in fields.items() if key.endswith("switches"))
    inner = int(fields.get("NSpid", str(tid)).split()[-1])
    blocked = int(fields.get("SigBlk", "0"), 16)
    return Sample(
        fields["Name"], fields["State"][0], inner, switches, blocked, call(pid, tid, machine)
    )


def _is_io_worker(pid: int, tid: int) -> bool:
    """io_uring's kernel threads are listed with the process's, but run none of its code."""
    return any(flags & _IO_WORKER for flags in _numbers(f"{pid}/task/{tid}", _FLAGS))


def is_32_bit(folder: str) -> bool:
    """Its system calls have other numbers, and its locks other layouts."""
    with contextlib.suppress(OSError), Path(folder, "exe").open("rb") as executable:
        return executable.read(5) == b"\x7fELF\x01"
    return False


def call(pid: int, tid: int, machine: Machine) -> Call | None:
    """`nr a0..a5 sp pc`; `-1 sp pc` if blocked outside a call; or `running`."""
    number, *rest = text(f"/proc/{pid}/task/{tid}/syscall").split() or [""]
    if len(rest) < 2:
        return None
    *arguments, sp, pc = (int(word, 16) for word in rest)
    name = machine.calls.get(int(number), "other") if arguments else "none"
    return Call(name, tuple(arguments), sp, pc)


def shows_calls(pid: int, tid: int) -> bool:
    """gVisor has no such file."""
    return bool(text(f"/proc/{pid}/task/{tid}/syscall"))


def kernel_function(pid: int, tid: int) -> str:
    """The function of the kernel in which the thread sleeps."""
    return text(f"/proc/{pid}/task/{tid}/wchan")


def is_frozen(pid: int, tid: int) -> bool:
    """Whether its cgroup is frozen, as by `docker pause`. Its state does not show that."""
    return kernel_function(pid, tid) in _FREEZERS


def is_alive(pid: int) -> bool:
    """A process whose main thread has exited shows as a zombie."""
    return len(thread_ids(pid)) > 1 or status(pid).get("State", "Z")[0] != "Z"


def mappings(folder: str) -> list[Mapping]:
    result = []
    for line in text(f"{folder}/maps").splitlines():
        span, permissions, offset, device, inode, *path = line.split(None, 5)
        start, end = (int(bound, 16) for bound in span.split("-"))
        file = "".join(path), f"{device} {inode}"
        result.append(Mapping(start, end, permissions, int(offset, 16), *file))
    return result


def maps_file(pid: int, file_id: str) -> bool:
    return f" {file_id} " in text(f"/proc/{pid}/maps")


def children(pid: int) -> list[int]:
    if (PROC / "thread-self/children").exists():
        lists = (text(f"/proc/{pid}/task/{tid}/children") for tid in thread_ids(pid))
        return [int(child) for each in lists for child in each.split()]
    return [other for other in all_pids() if _numbers(other, 1) == [pid]]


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


def argument_span(pid: int) -> list[int]:
    """Where its command line starts and ends in its memory."""
    return _numbers(pid, _ARGUMENTS, 2) or [0, 0]


def session(pid: int) -> int | None:
    return next(iter(_numbers(pid, _SESSION)), None)


def start_time(pid: int) -> int:
    return next(iter(_numbers(pid, _START_TIME)), 0)


def started_at(pid: int) -> float:
    """Seconds since the epoch, rounded up to the kernel's next tick."""
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + (start_time(pid) + 1) / os.sysconf("SC_CLK_TCK")


def is_forked(pid: int) -> bool:
    return any(flags & _FORKED_WITHOUT_EXEC for flags in _numbers(pid, _FLAGS))


def exit_status(pid: int) -> int | None:
    """The status of a zombie, which is negative for a signal."""
    codes = [] if is_alive(pid) else _numbers(pid, _EXIT_CODE)
    return os.waitstatus_to_exitcode(codes[0]) if codes else None


def last_processor(pid: int, tid: int) -> int | None:
    return next(iter(_numbers(f"{pid}/task/{tid}", _PROCESSOR)), None)


def rank_and_size(folder: str) -> tuple[int | None, int | None]:
    """Nothing else of the environment is kept."""
    pairs = dict(item.partition("=")[::2] for item in text(f"{folder}/environ").split("\0"))

    def first(names: tuple[str, ...]) -> int | None:
        values = (pairs.get(name, "") for name in names)
        return next((int(value) for value in values if re.fullmatch("[0-9]{1,7}", value)), None)

    return first(_RANKS), first(_SIZES)


def signals_in(mask: str) -> list[int]:
    return [number for number in range(1, 65) if int(mask, 16) >> (number - 1) & 1]


def caught_signals(pid: int, samples: Iterable[Sample]) -> tuple[str, ...]:
    """The signals that it catches, and that some thread would take."""
    blocked_everywhere = -1
    for each in samples:
        blocked_everywhere &= each.blocked_signals
    names = {each.value: each.name for each in signal.Signals}
    return tuple(
        names.get(number, f"signal {number}")
        for number in signals_in(status(pid).get("SigCgt", "0"))
        if number not in _LIBC_SIGNALS and not blocked_everywhere >> (number - 1) & 1
    )


def _numbers_in(folder: Path) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdecimal())  # noqa: PTH208
    except OSError:
        return []


def _numbers(task: int | str, first: int, count: int = 1) -> list[int]:
    """Fields of its `stat`; none if it has gone."""
    fields = text(f"/proc/{task}/stat").rpartition(")")[2].split()
    return [int(field) for field in fields[first : first + count]]
