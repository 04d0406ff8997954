from triage.capture.stacks.debuggers import (
    MOST_FRAMES,
    SYSTEM_DEBUG_FOLDER,
    Request,
    Stacks,
    parsed,
)


def unwind(request: Request) -> Stacks:
    # The lines of libc and CPython alone would double its time, and no report needs them.
    options = [*["--inlines", "--source"] * request.has_own_lines, "--raw", "-n", str(MOST_FRAMES)]
    if request.debug_folder:
        options.append(f"--debuginfo-path={request.debug_folder}::.debug:{SYSTEM_DEBUG_FOLDER}")
    return parsed(request.run("--core", request.core, "--executable", request.executable, *options))
