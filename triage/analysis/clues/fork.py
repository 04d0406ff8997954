"""A fork copies every lock, and only the thread that called it."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS, TRAITS
from triage.model.snapshot import EXECUTOR, SHARED, local_part
from triage.names import base_name, installed_at


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    waiter = resource.first
    reading = waiter.thread.reading
    if reading and reading.owner_fate == "parent":
        return  # the lock's memory has said so
    if left := _left_in_parent(resource, process):
        reason = (
            f"this process was forked, and its parent's thread {left.thread.tid} has a part in it"
        )
        yield Clue(resource, None, Strength.BUSY, reason, absence="parent")
    if library := _library_left_behind(resource, process):
        reason = f"this process was forked, and {library} has threads in its parent but none here"
        yield Clue(resource, None, Strength.RELATED, reason, absence="parent")
    is_shared_object = resource.awaited and resource.awaited.key.startswith(SHARED)
    if waiter.stack.statement.action == "acquire" or is_shared_object:
        return  # with no `with` to show who has it, the child may as well have taken it itself
    if (resource.kind in LOCKS or _may_want_lock(waiter, process)) and not resource.shared:
        alone = all(a is waiter or (a.idle and a.stack.at_top) for a in process.weighed)
        if alone and (sign := _sign_of_fork(waiter, process)):
            yield Clue(resource, None, *sign, absence="parent")


def _may_want_lock(waiter: Actor, process: IndexedProcess) -> bool:
    """Python's locks have no frame. Another thread of its parent may have held one at the fork."""
    if not (waiter.is_in_hidden_wait and waiter.stack.has("forked-child")):
        return False
    alike = (p for p in process.everyone.values() if p.facts.command == process.facts.command)
    return any(p.actors[1:] and not p.main.stack.has("forked-child") for p in alike)


def _left_in_parent(resource: Resource, process: IndexedProcess) -> Actor | None:
    """A thread of the parent that holds, signals or serves its own copy of the Python object."""
    awaited, parent = resource.awaited, process.parent
    if not (awaited and process.facts.forked and parent):
        return None
    pools = (use.key for use in resource.first.thread.uses if use.key.startswith(EXECUTOR))
    is_alone = len(process.actors) == 1 and resource.kind not in LOCKS
    keys = [awaited.key, *(pools if awaited.type == "Future" or is_alone else ())]
    copies = (f"{parent.facts.pid}:{local_part(key)}" for key in keys)
    users = (pair for copy in copies for pair in parent.object_uses.get(copy, ()))
    is_lock = resource.kind in LOCKS
    return next((a for a, use in users if not a.main and (is_lock or use.role != "has")), None)


def _library_left_behind(resource: Resource, process: IndexedProcess) -> str | None:
    """The library that it waits in, if that library's own threads run only in the parent."""
    waiter, parent = resource.first, process.parent
    is_shared = resource.shared or (resource.awaited and resource.awaited.is_multiprocessing)
    is_wake_up = TRAITS[resource.kind].signalled and not is_shared
    if not (process.facts.forked and parent and waiter.main and is_wake_up):
        return None
    if resource.awaited:
        package = _package_at(waiter, waiter.stack.site)
        stayed = _packages_with_threads(parent) - _packages_with_threads(process)
        return package if package in stayed else None
    stack = waiter.stack
    outside = (i for i in range(len(waiter.frames)) if not stack.is_a(i, "libc", "interpreter"))
    library = next((waiter.frames[i].module for i in outside), None)
    # The program's own threads are seldom all that could wake it.
    if library is None or ".so" not in library or library in _thread_starters(process):
        return None
    return base_name(library) if library in _thread_starters(parent) else None


def _packages_with_threads(process: IndexedProcess) -> set[str | None]:
    threads = (actor for actor in process.actors if not (actor.main or actor.thread.task))
    return {_package_at(actor, max(actor.stack.own, default=None)) for actor in threads}


def _package_at(actor: Actor, index: int | None) -> str | None:
    installed = None if index is None else installed_at(actor.frames[index].file)
    return installed[1] if installed else None


def _thread_starters(process: IndexedProcess) -> set[str | None]:
    """The libraries in which its threads began."""
    starters = set()
    for actor in (each for each in process.actors if not each.main):
        inward = reversed(range(len(actor.frames)))
        first = next((index for index in inward if not actor.stack.is_a(index, "libc")), None)
        starters.add(None if first is None else actor.frames[first].module)
    return starters


def _sign_of_fork(waiter: Actor, process: IndexedProcess) -> tuple[Strength, str] | None:
    if process.facts.forked or waiter.stack.has("forked-child"):
        return Strength.BUSY, "this process was forked and has not called exec"
    # The thread that forked becomes the child's first, whatever it was in the parent.
    is_first = waiter.thread.number == 1 or (process.facts.pid is not None and waiter.main)
    cannot_fork = waiter.stack.has("windows", "kernel")
    began_elsewhere = waiter.stack.has("thread-root") and not waiter.stack.has("main-root")
    if (
        is_first
        and began_elsewhere
        and not cannot_fork
        and (waiter.main or len(process.actors) == 1)
    ):
        return Strength.RELATED, "its first thread did not begin in main, as in a forked child"
    return None
