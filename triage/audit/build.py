"""Builds the audit's shim on first use, so that installing triage needs no compiler."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from triage.cache import cache_folder
from triage.errors import TriageError

_SOURCE = Path(__file__).with_name("shim.c")
# With that TLS model it needs nothing of glibc's loader, which a child on musl lacks.
_FLAGS = ("-O2", "-shared", "-fPIC", "-fexceptions", "-ftls-model=initial-exec")
_DIGEST_SIZE = hashlib.sha256().digest_size


def shim_library() -> bytes:
    """The cached copy begins with its checksum: a full disk or a crash can leave half of one."""
    platform = repr((os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION"), _FLAGS))
    key = hashlib.sha256(_SOURCE.read_bytes() + platform.encode()).hexdigest()[:16]
    if (folder := cache_folder()) is None:
        return _compiled()
    cached = folder / f"audit-{key}.so"
    with contextlib.suppress(OSError):
        saved = cached.read_bytes()
        if saved[:_DIGEST_SIZE] == hashlib.sha256(library := saved[_DIGEST_SIZE:]).digest():
            return library
    library = _compiled()
    with contextlib.suppress(OSError):
        cached.write_bytes(hashlib.sha256(library).digest() + library)
    return library


def _compiled() -> bytes:
    if (compiler := shutil.which("cc") or shutil.which("gcc")) is None:
        raise TriageError("--audit-gil needs a C compiler, once. Run: apt install gcc")
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "shim.so")
        command = [compiler, *_FLAGS, str(_SOURCE), "-o", str(library), "-ldl"]
        built = subprocess.run(command, capture_output=True, text=True, check=False)
        if built.returncode:
            raise TriageError(f"The audit's shim did not compile: {built.stderr.strip()[-300:]}")
        return library.read_bytes()
