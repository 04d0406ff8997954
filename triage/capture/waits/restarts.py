"""After any stop, a sleep shows as restart_syscall, with the arguments of the call that it was."""

from triage.capture.linux.machine import Call
from triage.capture.linux.memory import Memory
from triage.capture.waits.futex import Futex

_CLOCKS = 16  # MAX_CLOCKS in linux/time.h
_NANOSECONDS = 10**9


def as_first_made(call: Call, memory: Memory) -> Call:
    """Only a timed futex wait, the two sleeps and `poll` restart this way."""
    if call.name != "restart":
        return call
    first, second, third, fourth = call.arguments[:4]
    futex = Futex.of(call._replace(name="futex"))
    # A `poll` on nine descriptors has a shared wait's arguments too, but no word that it expects.
    has_word = futex is not None and (not futex.shared or memory.u32(first) == futex.expected)
    if futex and futex.is_wait and has_word and _is_timespec(memory, fourth):
        return call._replace(name="futex")
    is_clock_nanosleep = first < _CLOCKS and _is_timespec(memory, third)
    is_nanosleep = _is_timespec(memory, first) and (not second or memory.mapping_at(second))
    return call._replace(name="sleep" if is_clock_nanosleep or is_nanosleep else "poll")


def _is_timespec(memory: Memory, address: int) -> bool:
    return memory.mapping_at(address) is not None and memory.u64(address + 8) < _NANOSECONDS
