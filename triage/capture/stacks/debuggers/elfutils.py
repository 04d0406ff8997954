from triage.capture.stacks.debuggers import MOST_FRAMES, Request, Stacks, parsed


def unwind(request: Request) -> Stacks:
    # The lines of libc and CPython alone would double its time, and no report needs them.
    options = [*["--inlines", "--source"] * request.has_own_lines, "--raw", "-n", str(MOST_FRAMES)]
    return parsed(request.run("--core", request.core, "--executable", request.executable, *options))
