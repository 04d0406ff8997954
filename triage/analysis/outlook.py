"""What can be said short of a finding: where threads pile up, and what the evidence lacks."""

from dataclasses import dataclass, field

from triage.analysis.graph import Actor, WaitGraph, Wanted
from triage.analysis.groups import doing, generic_name
from triage.analysis.ranks import Job
from triage.analysis.shape import LOCKS
from triage.names import capitalised, counted

_MUST_BE_EXPLAINED = LOCKS | {"gil", "gil-handoff", "stop-world", "world-stopped"}
_EXPLANATIONS = {
    "gil": (
        "The GIL's holder may be running Python, in a slow native call, or waiting for this thread."
    ),
    "guard": "The initialiser may be slow, may have reached its own static, or may be blocked.",
    "collective": "Another rank may be slow, blocked, or in a collective of another process group.",
    "lock": (
        "The lock's holder may be slow, deadlocked, gone with a fork or an exit, or the "
        "waiter itself."
    ),
    "other": (
        "The wait may be normal, and end by a signal, a timeout or a thread that is not shown."
    ),
}


@dataclass
class Pile:
    waiters: list[Actor]
    wanted: Wanted
    text: str
    explained: bool


@dataclass
class Outlook:
    piles: list[Pile]
    gaps: list[str] = field(default_factory=list)  # why the verdict cannot be `no-deadlock`
    explanations: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    all_clear: str = ""


def outlook_of(graph: WaitGraph, job: Job, covered: set[Actor]) -> Outlook:
    """`covered` threads are part of a finding already."""
    piles = _piles(graph, covered)
    outlook = Outlook(piles)
    for pile in [pile for pile in piles if not pile.explained][:3]:
        outlook.gaps.append(pile.text)
        outlook.explanations.append(explanations_for(pile.wanted))
    working = job.having("working")
    if (waiting := job.having("collective")) and working:
        outlook.all_clear = (
            f"{capitalised(job.name([lead for c in waiting for lead in c.leads]))} "
            f"wait in {waiting[0].collective} for {job.name(working[-1].leads)}, "
            f"still at work in {working[-1].where}: slow, not deadlocked."
        )
    for actors in graph.kinds:
        if gap := _process_gap(graph, actors, covered, ranks_work=bool(working)):
            outlook.gaps.append(gap)
            if len(outlook.gaps) > 3:
                break
    outlook.caveats = _caveats(graph)
    outlook.commands = _next_commands(graph)
    queue = next((p for p in piles if p.wanted.holds or p.wanted.kind != "python-lock"), None)
    outlook.all_clear = outlook.all_clear or (queue.text if queue else _idle_text(graph))
    return outlook


def explanations_for(wanted: Wanted) -> str:
    """What else fits a wait that the evidence does not decide."""
    return _EXPLANATIONS.get(
        wanted.kind, _EXPLANATIONS["lock" if wanted.kind in LOCKS else "other"]
    )


def _piles(graph: WaitGraph, covered: set[Actor]) -> list[Pile]:
    at_place: dict[object, list[Actor]] = {}
    for wanted in graph.resources:
        if wanted.kind in _MUST_BE_EXPLAINED:
            waiters = [
                a for a in wanted.waiters if a not in covered and (wanted.holds or not a.timed)
            ]
            if waiters:
                # Locks known only by address are grouped by the code that takes them.
                named = wanted.symbol or wanted.library_lock or wanted.kind not in LOCKS
                key = wanted.name if named else waiters[0].shape.site_key
                at_place.setdefault((wanted.kind, key), []).extend(waiters)
    ends: dict[Actor, Actor | None] = {}
    piles = [_pile(graph, waiters, ends) for waiters in at_place.values()]
    return sorted(piles, key=lambda pile: -len(pile.waiters))


def _pile(graph: WaitGraph, waiters: list[Actor], ends: dict[Actor, Actor | None]) -> Pile:
    first = next((actor for actor in waiters if actor.wants and actor.wants.holds), waiters[0])
    wanted = first.wants
    assert wanted is not None
    same = all(actor.wants is wanted for actor in waiters)
    who = capitalised(graph.label(first)) if len(waiters) == 1 else counted(len(waiters), "thread")
    text = f"{who} {'waits' if len(waiters) == 1 else 'wait'} for "
    text += wanted.name if same else generic_name(first)
    if first.frames and first.site not in text:
        text += f" in {first.site}"
    moving = all(actor.timed or actor.moving for actor in waiters)
    holder = wanted.holds[0].actor if wanted.holds else None
    if holder is None or (moving and holder.wants is wanted):
        # Programs use Python locks as signals, but not through `with`.
        in_block = any(
            (f.source or "").startswith("with ")
            for f in first.frames[: (first.shape.site or 0) + 1]
        )
        unseen_holder = in_block and graph.process_of(first).origin == "dump"
        signal = (
            wanted.kind == "python-lock" and _anyone_can_run(graph, first) and not unseen_holder
        )
        if moving or signal:
            ending = "; it changes hands." if moving else ", which any other thread may release."
            return Pile(waiters, wanted, text + ending, explained=True)
        whole = graph.process_of(first).complete
        lack = "the stacks do not show its holder" if whole else "its holder is not in this dump"
        lack = lack.replace("its holder", "the GIL's holder") if wanted.kind == "gil" else lack
        return Pile(waiters, wanted, f"{text}; {lack}.", explained=False)

    hold = wanted.holds[0]
    end = _end_of_chain(hold.actor, ends)
    guess = hold.confidence == "possible"
    text += f", {'perhaps ' * guess}behind {graph.label(hold.actor)}"
    if end is first:
        return Pile(waiters, wanted, f"{text}, in a cycle that its own timeout will break.", True)
    if end and end is not hold.actor:
        text += f" and, in the end, {graph.label(end)}"
    last = end or hold.actor
    text += f", which {doing(last)}" + (f" in {last.site}." if last.frames else ".")
    goes_on = end is not None and (
        end.kind != "unknown"
        if end.active
        else not end.blocked_on_lock and _anyone_can_run(graph, end)
    )
    return Pile(waiters, wanted, text, moving or (goes_on and not guess))


def _end_of_chain(actor: Actor, ends: dict[Actor, Actor | None]) -> Actor | None:
    """Follow holders to a thread that waits for nobody known. None if the chain loops."""
    path: list[Actor] = []
    end: Actor | None = actor
    while end and end not in ends and not end.active and end.wants and end.wants.holds:
        ends[end] = None
        path.append(end)
        holders = [hold.actor for hold in end.wants.holds]
        end = next((holder for holder in holders if holder.active), holders[0])
    end = ends.get(end, end) if end else None
    ends.update(dict.fromkeys(path, end))
    return end


def _anyone_can_run(graph: WaitGraph, actor: Actor) -> bool:
    return actor.ref.process in graph.with_wakers


def _process_gap(
    graph: WaitGraph, actors: list[Actor], covered: set[Actor], ranks_work: bool
) -> str | None:
    if not actors or graph.process_of(actors[0]).origin == "audit":
        return None
    can_run = any(a.active and a.kind != "unknown" and not a.shape.helper for a in actors)
    runs = any(actor.kind == "running" for actor in actors)
    process = graph.process_of(actors[0])
    for actor in actors:
        if actor in covered or actor.shape.idle:
            continue
        where = f"{capitalised(graph.label(actor))} {doing(actor)}"
        where += f" in {actor.site}" if actor.frames else ""
        if actor.kind == "collective" and not (ranks_work or actor.moving):
            return f"{where}; nothing here shows which rank it waits for."
        if actor.kind == "unknown" and (not runs or graph.is_main(actor)):
            lack = "Python frames alone" if actor.shape.python else "frames without symbols"
            return (
                f"{capitalised(graph.label(actor))} is in {actor.site}; {lack} do not show if "
                "it waits."
            )
        if process.origin == "dump" and not can_run and not actor.active:
            return f"{where}, and no thread in this dump can end that wait."
        if process.origin == "dump" and actor.kind == "child" and len(process.threads) == 1:
            return f"{where}, and that process is not in this dump."
    return None


def _caveats(graph: WaitGraph) -> list[str]:
    processes = graph.snapshot.processes
    notes = []
    if any(not process.complete and process.origin == "dump" for process in processes):
        notes.append("This dump may not show every thread.")
    if any(process.stopped for process in processes):
        notes.append("The process is stopped by a signal; `kill -CONT` lets it go on.")
    repeated = [a for actors in graph.actors for a in actors if a.thread.samples > 1]
    if repeated:
        moved = sum(actor.moving and bool(actor.thread.earlier) for actor in repeated)
        notes.append(f"Between the dumps, {moved} of {counted(len(repeated), 'thread')} moved.")
    return notes


def _idle_text(graph: WaitGraph) -> str:
    actors = list(graph.one_of_each())
    if not actors or graph.snapshot.processes[0].origin == "audit":
        return (
            "The command ran to its end; native code blocked with the GIL held at "
            f"{counted(len(actors), 'place')}."
        )
    working = [actor for actor in actors if actor.active and not actor.shape.idle]
    if not working:
        return "Every thread is idle."
    actor = min(
        working,
        key=lambda each: (
            each.kind != "running",
            not each.holds,
            bool(each.wants),
            not each.shape.own,
        ),
    )
    where = f" in {actor.site}" if actor.frames else ""
    return f"No thread is stuck: {graph.label(actor)} {doing(actor)}{where}, and can go on."


def _next_commands(graph: WaitGraph) -> list[str]:
    processes = graph.snapshot.processes
    if any(process.origin != "dump" for process in processes):
        return [
            "triage attach " + " ".join(str(p.pid) for p in processes[:8]) + "   # again, later"
        ]
    if any(actor.kind == "collective" for actor in graph.one_of_each()):
        return ["triage job --via 'srun --jobid JOB --overlap --ntasks-per-node=1' --match SCRIPT"]
    pid = processes[0].pid if len(processes) == 1 and processes[0].pid else "PID"
    modules = (f.module or "" for actors in graph.actors[:1] for a in actors[:1] for f in a.frames)
    if any("macos" in p.tools for p in processes) or any(".dylib" in name for name in modules):
        return [f"lldb -p {pid} --batch -o 'bt all' | triage"]
    return [f"triage attach {pid}", f"gdb -p {pid} -batch -ex 'thread apply all bt' | triage"]
