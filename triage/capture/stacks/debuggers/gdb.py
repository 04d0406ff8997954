import re
from pathlib import Path

from triage.capture.stacks.debuggers import MOST_FRAMES, SYSTEM_DEBUG_FOLDER, Request, Stacks
from triage.parse.formats.gdb_mi import frame_of, payload

_SETTINGS = [
    "auto-load off",
    "debuginfod enabled off",
    "may-call-functions off",
    "libthread-db-search-path /nonexistent",
    "backtrace past-main on",
    "print frame-arguments none",
]


def _options(request: Request) -> list[str]:
    folders = [f"debug-file-directory {request.debug_folder}:{SYSTEM_DEBUG_FOLDER}"]
    chosen = [*_SETTINGS, *folders * bool(request.debug_folder)]
    settings = (f"--init-eval-command=set {setting}" for setting in chosen)
    return ["-nx", "-q", *settings, f"--se={request.executable}", f"--core={request.core}"]


def run_script(request: Request, script: Path, its_input: str) -> str:
    return request.run(*_options(request), "--batch", f"--command={script}", commands=its_input)


def unwind(request: Request) -> Stacks:
    """Each command is numbered, so that each result is known whole and by its thread."""
    numbers = range(1, request.threads + 1)
    commands = [
        "0-thread-info",
        *(f"{n}-stack-list-frames --thread {n} 0 {MOST_FRAMES}" for n in numbers),
    ]
    lines = "\n".join([*commands, "-gdb-exit", ""])
    output = request.run("--interpreter=mi", *_options(request), commands=lines)
    results = {m[1]: payload(m[0]) or {} for m in re.finditer(r"(?m)^(\d+)\^done,.*", output)}
    return {
        int(tid[1]): [frame_of(fields) for fields in results.get(row["id"], {}).get("stack", [])]
        or [frame_of(row.get("frame"))]
        for row in results.get("0", {}).get("threads", [])
        if (tid := re.search(r"(?:LWP|process) (\d+)", row["target-id"]))
    }
