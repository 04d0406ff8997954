"""A process's address space, live or in a core."""

import struct
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str  # as in /proc/PID/maps
    offset: int
    path: str
    file_id: str = ""  # its device and inode, which are the same in every process


class Memory:
    """Reads never raise: what cannot be read comes back short, or as zero."""

    def __init__(self, mappings: list[Mapping], read: Callable[[int, int], bytes]) -> None:
        self._read = read
        self.remap(mappings)

    def remap(self, mappings: list[Mapping]) -> None:
        self.mappings = sorted(mappings)
        self._starts = [mapping.start for mapping in self.mappings]
        self._last_read = range(0)  # most reads fall in the same mapping as the one before

    def mapping_at(self, address: int) -> Mapping | None:
        index = bisect_right(self._starts, address) - 1
        return self.mappings[index] if index >= 0 and address < self.mappings[index].end else None

    def read(self, address: int, size: int) -> bytes:
        if address not in self._last_read:
            mapping = self.mapping_at(address)
            # Reading a device's memory can have side effects.
            if mapping is None or (
                mapping.path.startswith("/dev/") and not _is_plain(mapping.path)
            ):
                return b""
            self._last_read = range(mapping.start, mapping.end)
        try:
            return self._read(address, size)
        except (OSError, OverflowError):
            return b""

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        fields = _little_endian(layout)
        return fields.unpack(self.read(address, fields.size).ljust(fields.size, b"\0"))

    def u32(self, address: int) -> int:
        return self.unpack("I", address)[0]

    def u64(self, address: int) -> int:
        return self.unpack("Q", address)[0]

    def is_code(self, address: int) -> bool:
        mapping = self.mapping_at(address)
        return mapping is not None and "x" in mapping.permissions


@lru_cache(maxsize=256)
def _little_endian(layout: str) -> struct.Struct:
    return struct.Struct("<" + layout)


def _is_plain(device: str) -> bool:
    return device.startswith(("/dev/shm/", "/dev/zero"))
