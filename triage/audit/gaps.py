"""What an audit did not watch, in words."""

from collections.abc import Iterator

from triage.audit.frames import FrameReader
from triage.audit.records import MOST_LOCKS, MOST_REQUESTS, Gap, Records
from triage.capture.elf.symbol_table import section_data, section_size
from triage.names import listed, module_name

_WORDS = {
    Gap.FREE_THREADED: (
        "This Python is free-threaded, so the audit watched native locks only: not Python's own, "
        "nor its queues and events."
    ),
    Gap.OLD_PYTHON: "The audit needs Python 3.9 or later to watch the GIL and Python's own locks.",
    Gap.RAN_OUT_OF_ROOM: (
        f"The audit stopped early in a process, at its limit of {MOST_LOCKS:,} locks and "
        f"{MOST_REQUESTS:,} orders or at that of the disk."
    ),
    Gap.WAS_HELD_UP: "The audit stopped early in a process, as a thread was suspended in it.",
    Gap.WAS_THINNED: (
        "Very many locks or threads had ended, so the audit kept only examples of their orders."
    ),
    Gap.HELD_TOO_MANY: "A thread held more than 32 locks, and the audit left out the further ones.",
    Gap.NO_UNWINDER: (
        "A process could not be unwound, so the audit has only the top frame of each stack, "
        "and saw no signal handler."
    ),
}
_MOST_SEARCHED = 8 << 20  # bytes
NOTHING_SEEN = (
    "The audit saw no threads to watch. It cannot see into a program that is linked statically, "
    "is setuid "
    "or runs on musl."
)
CUT_SHORT = "The audit's search for cycles was cut short, as the graph is very dense."


class Gaps:
    def __init__(self) -> None:
        self._gaps = Gap(0)
        self._has_rust: dict[str, bool] = {}

    def add(self, records: Records, reader: FrameReader) -> None:
        self._gaps |= records.gaps
        for _, path in records.modules:
            if path not in self._has_rust:
                self._has_rust[path] = reader.may_read(path) and _has_rust(path)

    def sentences(self) -> Iterator[str]:
        yield from (words for gap, words in _WORDS.items() if gap in self._gaps)
        if in_rust := sorted({module_name(path) for path, has in self._has_rust.items() if has}):
            yield (
                "The audit cannot see Rust's Mutex, RwLock and Once, which call no library. There "
                f"is Rust in {listed(in_rust)}."
            )


def _has_rust(path: str) -> bool:
    """An old rustc does not sign its work, but its library names a variable of its own."""
    if b"rustc" in section_data(path, ".comment"):
        return True
    is_small = section_size(path, ".rodata") <= _MOST_SEARCHED
    return is_small and b"RUST_BACKTRACE" in section_data(path, ".rodata")
