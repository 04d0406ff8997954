"""The folder and the environment that an audited command gets."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from triage.audit.build import shim_library
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.names import AUDIT_SHIM


class Audits(NamedTuple):
    locks: bool
    gil: bool


class Audit:
    def __init__(self, audits: Audits, accepted: Path | None) -> None:
        self._audits = audits
        self._accepted = _patterns_in(accepted) if accepted else []
        self._keeps_shim = False

    def __enter__(self) -> "Audit":
        # A child that drops its privileges must still reach the shim, and add its records.
        self._folder = Path(tempfile.mkdtemp(prefix="triage-audit-", dir=_public_folder()))
        self._folder.chmod(0o711)
        self._records = self._folder / secrets.token_hex(16)  # only the command is told this name
        self._records.mkdir()
        self._records.chmod(0o1733)
        return self

    def keep_shim(self) -> None:
        """Leaves the shim for a daemon that runs on, which loads it at each exec."""
        self._keeps_shim = True

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._records if self._keeps_shim else self._folder, ignore_errors=True)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        shim = self._folder / AUDIT_SHIM
        shim.write_bytes(shim_library())
        shim.chmod(0o755)
        # One of an audit further out would record everything a second time.
        others = [p for p in inherited.get("LD_PRELOAD", "").split() if not p.endswith(AUDIT_SHIM)]
        # AddressSanitizer refuses to start after a preloaded library, in case that wraps malloc.
        asan = [*filter(None, [inherited.get("ASAN_OPTIONS")]), "verify_asan_link_order=0"]
        return {
            **inherited,
            "LD_PRELOAD": " ".join([*others, str(shim)]),
            "ASAN_OPTIONS": ":".join(asan),
            "TRIAGE_AUDIT_FOLDER": str(self._records),
            "TRIAGE_AUDITS": ",".join(name for name, on in self._audits._asdict().items() if on),
        }

    def diagnosis(self, catalogue: Catalogue, say: Callable[[str], None]) -> Diagnosis | None:
        """Returns None if there is no hazard. Then what was not watched is only said."""
        from triage.audit.diagnosis import diagnose_audit

        if not self._records.is_dir():
            say(f"The command removed {self._folder}, so the audit has no records.")
            return None
        diagnosis, gaps = diagnose_audit(
            self._records, self._audits.locks, self._accepted, catalogue
        )
        for gap in () if diagnosis else gaps:
            say(gap)
        return diagnosis


def _patterns_in(file: Path) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise TriageError(f"Cannot read {file}: {error.strerror}.") from error
    return [pattern for line in lines if (pattern := line.partition("#")[0].strip())]


def _public_folder() -> str | None:
    """A temporary folder from which any user can preload a library."""
    for name in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"):
        folder = Path(name)
        if os.access(folder, os.W_OK) and not set(name) & set(" :"):  # LD_PRELOAD splits on these
            is_open = all(each.stat().st_mode & stat.S_IXOTH for each in (folder, *folder.parents))
            if is_open and not os.statvfs(folder).f_flag & os.ST_NOEXEC:
                return name
    return None
