"""Real cores: as gcore takes them, and with damaged headers and notes, also for the fuzzer."""

import os
import subprocess

from elftools.elf.elffile import ELFFile

from samples.hang import command, running
from triage import TriageError, catalogue
from triage.capture.core.files import Search
from triage.capture.core.notes import parse_core
from triage.capture.core.reader import opened_core
from triage.pipeline.diagnose import diagnosis_of
from triage.pipeline.follow_up import analysed_with_hints
from triage.report import render


def core_of(process, folder):
    gcore = ["gcore", "-o", folder / "core", str(process.pid)]
    subprocess.run(gcore, check=True, capture_output=True)
    return folder / f"core.{process.pid}"


def core_in_calls(process, folder):
    """A waiter for the GIL leaves its system call for a moment every 5 ms; this core misses it."""
    for _ in range(5):
        core = parsed(path := core_of(process, folder))
        words = [core.machine.words(registers) for _, _, registers in core.threads]
        if not any(each[core.machine.call_number] >> 32 for each in words):
            return path
    raise AssertionError("a thread was running in every core")


def parsed(path):
    with path.open("rb") as file:
        return parse_core(file, path)


class DamagedCore:
    def __init__(self, folder):
        with running(command("lock-order")) as process:
            self.path = core_of(process, folder)
        with self.path.open("rb") as file:
            elf = ELFFile(file)
            notes = next(elf.iter_segments("PT_NOTE"))
            self._spans = [(0, 64 + 56 * elf["e_phnum"])]
            # The large notes hold registers that are never read, and would take most of the damage.
            for note in notes.iter_notes():
                is_read = note["n_name"] == "CORE" and note["n_type"] != "NT_FPREGSET"
                self._spans.append((note["n_offset"], note["n_size"] if is_read else 20))
            self.sound = b"".join(os.pread(file.fileno(), size, at) for at, size in self._spans)

    def verdict(self, data):
        """With `data` in place of `sound`; None if the core is refused."""
        data += self.sound[len(data) :]
        with self.path.open("r+b") as file:
            for at, size in self._spans:
                file.seek(at)
                file.write(data[:size])
                data = data[size:]
        try:
            with opened_core(self.path, Search(), [], catalogue.load()) as capture:
                diagnosis = diagnosis_of(analysed_with_hints(capture, catalogue.load()))
        except TriageError:
            return None
        for form in ("text", "json"):
            render(diagnosis, form)
        return diagnosis.verdict
