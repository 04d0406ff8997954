"""Why a process cannot be read, and the command that fixes it."""

import os
from pathlib import Path

from triage.capture.linux import procfs

_CAP_SYS_PTRACE = 19


def yama_scope() -> int:
    return int(procfs.text("/proc/sys/kernel/yama/ptrace_scope") or 0)


def may_trace_any() -> bool:
    return bool(int(procfs.status(os.getpid()).get("CapEff", "0"), 16) >> _CAP_SYS_PTRACE & 1)


def yama_restricts() -> bool:
    return yama_scope() > 0 and not may_trace_any()


def left_running(which: str, may_stop: bool) -> str:
    cause = "A stop might have cut a call short" if may_stop else "Nothing was stopped"
    if os.geteuid() == 0:
        remedy = "A profiler sample could not be had; try again"
    else:
        remedy = "Root can sample them, as can you after: sudo sysctl kernel.perf_event_paranoid=1"
    alternative = "" if may_stop else " --stop may also give them."
    return f"{cause}, so there are no frames of {which}. {remedy}.{alternative}"


def changed_meanwhile(pid: int) -> str:
    return f"Process {pid} exited, or ran another program, while it was being read."


def no_such_process(pid: int) -> str:
    return f"There is no process {pid}, or it has exited. {_how_to_find()}"


def no_match(pattern: str | None) -> str:
    return f"No process matches {pattern!r}. {_how_to_find()}"


def _how_to_find() -> str:
    in_pod = "Other containers' only show if the pod has `shareProcessNamespace: true`. "
    return in_pod * _is_in_pod() + "Find it with: pgrep -af NAME"


def _is_in_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


def denial(pid: int) -> str:
    owner = int(procfs.status(pid).get("Uid", "0").split()[0])
    scope, again = yama_scope(), f'sudo "$(command -v triage)" attach {pid}'
    if scope == 3:
        return (
            f"Yama forbids all tracing until a reboot (ptrace_scope is 3), so process {pid} cannot "
            f"be read. If cores are enabled, `kill -ABRT {pid}` ends it with one for `triage core`."
        )
    if _is_in_pod():
        return (
            f"Process {pid} cannot be read from this container. In the pod's spec, give it "
            "`runAsUser: 0` and the capability SYS_PTRACE; or, for one look, use `kubectl debug "
            "--profile=general --target=CONTAINER`."
        )
    if os.geteuid() == 0 and not may_trace_any():
        return (
            f"Reading process {pid} needs SYS_PTRACE, which this container or service lacks. "
            "Start it with `docker run --cap-add SYS_PTRACE`, or run the program under `triage "
            "run`."
        )
    if owner != os.geteuid():
        return f"Process {pid} belongs to another user (uid {owner}). Run: {again}"
    if scope:
        return (
            f"Yama lets only ancestors read process {pid} (ptrace_scope is {scope}). Run "
            f"`{again}`, or `sudo sysctl kernel.yama.ptrace_scope=0`, or start it under `triage "
            "run`."
        )
    container = " In a container, add --cap-add SYS_PTRACE." if Path("/.dockerenv").exists() else ""
    return f"Process {pid} is not dumpable, or a security policy guards it. Run: {again}{container}"


def refusal_to_stop(pid: int) -> str:
    if tracer := int(procfs.status(pid).get("TracerPid", 0)):
        name = procfs.status(tracer).get("Name", "a debugger")
        return (
            f"Process {pid} is already traced by {name} ({tracer}), so it was not "
            f"stopped. For exact frames, detach that tracer or run: kill {tracer}"
        )
    return (
        f"ptrace was refused for process {pid}, so it was not stopped. In a container, "
        "start it with: docker run --cap-add SYS_PTRACE"
    )
