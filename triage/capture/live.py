"""Captures live processes."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from triage.capture.elf.builds import FIRST_PAGE, is_same_build
from triage.capture.elf.call_frames import CallFrames
from triage.capture.elf.image import Image
from triage.capture.linux import obstacles, procfs
from triage.capture.linux.descriptors import Descriptors
from triage.capture.linux.memory import Mapping
from triage.capture.linux.sleep_times import seconds_asleep
from triage.capture.opened import Capture
from triage.capture.python.live import read_python
from triage.capture.python.torch.facts import NO_RECORDER, RankFacts, with_ranks
from triage.capture.stacks.debuggers import Debugger
from triage.capture.waits.readings import LiveProcess
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.snapshot import LONG_WAIT, Process, Reading, Snapshot

_WATCH_INTERVAL = 0.05


class Watch(NamedTuple):
    """A longer wait between the readings, which ends early once all of these threads have run."""

    tids: frozenset[int | None]  # None: a task or a poller, whose running says nothing
    seconds: float


def targets(pids: Sequence[int], match: str | None, children: bool) -> list[int]:
    """Process ids, in the order asked for. A thread's id stands for its process."""
    found = []
    for pid in pids:
        if not (leader := procfs.status(pid).get("Tgid")):
            raise TriageError(obstacles.no_such_process(pid))
        found.append(int(leader))
    if match is not None:
        found += matching(match)
    found = procfs.with_descendants(found) if children else list(dict.fromkeys(found))
    return [pid for pid in found if pid != os.getpid()]


def matching(pattern: str) -> list[int]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise TriageError(f"--match is not a valid regular expression: {error}.") from error
    # Our own command line holds the pattern, and so may those of the shells above us.
    ours = {os.getpid(), *procfs.ancestors(os.getpid())}
    commands = {
        pid: procfs.command_line(f"/proc/{pid}") for pid in procfs.all_pids() if pid not in ours
    }
    another_triage = re.compile(r"triage (?:job|attach|watch) .*--match")
    return [
        pid
        for pid, line in commands.items()
        if line and expression.search(line) and not another_triage.search(line)
    ]


def read_waits(pids: Sequence[int]) -> Snapshot:
    """Reads /proc alone, and no frames. Processes that cannot be read are left out."""
    with ExitStack() as opened:
        processes, _ = _open(pids, opened)
        descriptors = Descriptors()
        read = (process.read_again(descriptors) for process in processes)
        return Snapshot(tuple(process for process in read if process.threads))


@contextmanager
def captured(
    pids: Sequence[int],
    debuggers: Sequence[Debugger],
    catalogue: Catalogue,
    stop: bool = False,
    progress: Callable[[str], None] = lambda status: None,
    watch: Watch | None = None,
    outsiders: Sequence[int] = (),
) -> Iterator[Capture]:
    """Nobody asked us to look at the `outsiders`, so their threads are never stopped."""
    with ExitStack() as opened:
        processes, problems = _open([*pids, *outsiders], opened)
        if watch:
            _keep_watching(processes, watch)
        descriptors = Descriptors()
        images = {live: image_of(live) for live in processes}
        call_frames = {live: CallFrames(image) for live, image in images.items()}
        python = read_python(images, descriptors, partial(_prepare_unwinding, call_frames))
        from triage.capture.stacks.live_frames import with_frames, with_polled_files
        from triage.capture.stacks.unwind import Unwinder, UnwoundStacks

        # Every wait is read before any thread is stopped, since a stop counts as movement.
        read = [
            (live, process)
            for live in processes
            if (process := live.read_again(descriptors)).threads
        ]
        read = [(live, _with_times(process)) for live, process in read]
        if not read:
            raise TriageError(next(iter(problems.values()), obstacles.no_such_process(pids[0])))
        denied = [pid for pid, text in problems.items() if text != obstacles.no_such_process(pid)]
        warnings = [problems[pid] for pid in denied]
        framed, still_open = [], []
        unwound_before: UnwoundStacks = {}
        for count, (live, process) in enumerate(read, 1):
            progress(f"Reading process {live.pid} ({count} of {len(read)})")
            may_stop = stop and live.pid not in outsiders
            reader = python.get(live.pid)
            unwinder = Unwinder(call_frames[live], catalogue, unwound_before)
            process, open_process = with_frames(
                live, process, reader, unwinder, debuggers, may_stop, warnings
            )
            framed.append(with_polled_files(process, catalogue, descriptors))
            still_open.append(open_process)
        ranks: dict[int | None, RankFacts] = {p: r.rank for p, r in python.items() if r.rank}
        framed = with_ranks(framed, ranks)
        warnings += [NO_RECORDER] * any(facts.lacks_recorder for facts in ranks.values())
        unread = (*framed[0].unread, *(f"process {pid}" for pid in denied))
        framed[0] = replace(framed[0], unread=unread)
        snapshot = Snapshot(tuple(framed), warnings=tuple(dict.fromkeys(warnings)))
        yield Capture(snapshot, still_open)


def _prepare_unwinding(call_frames: dict[LiveProcess, CallFrames]) -> None:
    """Fills the wait between two readings. One process is enough, since forks share stacks."""
    from triage.capture.stacks.live_frames import load_unwind_tables

    load_unwind_tables(*next(iter(call_frames.items())))


def _keep_watching(processes: Sequence[LiveProcess], watch: Watch) -> None:
    deadline = time.monotonic() + watch.seconds
    while time.monotonic() < deadline:
        if None not in watch.tids and all(process.have_run(watch.tids) for process in processes):
            return
        time.sleep(_WATCH_INTERVAL)


def _with_times(process: Process) -> Process:
    waiting = [t.tid for t in process.threads if t.tid and t.reading and t.reading.kind]
    asleep = seconds_asleep(process.pid or 0, waiting)
    threads = (
        replace(thread, reading=_timed(thread.reading, asleep[thread.tid]))
        if thread.reading and thread.tid in asleep and thread.reading.kind != "gil"
        else thread
        for thread in process.threads
    )
    return replace(process, threads=tuple(threads))


def _timed(reading: Reading, since: float) -> Reading:
    # A condition's word can change with no wake-up on its way, which only time shows.
    never_woke = reading.kind == "futex" and since >= LONG_WAIT
    return replace(reading, since=since, steady=reading.steady or never_woke)


def _open(pids: Sequence[int], opened: ExitStack) -> tuple[list[LiveProcess], dict[int, str]]:
    processes, problems = [], {}
    for pid in pids:
        try:
            processes.append(opened.enter_context(closing(LiveProcess(pid))))
        except PermissionError:
            # The files of a process that is exiting are closed to all.
            has_memory = bool(procfs.command_line(f"/proc/{pid}"))
            problems[pid] = (obstacles.denial if has_memory else obstacles.no_such_process)(pid)
        except (FileNotFoundError, ProcessLookupError):
            problems[pid] = obstacles.no_such_process(pid)
    return processes, problems


def image_of(live: LiveProcess) -> Image:
    auxv = b""
    with suppress(OSError):
        auxv = Path(live.folder, "auxv").read_bytes()
    return Image(live.machine, live.memory, auxv, partial(_locate, live))


def _locate(live: LiveProcess, mapping: Mapping) -> str | None:
    """The target may see other files than we do, and its own may have been deleted or replaced."""
    folder = live.folder
    inside = f"{folder}/root{mapping.path}"
    # For a target in a chroot, the kernel gives the path that we have for the file.
    candidates = [inside, f"{folder}/map_files/{mapping.start:x}-{mapping.end:x}", mapping.path]
    with suppress(OSError):
        if str(Path(folder, "exe").readlink()) == mapping.path:
            candidates.insert(0, f"{folder}/exe")
    with suppress(OSError):
        if Path(mapping.path).samefile(inside):
            candidates.insert(0, mapping.path)
    loaded = live.memory.read(mapping.start, FIRST_PAGE)
    files = (each for each in candidates if os.path.isfile(each))  # noqa: PTH113 - it never raises
    return next((each for each in files if is_same_build(each, loaded)), None)
