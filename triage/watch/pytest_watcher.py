"""The process that watches one pytest process. Each input line names a test; an empty one, none."""

import math
import os
import select
import sys
import time
from pathlib import Path

from triage import catalogue
from triage.capture import procfs
from triage.errors import TriageError
from triage.report import render
from triage.report.files import write_whole
from triage.watch.report_names import report_stem
from triage.watch.summary import add_to_job_summary
from triage.watch.tree import Watcher, end_all


def watch(pid: int, timeout: float, folder: Path, leave_note: bool) -> None:
    def tree() -> list[int]:
        ours = procfs.with_descendants([os.getpid()])
        return [each for each in procfs.with_descendants([pid]) if each not in ours]

    watcher = Watcher(tree, "auto", catalogue.load(), lambda notice: None)
    test, deadline, unread = "", math.inf, b""
    while os.getppid() == pid:
        wait = min(deadline, watcher.next_look) - time.monotonic() if test else 1
        if select.select([0], [], [], max(0, wait))[0]:
            if not (data := os.read(0, 1 << 16)):
                return
            *lines, unread = (unread + data).split(b"\n")
            if lines:
                test, deadline = lines[-1].decode("unicode_escape"), time.monotonic() + timeout
                watcher.postpone()
        elif test and ((late := time.monotonic() >= deadline) or watcher.is_deadlocked()):
            headline = f"{test} " + (
                f"is still running after {timeout:g} s." if late else "has deadlocked."
            )
            try:
                _report(watcher, headline, report_stem(folder, test), leave_note)
            finally:
                end_all(tree()[::-1].copy, politely=False)
            return


def _report(watcher: Watcher, headline: str, stem: str, leave_note: bool) -> None:
    parts = [f"triage: {headline}"]
    try:
        diagnosis = watcher.diagnose()
        parts.append(render(diagnosis, "text"))
        add_to_job_summary(diagnosis, parts.append)
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        write_whole(Path(stem + ".html"), render(diagnosis, "html"))
        parts.append(f"Report: {stem}.html")
        if leave_note:
            write_whole(Path(stem + ".pending"), "\n\n".join(parts))
            return
    except (TriageError, OSError) as error:
        parts.append(str(error))
    os.write(2, ("\n\n" + "\n\n".join(parts) + "\n").encode(errors="replace"))


if __name__ == "__main__":
    watch(int(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]), sys.argv[4] == "note")
