"""Which C library a process has, and how to know one of its threads' records."""

from functools import lru_cache

from triage.capture.elf.modules import PT_NOTE, modules_in
from triage.capture.linux.memory import Memory

# NT_GNU_ABI_TAG. glibc's start-up code puts it in every program, static ones too; musl's does not.
_ABI_TAG = b"\4\0\0\0\x10\0\0\0\1\0\0\0GNU\0"
# struct pthread, glibc 2.17 to 2.43, from its `tid`: `specific[0]` points at `specific_1stblock`.
_FIRST_KEYS, _KEYS = 64, 576
_LAST_FIELD = 1024  # `joinstate` is at 856 in 2.43
# The first word of a sem_t with no permit left. A waiter on musl stores -1, or later sets bit 31.
EMPTY_SEMAPHORE = (0, 0xFFFFFFFF, 0x80000000)


@lru_cache(maxsize=4)
def is_glibc(memory: Memory) -> bool:
    notes = (
        memory.read(module.bias + segment.address, min(segment.size, 4096))
        for module in modules_in(memory, lambda _: None)
        for segment in module.segments
        if segment.kind == PT_NOTE
    )
    return any(_ABI_TAG in each for each in notes)


def glibc_tid_field(memory: Memory, address: int) -> int | None:
    """Where the `tid` of a struct pthread is, if this is that field or a later one."""
    near = range(address & ~15, address - _LAST_FIELD, -16)
    return next((at for at in near if is_glibc_tid_field(memory, at)), None)


def is_glibc_tid_field(memory: Memory, address: int) -> bool:
    return memory.u64(address + _KEYS) == address + _FIRST_KEYS
