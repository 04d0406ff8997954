"""`--audit-gil`: preloads audit_shim.c, and turns its log into a diagnosis."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path
from typing import cast

from triage.cache import cache_folder
from triage.capture.symbol_table import symbols_of
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model import Diagnosis, Frame, Process, Reading, Snapshot, Thread, WaitKind
from triage.parse.grammar import function_name
from triage.parse.interleave import interleaved
from triage.pipeline.diagnose import diagnose
from triage.sourcefile import source_line

_SHIM = Path(__file__).with_name("audit_shim.c")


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
        self._folder = tempfile.TemporaryDirectory(prefix="triage-audit-")
        self._log = Path(self._folder.name, "log")

    def __enter__(self) -> "Audit":
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def environment(self) -> dict[str, str]:
        self._log.touch()
        preloaded = [*os.environ.get("LD_PRELOAD", "").split(), str(self._library())]
        return {**os.environ, "LD_PRELOAD": " ".join(preloaded), "TRIAGE_AUDIT_LOG": str(self._log)}

    def diagnosis(self, catalogue: Catalogue) -> Diagnosis | None:
        """None if there is nothing to report."""
        hits: Counter[str] = Counter()
        records: dict[str, list[str]] = {}
        with self._log.open(encoding="utf-8", errors="replace") as log:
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

    def _library(self) -> Path:
        """Built on first use, so that installing triage needs no compiler."""
        folder = cache_folder()
        if folder is None or " " in str(folder) or ":" in str(folder):  # LD_PRELOAD splits on these
            folder = Path(self._folder.name)
        key = hashlib.sha256(
            _SHIM.read_bytes()
            + repr((os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION"))).encode()
        )
        library = folder / f"audit-{key.hexdigest()[:16]}.so"
        if not library.exists():
            if (compiler := shutil.which("cc") or shutil.which("gcc")) is None:
                raise TriageError("--audit-gil needs a C compiler, once. Run: apt install gcc")
            partial = library.with_suffix(f".{os.getpid()}")
            command = [
                compiler,
                "-O2",
                "-shared",
                "-fPIC",
                "-fexceptions",
                str(_SHIM),
                "-o",
                str(partial),
                "-ldl",
            ]
            built = subprocess.run(command, capture_output=True, text=True, check=False)
            if built.returncode:
                raise TriageError(
                    f"The audit's shim did not compile: {built.stderr.strip()[-300:]}"
                )
            partial.replace(library)
        return library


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
