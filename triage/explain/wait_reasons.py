"""Says how it is known that an actor waits for a resource."""

from triage.analysis.actors import Actor
from triage.analysis.grading import Basis
from triage.analysis.graph import Graph
from triage.analysis.waits import Resource
from triage.explain import phrases
from triage.model.kinds import LOCKS
from triage.names import listed


def wait_reason(graph: Graph, resource: Resource, actor: Actor) -> str:
    thread, last = actor.thread, actor.stack.call.last
    call = actor.name_at(max(last, 0)) if actor.frames else "a call that is not shown"
    if graph.process_of(actor).facts.origin == "remains":
        return f"its {listed(graph.process_of(actor).facts.tools)} says so"
    if resource.collective and resource.collective.number is not None:
        return "its flight recorder has that collective as pending"
    if resource.basis is Basis.GUESSED:
        return "the name or the source of a function on its stack suggests that wait"
    if resource.basis is Basis.SHOWN:
        return f"its stack is in {call}"
    if actor.awaited:
        return f"the interpreter's memory has that {actor.awaited.type} as what it waits on"
    if thread.task or thread.awaits:
        return f"the interpreter's memory shows it suspended in {phrases.function(actor)}"
    address = resource.address if resource.kind in LOCKS else None
    if thread.reading:
        is_core = graph.process_of(actor).facts.origin == "core"
        source = "its registers in the core show" if is_core else "the kernel shows"
        on_what = f" on the lock at {address:#x}" if address else ""
        return f"{source} it waiting{on_what}, in {call}"
    if thread.gil == "waits":
        return "the tool marks it as waiting for the GIL"
    if resource.kind == "join":
        return f"it is in {call}, and the dump prints the id of the thread that it joins"
    printed = f"the lock's address, {address:#x}" if address else "the address that it waits on"
    return f"it is in {call}, and the dump prints {printed}"
