"""Reads every thread's wait twice. Only what stayed put in between counts as evidence."""

import os
import socket
import time
from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from triage.capture.linux import procfs
from triage.capture.linux.descriptors import Descriptor, Descriptors
from triage.capture.linux.machine import Call, this_machine
from triage.capture.linux.memory import Memory
from triage.capture.linux.procfs import Sample
from triage.capture.linux.target_files import path_within, rights_of
from triage.capture.source_files import SourceFiles
from triage.capture.waits import cpython
from triage.capture.waits.fifos import fifo_reading, full_fifo_reading
from triage.capture.waits.futex import Futex, Target, futex2_reading, futex_reading
from triage.capture.waits.polls import POLLS, poll_reading
from triage.capture.waits.restarts import as_first_made
from triage.capture.waits.shared_locks import file_lock_reading, waits_for_file, with_owners_process
from triage.capture.waits.transfers import splice_reading, transfer_reading
from triage.model.snapshot import Process, Reading, Thread

INTERVAL = 0.1  # seconds between the two readings
_RETRIES = 4
_WAKES, _WAKES_IN_ONE_CALL = 50, 400  # a second; a thread that waits for the GIL makes 200
_TRANSFERS = ("read", "write", "receive", "send")
_OPENS = ("open", "openat")
_SIGN_BIT = 1 << 31  # of an int
RUNNING = Reading(None, steady=False)
# Handlers of these mostly report a crash, or do nothing.
_ENDING = {"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGPIPE"}


def call_reading(target: Target, call: Call | None) -> Reading:
    if call is None or call.name == "none":
        return RUNNING
    call = as_first_made(call, target.memory)
    if futex := Futex.of(call):
        return futex_reading(target, futex)
    if call.name in ("futex_wait", "futex_waitv"):
        return futex2_reading(call, target.memory)
    if call.name in ("wait4", "waitid"):
        return Reading("child", external=True)
    if waits_for_file(call):
        return Reading("file-lock", external=True)
    if call.name in ("other", "fcntl", "splice", *_OPENS):
        return Reading("system-call", external=True)  # as semop, it may need another process
    sleeps = call.name in ("sleep", "pause")
    # With no descriptors: time.sleep up to Python 3.10.
    sleeps |= call.name == "select" and not call.arguments[0] and not _has_no_timeout(call)
    return Reading("sleep" if sleeps else "io", timed=not _has_no_timeout(call))


def _has_no_timeout(call: Call) -> bool:
    if call.name in ("poll", "epoll"):
        milliseconds = call.arguments[2 if call.name == "poll" else 3]
        return bool(milliseconds & _SIGN_BIT)
    if call.name in _TRANSFERS:
        return True
    pointer = {"ppoll": 2, "select": 4}.get(call.name)
    return call.name == "pause" if pointer is None else not call.arguments[pointer]


class LiveProcess:
    """Opening one takes the first reading. Raises OSError if it has gone or is not ours to read."""

    def __init__(self, pid: int) -> None:
        self.pid, self.machine = pid, this_machine()
        self._first = self._samples()
        if not self._first:
            raise ProcessLookupError(pid)
        # Once the main thread has exited, the address space shows under the others only.
        self.any_tid = pid if pid in self._first else min(self._first)
        self.folder = f"/proc/{self.any_tid}"
        descriptor = self._descriptor = os.open(f"{self.folder}/mem", os.O_RDONLY)
        self.shows_calls = any(procfs.shows_calls(pid, tid) for tid in self._first)
        self.shows_calls &= not procfs.is_32_bit(self.folder)
        self.memory = Memory(
            procfs.mappings(self.folder), lambda at, size: os.pread(descriptor, size, at)
        )
        in_its_root = partial(path_within, self.folder, rights_of(self.folder))
        self.sources = SourceFiles(in_its_root, procfs.started_at(pid))
        self.target = Target(self.machine, self.memory, _tids(self._first), procfs.is_forked(pid))
        self._decoded = {tid: call_reading(self.target, s.call) for tid, s in self._first.items()}
        gils = {r.address for r in self._decoded.values() if r.kind == "gil" and r.address}
        self._switches = {gil: cpython.gil_switches(self.memory, gil) for gil in gils}
        self._decoded = {
            # The holder must be read after the switch count that vouches for it.
            tid: call_reading(self.target, self._first[tid].call)
            if reading.kind == "gil"
            else reading
            for tid, reading in self._decoded.items()
        }
        self._read_at = time.monotonic()
        self.samples, self._between = self._first, INTERVAL

    def close(self) -> None:
        os.close(self._descriptor)

    def has_memory(self) -> bool:
        """What we opened reads as empty once the process has exited or called exec."""
        return any(self.memory.read(mapping.start, 1) for mapping in self.memory.mappings)

    def refresh(self) -> None:
        """Takes in the threads and the memory that it has gained since it was opened."""
        self._first = self.samples = self._samples()
        self.target.tids = _tids(self.samples)
        self.memory.remap(procfs.mappings(self.folder))

    def have_run(self, tids: Collection[int | None]) -> bool:
        """Whether each of these threads that is ours has run since the first reading."""
        ours = (tid for tid in self._first if tid in tids)
        now = ((tid, procfs.sample(self.pid, tid, self.machine)) for tid in ours)
        return all(
            not sample or sample.switches != self._first[tid].switches for tid, sample in now
        )

    def calls_now(self) -> dict[int, Call | None]:
        return {tid: procfs.call(self.pid, tid, self.machine) for tid in self._first}

    def wakes_often(self, tid: int) -> bool:
        """So often that it could be in another call by the time that a stop reaches it."""
        first, last = self._first.get(tid), self.samples[tid]
        if first is None or first.switches == last.switches:
            return False
        places = {call and (call.sp, call.pc) for call in (first.call, last.call)}
        rate = (last.switches - first.switches) / self._between
        return rate > (_WAKES_IN_ONE_CALL if len(places) == 1 else _WAKES)

    def read_again(self, descriptors: Descriptors) -> Process:
        """The process with a reading for each thread, and no frames."""
        time.sleep(max(0, self._read_at + INTERVAL - time.monotonic()))
        self.samples = self._samples()
        self._between = time.monotonic() - self._read_at
        self.target.tids = _tids(self.samples)
        caught = procfs.caught_signals(self.pid, self.samples.values())
        # Python always catches Ctrl-C, to end the program.
        ending = _ENDING | {"SIGINT"} if cpython.is_loaded(self.memory) else _ENDING
        handlers = tuple(name for name in caught if name not in ending)
        threads = []
        for tid, sample in self.samples.items():
            reading = self._compared(tid, sample, bool(handlers))
            if sample.call and reading.steady:
                call = as_first_made(sample.call, self.memory)
                reading = self._with_peers(tid, reading, call, descriptors)
            threads.append(
                Thread(tid, name=sample.name, reading=reading if self.shows_calls else None)
            )
        if any(thread.reading and thread.reading.kind is None for thread in threads):
            threads = list(map(_doubt_gil_reentry, threads))
        rank, world_size = procfs.rank_and_size(self.folder)
        return Process(
            self.pid,
            tuple(sorted(threads, key=lambda thread: thread.tid != self.pid)),
            origin="live",
            command=procfs.command_line(self.folder)[:500],
            host=socket.gethostname(),
            rank=rank,
            world_size=world_size,
            parent=int(procfs.status(self.pid).get("PPid", 0)) or None,
            complete=True,
            forked=self.target.forked,
            stopped=self._is_stopped(),
            handlers=handlers,
            caught=caught,
            unread=() if self.shows_calls else (f"the system calls of process {self.pid}",),
        )

    def _is_stopped(self) -> bool:
        by_signal = any(sample.state in "Tt" for sample in self.samples.values())
        return by_signal or procfs.is_frozen(self.pid, self.any_tid)

    def _samples(self) -> dict[int, Sample]:
        tids = procfs.thread_ids(self.pid)
        samples = {tid: s for tid in tids if (s := procfs.sample(self.pid, tid, self.machine))}
        # A thread that waits for the GIL wakes every 5 ms, so one sample can miss its wait.
        for _ in range(_RETRIES):
            awake = [tid for tid, sample in samples.items() if sample.call is None]
            if not awake:
                break
            time.sleep(0.002)
            for tid in awake:
                samples[tid] = samples[tid]._replace(call=procfs.call(self.pid, tid, self.machine))
        return samples

    def _compared(self, tid: int, sample: Sample, has_handlers: bool) -> Reading:
        first, before = self._first.get(tid), self._decoded.get(tid, RUNNING)
        now = call_reading(self.target, sample.call)
        if gil := next((each for each in (before, now) if each.kind == "gil"), None):
            unchanged = self._switches.get(gil.address or 0) == cpython.gil_switches(
                self.memory, gil.address or 0
            )
            if unchanged and gil.owner:
                return gil
            return replace(now, steady=False, owner=None if now.owner == tid else now.owner)
        if first and before == now == RUNNING:
            return replace(now, busy=True)
        if first and first.call == sample.call and before == now and now.steady:
            if first.switches == sample.switches:
                return now
            if has_handlers and now.owner and not now.timed:
                return replace(now, steady=False, restless=True)
        if before == now and now.timed and now.owner not in (None, tid) and now.kind != "join":
            return replace(now, steady=False, restless=True)  # it timed out, and tries again
        # It has moved, so it may have taken the lock since, and a missing owner may just have left.
        known = now.owner != tid and not now.owner_fate
        return replace(now, steady=False, owner=now.owner if known else None, owner_fate=None)

    def _with_peers(
        self, tid: int, reading: Reading, call: Call, descriptors: Descriptors
    ) -> Reading:
        if reading.kind == "child":
            peers = self._awaited_children(call)
            return Reading("child", peers=peers, external=not peers)
        if reading.kind == "mutex" and reading.external and reading.owner:
            return with_owners_process(reading, self.folder, self.memory)
        if reading.kind == "file-lock":
            asker = Descriptor(self.pid, self.folder, call.arguments[0] & 0xFFFFFFFF)
            return file_lock_reading(asker, call, self.memory, descriptors)
        if call.name in _OPENS:
            return fifo_reading(self.pid, tid, call, self.memory) or reading
        if call.name in POLLS and reading.kind == "io" and not reading.timed:
            return poll_reading(reading, call, self.folder, self.memory, descriptors)
        if call.name == "splice":
            return splice_reading(call, self.folder, descriptors) or reading
        if call.name not in _TRANSFERS:
            return reading
        reads = call.name in ("read", "receive")
        if not reads and (fifo := full_fifo_reading(self.pid, tid, call, descriptors)):
            return fifo
        return transfer_reading(reading, self.folder, call.arguments[0], reads, descriptors)

    def _awaited_children(self, call: Call) -> tuple[int, ...]:
        first, second = (word & 0xFFFFFFFF for word in call.arguments[:2])
        one = first if call.name == "wait4" else second if first == os.P_PID else 0
        children = procfs.children(self.pid)
        if 0 < one < 1 << 31:
            inner = {c: procfs.status(c).get("NSpid", str(c)).split() for c in children}
            children = [child for child in children if str(one) in inner[child]]
        return tuple(children)


def _tids(samples: dict[int, Sample]) -> dict[int, int]:
    return {sample.inner_tid: tid for tid, sample in samples.items()}


def _doubt_gil_reentry(thread: Thread) -> Thread:
    """A thread state names the thread that made it, and a running thread may be using it."""
    reading = thread.reading
    if reading and reading.kind == "gil" and reading.owner == thread.tid:
        return replace(thread, reading=replace(reading, steady=False, restless=True))
    return thread
