"""The GIL and RLocks in CPython's memory, found by their shape so that no debug info is needed."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from triage.capture.linux.memory import Memory

# struct _gil_runtime_state, 3.7 to 3.14: interval, last_holder, locked, switch_number, cond.
_COND = 32
# In pthread_cond_t: g_signals, which moved in glibc 2.41; and before 2.25, __futex.
_FUTEX_IN_COND = (32, 36, 40, 44, 4)
# musl 1.2: the GIL's mutex; a condition's `_c_head`; and `next` and `barrier` in `struct waiter`,
# from src/thread/pthread_cond_timedwait.c.
_MUSL_MUTEX, _MUSL_HEAD, _MUSL_NEXT, _MUSL_BARRIER = 80, 8, 8, 20
_WALKS, _MOST_WAITERS = 3, 1000
_TSTATE_SEARCHED = 32  # words; `thread_id` is among them in every version

# PyObject's size and the offset of its `ob_type`: with the GIL, and free-threaded.
_OBJECT_HEADERS = ((16, 8), (32, 24))
_TYPE_NAME = 8  # tp_name, after PyObject and ob_size


class RLock(NamedTuple):
    address: int
    owner: int  # a pthread_t


@lru_cache(maxsize=4)
def is_loaded(memory: Memory) -> bool:
    return any("python" in mapping.path.rpartition("/")[2] for mapping in memory.mappings)


def gil_around(memory: Memory, futex: int) -> int | None:
    """The GIL whose condition holds this futex word."""
    candidates = (futex - offset - _COND for offset in _FUTEX_IN_COND)
    return next((each for each in candidates if _is_gil(memory, each)), None)


def gil_on_musl(memory: Memory, futex: int, stack: Iterable[int]) -> int | None:
    """A waiter sleeps on a node of its own stack, where it also has the condition or its mutex."""
    if not is_loaded(memory):
        return None
    pointers = (word for word in set(stack) if word % 8 == 0 and memory.mapping_at(word))
    candidates = {word - offset for word in pointers for offset in (0, _COND, _MUSL_MUTEX)}
    gils = (each for each in candidates if _is_gil(memory, each))
    return next((gil for gil in gils if _is_queued(memory, futex - _MUSL_BARRIER, gil)), None)


def _is_queued(memory: Memory, node: int, gil: int) -> bool:
    """The waiters take new places in the list every 5 ms, so one walk can lose its way."""
    for _ in range(_WALKS):
        waiter = memory.u64(gil + _COND + _MUSL_HEAD)
        for _ in range(_MOST_WAITERS):
            if waiter in (0, node):
                break
            waiter = memory.u64(waiter + _MUSL_NEXT)
        if waiter == node:
            return True
    return False


def _is_gil(memory: Memory, address: int) -> bool:
    interval, holder, locked = memory.unpack("QQI", address)
    # A program that embeds Python may not be named for it, but seldom changes the interval.
    plausible = 0 < interval <= 10**8 if is_loaded(memory) else interval == 5000
    return address % 8 == 0 and plausible and locked <= 1 and _is_thread_state(memory, holder)


def _is_thread_state(memory: Memory, address: int) -> bool:
    """It begins with its neighbours in a list, and then its interpreter."""
    before, after, interpreter = memory.unpack("3Q", address)
    linked = all(not other or memory.u64(other + 16) == interpreter for other in (before, after))
    return linked and memory.mapping_at(interpreter) is not None


def gil_holder(memory: Memory, gil: int, thread_of: Callable[[int], int | None]) -> int | None:
    """`last_holder` is stale unless the GIL is locked."""
    _, state, locked = memory.unpack("QQI", gil)
    words = memory.unpack(f"{_TSTATE_SEARCHED}Q", state) if locked else ()
    return next(filter(None, map(thread_of, words)), None)


def gil_switches(memory: Memory, gil: int) -> tuple[int, ...]:
    """Two results are equal only if the GIL did not change hands in between."""
    return memory.unpack("QI4xQ", gil + 8)


def rlock_behind(memory: Memory, futex: int, stack: Iterable[int]) -> RLock | None:
    """rlockobject: the lock, then its owner. The waiter's stack points to the object."""
    # From 3.14 the lock is a PyMutex, and the futex is in a wait_entry, after the mutex's address.
    mutex = memory.u64(futex - 8)
    for header, type_offset in _OBJECT_HEADERS:
        holding = (
            word for word in set(stack) if word % 8 == 0 and memory.u64(word + header) == futex
        )
        for address in (mutex - header, *holding):
            name = memory.u64(memory.u64(address + type_offset) + header + _TYPE_NAME)
            if memory.read(name, 14) == b"_thread.RLock\0":
                return RLock(address, memory.u64(address + header + 8))
    return None
