"""What a report says short of a finding: what was seen, and what is not known."""

from triage.analysis import Analysis
from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.grading import Doubt
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.reasons import has_progressed
from triage.explain import parts, phrases, ranks
from triage.explain.case import Case
from triage.model.diagnosis import State
from triage.model.service import SOME_DATABASE
from triage.names import actors_counted, capitalised, counted, listed

_MOST_DOUBTS = 3
# These are the words of the counts that a report gives beneath its headline.
_CLEARED: dict[State, str] = {
    "idle": "idle",
    "active": "active",
    "blocked": "blocked in a wait that can still end",
}


def subject(analysis: Analysis) -> Actor | None:
    """The actor to name where there is no finding and no lead."""
    if unreadable := [each for each in analysis.outcomes if each.shape == "unreadable"]:
        return unreadable[0].actors[0]

    has_python = any(process.python_version for process in analysis.graph.snapshot.processes[:1])

    def least_notable(actor: Actor) -> tuple[bool, ...]:
        is_beside_python = has_python and not analysis.graph.process_of(actor).facts.python_version
        return (
            actor.idle,
            is_beside_python,
            not actor.stack.own,
            actor.kind != "running",
            not actor.main,
        )

    actors = [actor for process in analysis.graph.processes for actor in process.relevant]
    return min(actors, key=least_notable, default=None)


def seen(analysis: Analysis, states: set[State]) -> str:
    """One sentence for a capture with no finding and no lead, whose threads have these states."""
    graph, actor = analysis.graph, subject(analysis)
    if actor is None or graph.snapshot.processes[0].origin == "audit":
        places = counted(len(analysis.outcomes), "place")
        return f"The command ran to its end; native code blocked with the GIL held at {places}."
    if graph.process_of(actor).facts.origin == "remains":
        told = next((p.main for p in graph.processes if p.facts.logged), actor)
        who = phrases.who(graph, told)
        return f"No rank is seen to wait in a collective; {who} {ranks.state(graph, told)}."
    if any(each.shape == "unreadable" for each in analysis.outcomes):
        return _unreadable(graph, actor)
    if slow := ranks.still_at_work(graph):
        return slow
    example = (
        f"{phrases.who(graph, actor)} {phrases.doing(graph, actor)} in {phrases.located(actor)}"
    )
    if analysis.verdict != "no-deadlock":
        return capitalised(f"{example}; {_lack(graph)}.")
    state = " or ".join(words for each, words in _CLEARED.items() if each in states)
    return f"Every thread is {state}; {example}."


def _lack(graph: Graph) -> str:
    if unread := [lack for process in graph.snapshot.processes for lack in process.unread]:
        return f"{listed(unread)} could not be read"
    if any(process.stopped for process in graph.snapshot.processes):
        return "the process is stopped"
    return "threads or frames may be missing from this dump"


def pile_text(case: Case) -> str:
    """The sentence for threads that wait at one lock, and get their turn."""
    moved = any(a.motion is Motion.MOVED for a in case.outcome.resources[0].waiters)
    ending = "it changes hands" if moved else "the wait has a timeout"
    return capitalised(f"{case.crowd('wait')} for {case.wanted()} in {case.site()}; {ending}.")


def notes(analysis: Analysis, first: Outcome | None) -> tuple[str, ...]:
    graph, processes = analysis.graph, analysis.graph.snapshot.processes
    if analysis.verdict in ("deadlock", "crash") or any(p.origin == "audit" for p in processes):
        return ()
    is_of_late_rank = (
        first and first.severity == "stall" and first.shape in ("straggler", "rendezvous")
    )
    lines = _doubts(graph, first) if first and not (first.is_harmless or is_of_late_rank) else []
    unknown = [each.actors[0] for each in analysis.outcomes if each.shape == "unreadable"]
    unknown = [actor for actor in unknown if graph.process_of(actor).facts.origin != "remains"]
    lines += [_unreadable(graph, actor) for actor in unknown[:_MOST_DOUBTS]]
    if (
        first
        and first.severity == "stall"
        and graph.process_of(first.actors[0]).facts.origin == "remains"
    ):
        lines.append("A slow rank and a stuck one leave the same files.")
    if any(not process.complete and process.origin == "dump" for process in processes):
        lines.append("This dump may not show every thread.")
    if any(process.stopped for process in processes):
        lines.append(
            "The process is stopped or frozen; `kill -CONT` or `docker unpause` lets it go on."
        )
    actors = [actor for process in graph.processes for actor in process.relevant]
    loops = (a for a in actors if a.idle and a.stack.python and a.stack.has("event-loop"))
    if any(not (actor.thread.uses or actor.stack.has("hides-tasks")) for actor in loops):
        lines.append("asyncio's tasks were not read: an idle loop may hide tasks that are stuck.")
    everyone = (actor for process in graph.processes for actor in process.actors if actor.idle)
    polls = [a for a in everyone if a.thread.request and not a.thread.request.is_stream]
    if polls and (request := polls[0].thread.request):
        lines.append(
            f"{request.name} waits in {phrases.located(polls[0])} as a long poll does, so "
            f"{counted(len(polls), 'such request')} counted as idle."
        )
    if any(a.thread.query and a.thread.query.database == SOME_DATABASE for a in actors):
        lines.append("The driver's connection could not be read; only frames show the statement.")
    if unlisted := sum(process.unlisted_tasks for process in graph.processes):
        lines.append(
            f"{counted(unlisted, 'task')} with the stack of a listed one were only counted."
        )
    if repeated := [a for s in graph.processes for a in s.actors if a.thread.samples > 1]:
        moved = sum(map(has_progressed, repeated))
        lines.append(
            f"Between the captures, {moved} of {actors_counted(a.thread for a in repeated)} moved."
        )
    return tuple(dict.fromkeys(lines))


def _doubts(graph: Graph, outcome: Outcome) -> list[str]:
    """Says who else could end the waits of the first finding or lead."""
    lines = []
    reasons_given = set()
    for resource in outcome.resources[:_MOST_DOUBTS]:
        others = [clue for clue in graph.candidates[resource] if clue not in outcome.clues]
        others.sort(key=lambda clue: -clue.strength)
        actors = (clue.actor for clue in others if clue.actor)
        running = [a for a in actors if a.can_go_on and graph.waits.get(a) is not resource]
        name = phrases.name_of(graph, resource)
        if running:
            who = listed([f"{phrases.who(graph, a)} ({phrases.function(a)})" for a in running], 3)
            lines.append(f"Nothing rules out that {who} will end the wait for {name}.")
        reason = next((clue.reason for clue in others if clue.absence == "unseen"), None)
        if reason and reason not in reasons_given:
            lines.append(f"The wait for {name} may be harmless: {reason}.")
            reasons_given.add(reason)
    for actor in (each for each in outcome.actors if each.has_alarm):
        request = actor.thread.request
        cause = "SIGALRM has a handler, so an alarm"
        cause = "Its job's time limit" if request and request.has_time_limit else cause
        lines.append(f"{cause} may interrupt {phrases.who(graph, actor)}.")
    if outcome.severity == "deadlock" and any(actor.timed for actor in outcome.actors):
        lines.append("A timeout will end one of these waits, but the program may just try again.")
    for actor in (a for a in outcome.actors[:1] if a.stack.call.polls and a.stack.call.by_name):
        lines.append(f"That {phrases.function(actor)} is waiting is a guess from its code or name.")
    seen_once = any(a.thread.reading is None and a.thread.samples == 1 for a in outcome.actors)
    if seen_once and Doubt.JUST_WOKEN in outcome.evidence.doubts:
        lines.append("One capture of a busy program can show woken threads as blocked.")
    return lines[:_MOST_DOUBTS]


def _unreadable(graph: Graph, actor: Actor) -> str:
    where = capitalised(f"{phrases.who(graph, actor)} is in {phrases.located(actor)}")
    if (caller := parts.users_call(graph, actor)) not in (None, actor.stack.place):
        where += f", called from {phrases.located(actor, caller)}"
    if (index := actor.stack.find("hides-tasks")) is not None:
        loop = actor.stack.meanings[index].label or "runs a loop"
        return capitalised(f"{phrases.who(graph, actor)} {loop}, whose tasks were not read.")
    if actor.kind == "running":
        return f"{where}, beneath a signal handler; the signal may have been a fatal one."
    if actor.stack.hides_wait:
        return f"{where}, in a virtual machine whose waits only its own tools show, as jstack does."
    if actor.stack.has("any-handle"):
        return f"{where}; that wait may be for a thread, a lock or an event."
    if actor.kind == "futex":
        return f"{where}; none of its frames has a name, so nothing shows what it waits for."
    if actor.kind != "unknown":
        return f"{where}; without Python's frames, the dump does not show what it waits for."
    python_on_top = bool(actor.frames) and actor.frames[0].python
    lack = "Python frames alone" if python_on_top else "its top frames"
    return f"{where}; {lack} do not show if it waits."
