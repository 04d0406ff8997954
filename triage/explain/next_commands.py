"""What to capture next, on the system that the capture came from."""

from triage.analysis import Analysis
from triage.analysis.actors import Actor
from triage.analysis.graph import Graph

_MOST_PIDS = 8


def next_commands(analysis: Analysis) -> tuple[str, ...]:
    graph, processes = analysis.graph, analysis.graph.snapshot.processes
    is_of_the_past = any(process.origin == "audit" for process in processes) or any(
        outcome.shape == "inversion" for outcome in analysis.outcomes
    )
    if analysis.verdict in ("deadlock", "crash") or is_of_the_past:
        return ()
    if any(process.origin == "live" for process in processes):
        captured = {process.pid for process in processes}
        roots = [str(process.pid) for process in processes if process.parent not in captured]
        pids = " ".join(roots[:_MOST_PIDS])
        return (
            f"triage attach {pids} -o a.json; sleep 30; triage attach {pids} -o b.json",
            "triage a.json b.json   # says what moved in between",
        )
    return _after_dump(graph)


def _after_dump(graph: Graph) -> tuple[str, ...]:
    processes = graph.snapshot.processes
    on_every_node = (
        "triage job --via 'srun --jobid JOB --overlap --ntasks-per-node=1' --match SCRIPT"
    )
    if any(process.origin == "remains" for process in processes):
        return (f"{on_every_node}   # while it hangs",)
    if any(actor.kind == "collective" for process in graph.processes for actor in process.relevant):
        return (on_every_node,)
    is_running = len(processes) == 1 and processes[0].pid and processes[0].origin == "dump"
    actors = [actor for process in graph.processes[:1] for actor in process.relevant]
    # A worker that a timeout has ended is gone.
    pid = processes[0].pid if is_running and not any(a.thread.is_overdue for a in actors) else "PID"
    if any(map(_is_in_state_d, actors)):  # no debugger can attach to it
        return ("echo w | sudo tee /proc/sysrq-trigger; sudo dmesg | triage   # all blocked tasks",)
    if any(map(_is_on_windows, actors)):
        if any(actor.stack.interpreted for actor in actors):
            return (f"py-spy dump --native --pid {pid}",)
        return (f'cdb -pv -p {pid} -c "~*k; !locks; q"',)
    modules = (frame.module or "" for actor in actors[:1] for frame in actor.frames)
    if any("macos" in p.tools for p in processes) or any(".dylib" in name for name in modules):
        return (f"lldb -p {pid} --batch -o 'bt all' | triage",)
    return (
        f"triage attach {pid}",
        f"gdb -p {pid} -batch -ex 'thread apply all bt full' | triage --redact"
        "   # locals may hold secrets",
    )


def _is_in_state_d(actor: Actor) -> bool:
    return actor.stack.has("kernel") and bool(actor.thread.unmoved_for or actor.kind == "disk")


def _is_on_windows(actor: Actor) -> bool:
    has_drive = any((frame.file or "")[1:3] == ":/" for frame in actor.frames[-3:])
    return has_drive or actor.stack.has("windows")
