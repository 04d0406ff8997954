from triage.capture.debuggers import MOST_FRAMES, Request, Stacks, parsed


def unwind(request: Request) -> Stacks:
    options = ["--inlines", "--source", "--raw", "-n", str(MOST_FRAMES)]
    return parsed(request.run("--core", request.core, "--executable", request.executable, *options))
