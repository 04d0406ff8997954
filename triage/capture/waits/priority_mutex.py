"""A priority-inheritance mutex that would close a cycle.

The kernel refuses that wait with EDEADLK, and glibc (2.31 on) then sleeps for good on a word of its
own stack. Only the thread's registers still say which mutex it was.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from triage.capture.linux.memory import Memory
from triage.model.snapshot import Reading

REFUSED = Reading("mutex", refused=True)
TID_MASK = 0x3FFFFFFF  # FUTEX_TID_MASK in linux/futex.h

_OWN_FRAMES = 160  # bytes of stack that pthread_mutex_lock and its callees use
_KIND = 16  # in struct __pthread_mutex_s; the compiler may keep a pointer to it instead
_PRIORITY_INHERITANCE = 32


def is_libcs_own_word(memory: Memory, word: int, sp: int) -> bool:
    """Only a semaphore of the program's can lie as close, and that counts its waiters beside it."""
    is_semaphore = word % 8 == 0 and 0 < memory.u32(word + 4) < 0x10000
    return 0 < word - sp < _OWN_FRAMES and not is_semaphore


def with_mutex(
    tid: int,
    readings: Mapping[int, Reading],
    registers: Iterable[int],
    memory: Memory,
    tids: Mapping[int, int],
) -> Reading:
    """That mutex, among those that it points to, whose owners lead back to the thread."""
    addresses = {word - offset for word in registers for offset in (0, _KIND)}
    owners = {address: tids.get(_owner(memory, address) or 0) for address in sorted(addresses)}
    closing = [a for a, owner in owners.items() if owner and _leads_to(tid, owner, readings)]
    if not closing:
        return replace(readings[tid], kind="futex")
    address = min(closing, key=lambda each: owners[each] == tid)  # it may well hold others
    return replace(readings[tid], address=address, owner=owners[address])


def _owner(memory: Memory, address: int) -> int | None:
    word, _, owner, _, kind = memory.unpack("5I", address)
    is_one = kind & _PRIORITY_INHERITANCE and kind < 0x400 and word & TID_MASK == owner
    return owner if is_one and address % 8 == 0 else None


def _leads_to(tid: int, owner: int | None, readings: Mapping[int, Reading]) -> bool:
    for _ in readings:
        if owner is None or owner == tid or owner not in readings:
            break
        owner = readings[owner].owner
    return owner == tid
