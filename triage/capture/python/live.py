"""Reads the Python of live processes, between the two readings of their waits."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from triage.capture.elf.image import Image
from triage.capture.linux import procfs
from triage.capture.linux.descriptors import Descriptors, target_of
from triage.capture.python.network import LiveNetwork
from triage.capture.python.objects.deaths import ending
from triage.capture.python.reader import PythonReader
from triage.capture.python.view import Surroundings
from triage.capture.waits import cpython
from triage.capture.waits.readings import INTERVAL, LiveProcess
from triage.capture.waits.transfers import transfer_reading
from triage.model.snapshot import Reading

_SEMAPHORE_FILE = re.compile(r"/sem\.|/dev/shm/")  # glibc names them so; musl has no prefix
_MOST_TRANSFERS = 64  # each one searches the kernel's whole table of sockets


def read_python(
    images: Mapping[LiveProcess, Image], descriptors: Descriptors, meanwhile: Callable[[], object]
) -> dict[int, PythonReader]:
    """A thread that did not run from the first reading to the second has held what we saw."""
    family, sharing = tuple(live.pid for live in images), cache(_shared_files)
    readers = {}
    for live, image in images.items():
        if cpython.is_loaded(live.memory):
            surroundings = _surroundings(live, descriptors, family, sharing)
            readers[live.pid] = PythonReader(image, surroundings, live.calls_now)
    if readers:
        second_at = time.monotonic() + INTERVAL
        for reader in readers.values():
            reader.take_sample()
        meanwhile()
        time.sleep(max(0, second_at - time.monotonic()))
        for reader in readers.values():
            reader.take_sample()
    return readers


def _surroundings(
    live: LiveProcess,
    descriptors: Descriptors,
    family: tuple[int, ...],
    sharing: Callable[[], Mapping[str, Sequence[int]]],
) -> Surroundings:
    transfers: dict[tuple[int, bool], Reading] = {}

    def transfer(descriptor: int, reads: bool) -> Reading | None:
        if (descriptor, reads) not in transfers and len(transfers) < _MOST_TRANSFERS:
            plain = Reading("receive" if reads else "send")
            found = transfer_reading(plain, live.folder, descriptor, reads, descriptors)
            transfers[descriptor, reads] = found
        return transfers.get((descriptor, reads))

    @cache
    def children() -> dict[int, int]:
        alive = filter(
            procfs.is_alive, procfs.with_descendants([live.pid])[1:]
        )  # a forkserver's too
        return {int(procfs.status(c).get("NSpid", str(c)).split()[-1]): c for c in alive}

    return Surroundings(
        live.pid,
        live.target.python_thread,
        live.sources,
        is_live=True,
        target_of=cache(partial(target_of, live.folder)),
        transfer=transfer,
        child=lambda inner_pid: children().get(inner_pid),
        start_time=procfs.start_time,
        mappers=lambda file: tuple(pid for pid in sharing().get(file, ()) if pid != live.pid),
        family=tuple(pid for pid in family if pid != live.pid),
        parent=int(procfs.status(live.pid).get("PPid", 0)),
        network=partial(LiveNetwork, live.pid, live.folder, descriptors),
    )


def _shared_files() -> dict[str, list[int]]:
    """Maps each semaphore's file to the processes that map it."""
    mappers: dict[str, list[int]] = {}
    for pid in procfs.all_pids():
        lines = procfs.text(f"/proc/{pid}/maps").splitlines()
        of_semaphores = filter(_SEMAPHORE_FILE.search, lines)
        for file in {" ".join(line.split()[3:5]) for line in of_semaphores}:
            mappers.setdefault(file, []).append(pid)
    return mappers


def dead_children(pid: int) -> list[str]:
    statuses = ((child, procfs.exit_status(child)) for child in procfs.children(pid))
    return [f"process {child} {ending(status)}" for child, status in statuses if status]
