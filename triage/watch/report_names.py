"""Where a hung test's reports go. The plugin and its watcher must agree."""

import re
import zlib
from pathlib import Path


def report_stem(folder: Path, test: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", test, flags=re.ASCII).strip("-.")[-100:]
    return str(folder / f"{name}-{zlib.crc32(test.encode(errors='replace')):08x}")
