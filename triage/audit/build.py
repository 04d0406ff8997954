"""The shim as a library. A wheel has it ready, and a source install compiles it on first use."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from triage.cache import cache_folder
from triage.errors import TriageError

SOURCES = Path(__file__).with_name("shim")
FLAGS = (
    "-O2",  # dlopen's wrapper must end in a tail call
    "-std=gnu11",
    "-shared",
    "-fPIC",
    "-pthread",
    "-fvisibility=hidden",
    "-fasynchronous-unwind-tables",  # exceptions and cancellation pass through the wrappers
    "-fno-delete-null-pointer-checks",
    "-D_GNU_SOURCE",
    # With these two it needs nothing that a child on musl lacks.
    "-ftls-model=initial-exec",
    "-U_FORTIFY_SOURCE",
)
# For the builds that we make. A user's newer compiler may have warnings that we have not seen.
STRICT = ("-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror")
_DIGEST_SIZE = hashlib.sha256().digest_size


def ready_built(machine: str | None = None) -> Path:
    return SOURCES / f"{machine or os.uname().machine}.so"


def shim_library() -> bytes:
    """The cached copy begins with its checksum: a full disk or a crash can leave half of one."""
    if (ready := ready_built()).is_file():
        return ready.read_bytes()
    if (folder := cache_folder()) is None:
        return _compiled_here()
    cached = folder / f"audit-{_version()}.so"
    with contextlib.suppress(OSError):
        saved = cached.read_bytes()
        if saved[:_DIGEST_SIZE] == hashlib.sha256(library := saved[_DIGEST_SIZE:]).digest():
            return library
    library = _compiled_here()
    with contextlib.suppress(OSError):
        cached.write_bytes(hashlib.sha256(library).digest() + library)
    return library


def compile_shim(compiler: Sequence[str], library: Path, flags: Sequence[str] = ()) -> None:
    command = [
        *compiler,
        *FLAGS,
        *flags,
        *map(str, sorted(SOURCES.glob("*.c"))),
        "-o",
        str(library),
    ]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    if built.returncode:
        raise TriageError(f"The audit's shim did not compile: {built.stderr.strip()[-600:]}")


def _version() -> str:
    platform = repr((os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION"), FLAGS))
    sources = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    return hashlib.sha256(sources + platform.encode()).hexdigest()[:16]


def _compiled_here() -> bytes:
    if (compiler := shutil.which("cc") or shutil.which("gcc")) is None:
        raise TriageError("An audit needs a C compiler, once. Run: apt install gcc")
    with tempfile.TemporaryDirectory() as scratch:
        compile_shim([compiler], library := Path(scratch, "shim.so"))
        return library.read_bytes()
