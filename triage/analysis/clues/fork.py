"""A fork copies every lock, and only the thread that called it."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.clues.scene import Scene
from triage.analysis.waits import Resource
from triage.kinds import LOCKS


def clues(resource: Resource, scene: Scene) -> Clues:
    waiter = resource.first
    reading = waiter.thread.reading
    if reading and reading.owner_fate == "parent":
        # A lock that the forking thread held keeps its old id, and the child's main thread has it.
        for main in (a for a in scene.rivals if a.main and scene.waits.get(a) is not resource):
            yield Clue(resource, main, Strength.CERTAIN, "it may have held it when it called fork")
        return
    if waiter.stack.statement.action == "acquire":
        return  # with no `with` to show who has it, the child may as well have taken it itself
    in_library_pool = resource.kind in ("barrier", "futex") and waiter.stack.has("helper")
    if (resource.kind in LOCKS or in_library_pool) and not resource.shared:
        alone = all(a is waiter or (a.idle and a.stack.at_top) for a in scene.rivals)
        if alone and (sign := _sign_of_fork(waiter, scene)):
            yield Clue(resource, None, *sign, absence="parent")


def _sign_of_fork(waiter: Actor, scene: Scene) -> tuple[Strength, str] | None:
    process = scene.process
    if process.forked or waiter.stack.has("forked-child"):
        return Strength.BUSY, "this process was forked and has not called exec"
    # The thread that forked becomes the child's first, whatever it was in the parent.
    is_first = waiter.thread.number == 1 or (process.pid is not None and waiter.main)
    began_elsewhere = waiter.stack.has("thread-root") and not waiter.stack.has("main-root")
    if is_first and began_elsewhere and (waiter.main or len(scene.actors) == 1):
        return Strength.RELATED, "its first thread did not begin in main, as in a forked child"
    return None
