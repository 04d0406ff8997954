"""Tells from a futex call and its memory what a thread waits for, and who has it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from triage.capture.elf import libc
from triage.capture.linux.machine import Call, Machine
from triage.capture.linux.memory import Memory
from triage.capture.waits import cpython, priority_mutex
from triage.model.kinds import WaitKind
from triage.model.snapshot import Reading
from triage.names import AUDIT_SHIM

# linux/futex.h
_WAIT, _LOCK_PI, _WAIT_BITSET, _LOCK_PI2 = 0, 6, 9, 13
_PRIVATE, _REALTIME = 0x80, 0x100
_WAITERS = 0x80000000
_LARGEST_TID, _RESERVED_PIDS = 1 << 22, 300
_MOST_AUDITED_LOCKS = 1 << 18
_CONTENDED_GOMP_MUTEX = 0xFFFFFFFF  # -1, in libgomp/config/linux/mutex.c
_JOINABLE = 2  # THREAD_STATE_JOINABLE, in nptl/descr.h
_RUST_PARKED = 0xFFFFFFFF  # also a RwLock's state with every bit set, so only frames can tell
# nptl/pthreadP.h: the type, the ceiling protocol, sharing, and elision. A ceiling is in the word.
_KIND_BITS, _PRIORITY_CEILING, _BELOW_CEILING = 0x3C3, 64, 0x7FFFF
_ONCE_IN_PROGRESS = range(1, 64, 4)  # 1, and above that the count of forks; nptl/pthread_once.c
_STACK_SEARCHED = 256  # words


@dataclass
class Target:
    """What decoding needs to know of a process."""

    machine: Machine
    memory: Memory
    tids: Mapping[int, int]  # from the ids that it sees to ours
    forked: bool = False

    @cached_property
    def musl(self) -> bool:
        return not libc.is_glibc(self.memory)

    def thread_of(self, pthread: int) -> int | None:
        if pthread % 8 or self.memory.mapping_at(pthread) is None:
            return None
        # In a container the ids are 1, 2 and 3, which any data may hold.
        field = pthread + self.machine.pthread_tid[self.musl]
        if self.musl:
            is_thread = self.memory.u64(pthread) == pthread
        else:
            is_thread = libc.is_glibc_tid_field(self.memory, field)
        return self.tids.get(self.memory.u32(field)) if is_thread else None

    def python_thread(self, pthread: int, own_id: int | None) -> int | None:
        """From 3.11 a thread state has the id too, for a libc whose pthread_t we cannot read."""
        return self.thread_of(pthread) or self.tids.get(own_id or 0)

    def owned(self, kind: WaitKind, address: int, owner: int) -> Reading:
        if owner in self.tids:
            return Reading(kind, address, owner=self.tids[owner])
        # Ids count up, so a thread that began after the fork has a higher one than the process.
        is_parents = self.forked and owner < min(self.tids)
        return Reading(kind, address, owner=owner, owner_fate="parent" if is_parents else "exited")


@dataclass(frozen=True)
class Futex:
    address: int
    operation: int
    expected: int
    timed: bool
    sp: int

    @classmethod
    def of(cls, call: Call) -> "Futex | None":
        if call.name != "futex":
            return None
        address, operation, expected, timeout = call.arguments[:4]
        return cls(address, operation & 0xFFFFFFFF, expected & 0xFFFFFFFF, bool(timeout), call.sp)

    @property
    def is_wait(self) -> bool:
        return self.command in (_WAIT, _WAIT_BITSET)

    @property
    def shared(self) -> bool:
        return not self.operation & _PRIVATE

    @property
    def command(self) -> int:
        return self.operation & ~(_PRIVATE | _REALTIME)


def futex_reading(target: Target, futex: Futex) -> Reading:
    of_glibc = _glibc_join, _glibc_mutex, _glibc_rwlock, _glibc_refused, _file_lock
    decoders = (_musl,) if target.musl else of_glibc
    decoded = (decode(target, futex) for decode in (*decoders, _python, _cxx, _ownerless))
    reading = next(filter(None, decoded), Reading("futex", futex.address))
    mapping = target.memory.mapping_at(futex.address)
    if mapping and mapping.permissions.endswith("s") and (reading.owner_fate or not reading.owner):
        reading = Reading(reading.kind, reading.address, external=True)
    # If the word has changed, a wake-up is on its way.
    waits = (
        futex.command in (_LOCK_PI, _LOCK_PI2) or target.memory.u32(futex.address) == futex.expected
    )
    return replace(reading, timed=futex.timed, steady=waits or reading.kind == "gil")


def futex2_reading(call: Call, memory: Memory) -> Reading:
    """futex_wait, from Linux 6.7; or futex_waitv, from 5.16, which is known by its first word."""
    if call.name == "futex_wait":
        address, _, _, flags, timeout = call.arguments[:5]
    else:
        _, address, flags = memory.unpack("2QI", call.arguments[0])  # struct futex_waitv
        timeout = call.arguments[3]
    has_others = call.name == "futex_waitv" and call.arguments[1] & 0xFFFFFFFF > 1
    is_shared = not flags & _PRIVATE
    return Reading("futex", address, timed=bool(timeout), external=is_shared or has_others)


def _glibc_join(target: Target, futex: Futex) -> Reading | None:
    """It waits on the other's struct pthread: for its `tid`, or from 2.43 for its `joinstate`."""
    by_state = futex.expected == _JOINABLE and futex.command == _WAIT_BITSET
    if not futex.shared or not (futex.expected in target.tids or by_state):
        return None
    field = libc.glibc_tid_field(target.memory, futex.address)
    is_join = field is not None and (by_state or field == futex.address)
    owner = target.tids.get(target.memory.u32(field or 0)) if is_join else None
    return Reading("join", futex.address, owner=owner) if owner else None


def _glibc_mutex(target: Target, futex: Futex) -> Reading | None:
    """struct __pthread_mutex_s, 64-bit, all versions: lock, count, owner, nusers, kind."""
    word, count, owner, users, kind, *links = target.memory.unpack("5I4x2Q", futex.address)
    if futex.command == _WAIT_BITSET and not futex.timed:
        return None  # Rust's mutex, whose data may look like anything
    if futex.command in (_LOCK_PI, _LOCK_PI2):
        owner = word & priority_mutex.TID_MASK
    elif kind & 16:  # robust: the word is the owner's id
        if word != owner | _WAITERS:
            return None
    else:
        state = futex.expected & _BELOW_CEILING if kind & _PRIORITY_CEILING else futex.expected
        is_plausible = not kind & ~_KIND_BITS and (not count or kind & 3 == 1)  # 1 is recursive
        if state != 2 or not is_plausible or not 0 < users < 0x4000:
            return None
    if futex.address % 8 or not 0 < owner <= _LARGEST_TID:
        return None
    # Before saying that the owner is gone, be sure that this is a mutex and that was a thread id.
    reserved = owner < min(_RESERVED_PIDS, *target.tids) and not target.forked
    if owner not in target.tids and (reserved or not (kind & 16 or _are_unused(links, target))):
        return None
    if owner not in target.tids and futex.shared and kind & 128:
        return Reading("mutex", futex.address, external=True, owner=owner)
    return target.owned("mutex", futex.address, owner)


def _are_unused(links: list[int], target: Target) -> bool:
    """Only a robust mutex is on a list. An audit keeps its own number in the second link."""
    is_audited = any(mapping.path.endswith(AUDIT_SHIM) for mapping in target.memory.mappings)
    return not links[0] and links[1] < (_MOST_AUDITED_LOCKS if is_audited else 1)


def _glibc_rwlock(target: Target, futex: Futex) -> Reading | None:
    """struct __pthread_rwlock_arch_t, 2.25 on. In `readers`, 1 is the write phase, 2 a writer."""
    as_glibc_waits = futex.command == _WAIT_BITSET and (futex.operation & _REALTIME or futex.timed)
    if not as_glibc_waits or futex.expected not in (2, 3):
        return None
    lock = futex.address - (12 if futex.address % 8 else 8)
    readers, _, _, writers_futex, pad3, pad4, writer = target.memory.unpack("7I", lock)
    if pad3 or pad4 or not readers & 2 or not writers_futex & 1 or writer > _LARGEST_TID:
        return None
    kind: WaitKind = (
        "read-lock" if (futex.address - lock, futex.expected) == (8, 3) else "write-lock"
    )
    return target.owned(kind, lock, writer) if writer else Reading(kind, lock)


def _glibc_refused(target: Target, futex: Futex) -> Reading | None:
    for_good = (futex.operation, futex.expected) == (_PRIVATE | _REALTIME | _WAIT_BITSET, 0)
    is_own = priority_mutex.is_libcs_own_word(target.memory, futex.address, futex.sp)
    return priority_mutex.REFUSED if for_good and is_own and not futex.timed else None


def _file_lock(target: Target, futex: Futex) -> Reading | None:
    """glibc's _IO_lock_t: lock, count, and the owner as a pthread_t."""
    if (futex.operation, futex.expected) != (_PRIVATE, 2):
        return None
    owner = target.thread_of(target.memory.u64(futex.address + 8))
    if owner is None or target.memory.u32(futex.address + 4) > 0xFFFF:
        return None
    return Reading("mutex", futex.address, "a FILE's lock", owner=owner)


def _musl(target: Target, futex: Futex) -> Reading | None:
    """musl 1.2. `detach_state` follows `tid` by 8 bytes, and a mutex's word follows its type."""
    pthread = futex.address - 8 - target.machine.pthread_tid[1]
    if owner := target.thread_of(pthread):
        return Reading("join", futex.address, owner=owner)
    kind, value = target.memory.u32(futex.address - 4), futex.expected & priority_mutex.TID_MASK
    if not futex.expected & _WAITERS or kind & ~0x8F or not 0 < value <= _LARGEST_TID:
        return None
    if kind & 15 and value in target.tids:
        return target.owned("mutex", futex.address - 4, value)
    return Reading("mutex", futex.address - 4) if value == 16 else None  # EBUSY


def _python(target: Target, futex: Futex) -> Reading | None:
    memory = target.memory
    if futex.timed and (gil := _gil_awaited(target, futex)):
        return Reading("gil", gil, owner=cpython.gil_holder(memory, gil, target.thread_of))
    if futex.expected in libc.EMPTY_SEMAPHORE and cpython.is_loaded(memory):
        stack = memory.unpack(f"{_STACK_SEARCHED}Q", futex.sp)
        if rlock := cpython.rlock_behind(memory, futex.address, stack):
            return Reading("python-lock", rlock.address, owner=target.thread_of(rlock.owner))
    return None


def _gil_awaited(target: Target, futex: Futex) -> int | None:
    if not target.musl:
        return cpython.gil_around(target.memory, futex.address)
    stack = target.memory.unpack(f"{_STACK_SEARCHED}Q", futex.sp)
    return cpython.gil_on_musl(target.memory, futex.address, stack)


def _cxx(target: Target, futex: Futex) -> Reading | None:
    if futex.operation == _WAIT and futex.expected == 0x10100:  # libstdc++: pending and awaited
        return Reading("guard", futex.address)
    if futex.expected == _WAITERS and futex.shared and not target.musl:
        return Reading("future", futex.address)
    return _libcxx_guard(target, futex)


def _libcxx_guard(target: Target, futex: Futex) -> Reading | None:
    """libc++abi has one condition for all guards. The innermost guard on the stack is the one."""
    near = target.memory.mapping_at(futex.address), target.memory.mapping_at(futex.address - 4096)
    if not any(mapping and "libc++" in mapping.path for mapping in near):
        return None
    for word in target.memory.unpack("64Q", futex.sp):
        state, owner = target.memory.unpack("2I", word) if word % 8 == 0 else (0, 0)
        if state == 0x600 and owner in target.tids:  # pending and awaited, then the thread id
            return target.owned("guard", word, owner)
    return None


def _ownerless(target: Target, futex: Futex) -> Reading | None:
    """The usual values of locks that record no owner. Frames, where they have names, say better."""
    signature = futex.operation, futex.expected
    if signature == (_PRIVATE | _WAIT_BITSET, 2) or (
        signature == (_PRIVATE, 2) and not target.musl
    ):
        return Reading("mutex", futex.address)  # Rust's, or one inside glibc
    if signature == (_PRIVATE, _CONTENDED_GOMP_MUTEX):
        return Reading("mutex", futex.address)
    is_once = futex.expected == 1 or (target.forked and futex.expected in _ONCE_IN_PROGRESS)
    if futex.operation == _PRIVATE and is_once and not target.musl:
        return Reading("once", futex.address)
    if futex.operation & ~_REALTIME == _PRIVATE | _WAIT_BITSET and futex.expected != _RUST_PARKED:
        # glibc's `readers` word, and Rust's state, when a reader queues behind a writer
        if futex.expected >> 30 == 3 or (
            futex.expected & 7 == 6 and target.memory.u32(futex.address + 48) == 2
        ):
            return Reading("read-lock", futex.address)
        if not futex.operation & _REALTIME and target.memory.u32(futex.address - 4) >> 30 in (2, 3):
            return Reading("write-lock", futex.address - 4)
    return None
