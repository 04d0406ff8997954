"""`--audit-gil`: preloads shim.c, and turns its log into a diagnosis."""

import os
import secrets
import shutil
import stat
import tempfile
from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import cast

from triage.audit.build import shim_library
from triage.capture.elf.symbol_table import symbols_of
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.model.kinds import WaitKind
from triage.model.snapshot import Frame, Process, Reading, Snapshot, Thread
from triage.parse.frames.grammar import function_name
from triage.parse.frames.interleave import interleaved
from triage.pipeline.diagnose import diagnose
from triage.sourcefile import source_line


class Audit:
    def __init__(self, accepted: Path | None) -> None:
        try:
            lines = (
                accepted.read_text(encoding="utf-8-sig", errors="replace").splitlines()
                if accepted
                else []
            )
        except OSError as error:
            raise TriageError(f"Cannot read {accepted}: {error.strerror}.") from error
        self._accepted = [
            line.strip() for line in lines if line.strip() and not line.startswith("#")
        ]
        self._keeps_shim = False
        # A child that drops its privileges must still reach both files.
        self._folder = Path(tempfile.mkdtemp(prefix="triage-audit-", dir=_public_folder()))
        self._folder.chmod(0o711)
        self._shim = self._folder / "shim.so"
        self._log = self._folder / secrets.token_hex(16)  # only the command is told this name

    def __enter__(self) -> "Audit":
        self._log.touch()
        self._log.chmod(0o622)
        # Open from the start, since the command may clear out the temporary folder.
        self._records = self._log.open(encoding="utf-8", errors="replace")
        return self

    def keep_shim(self) -> None:
        """Leaves the shim for a daemon that runs on, which loads it at each exec."""
        self._keeps_shim = True

    def __exit__(self, *_: object) -> None:
        self._log.unlink(missing_ok=True)
        self._records.close()
        if not self._keeps_shim:
            shutil.rmtree(self._folder, ignore_errors=True)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        self._shim.write_bytes(shim_library())
        self._shim.chmod(0o755)
        # AddressSanitizer refuses to start after a preloaded library, in case that wraps malloc.
        asan = [*filter(None, [inherited.get("ASAN_OPTIONS")]), "verify_asan_link_order=0"]
        return {
            **inherited,
            "LD_PRELOAD": " ".join([*inherited.get("LD_PRELOAD", "").split(), str(self._shim)]),
            "ASAN_OPTIONS": ":".join(asan),
            "TRIAGE_AUDIT_LOG": str(self._log),
        }

    def diagnosis(self, catalogue: Catalogue) -> Diagnosis | None:
        """Returns None if there is nothing to report."""
        hits: Counter[str] = Counter()
        records: dict[str, list[str]] = {}
        with self._records as log:
            for mark, *fields in (line.rstrip("\n").split("\t") for line in log):
                if mark in ("H", "P") and fields:
                    hits[fields[0]] += 1
                    if fields[3:]:
                        records.setdefault(fields[0], fields[1:])

        # Each process has its own addresses, so places are matched by the program's own frames.
        places: dict[object, tuple[str, tuple[Frame, ...]]] = {}
        counts: Counter[object] = Counter()
        for place, (kind, _, *fields) in records.items():
            frames = _frames(fields)
            own = [frame for frame in frames if not catalogue.meaning(frame).runtime]
            if not any(fnmatchcase(f.function or "", glob) for f in own for glob in self._accepted):
                key = kind, *((frame.module, frame.address) for frame in own if not frame.python)
                places.setdefault(key, (kind, frames))
                counts[key] += hits[place]
        # These waits have ended, so none of them can be part of a deadlock.
        threads = tuple(
            Thread(
                frames=places[key][1],
                gil="holds",
                reading=Reading(cast(WaitKind, places[key][0]), external=True),
                hits=count,
            )
            for key, count in counts.most_common()
        )
        return (
            diagnose(Snapshot((Process(None, threads, "audit"),)), catalogue) if threads else None
        )


def _public_folder() -> str | None:
    """A temporary folder from which any user can preload a library."""
    for name in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"):
        folder = Path(name)
        if os.access(folder, os.W_OK) and not set(name) & set(" :"):  # LD_PRELOAD splits on these
            is_open = all(each.stat().st_mode & stat.S_IXOTH for each in (folder, *folder.parents))
            if is_open and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
                return name
    return None


def _frames(fields: list[str]) -> tuple[Frame, ...]:
    native, python = [], []
    for field in fields:
        match field.split("|", 3 if field.startswith("Y") else 2):
            case ["N", offset, module]:
                symbol = symbols_of(module).at(int(offset, 16) - 1, code=True)
                native.append(
                    Frame(
                        function_name(symbol[0]) if symbol else None, int(offset, 16), module=module
                    )
                )
            case ["Y", line, name, file]:
                source = source_line(Path(file), int(line))
                python.append(Frame(name, file=file, line=int(line), python=True, source=source))
    return interleaved(native, [python])
