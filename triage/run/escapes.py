"""Why a program must be left to run although it shows a proven deadlock."""

from collections.abc import Collection, Iterator

from triage.analysis.actors import Motion
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.process_index import ProcessIndex
from triage.capture.linux import procfs
from triage.model.kinds import TRAITS


def escape_from(outcome: Outcome, graph: Graph, tree: Collection[int]) -> str | None:
    """How it might still get out, in words. `tree` also has the processes that were not read."""
    deadlocked = graph.scene_of(outcome.actors[0])
    ways = (*_by_handler(outcome, graph), *_by_family(deadlocked, graph, tree))
    return next(iter(ways), None)


def _by_handler(outcome: Outcome, graph: Graph) -> Iterator[str]:
    for clue in (each for each in outcome.clues if TRAITS[each.resource.kind].across):
        waiter = graph.scene_of(clue.resource.first).process
        other = graph.scene_of(clue.actor).process if clue.actor else waiter
        if clue.resource.kind == "pipe-read" and other.caught:
            yield f"process {other.pid} handles a signal, and could then write to the pipe"
        if waiter.handlers:
            yield f"process {waiter.pid} handles a signal, which would interrupt its wait"


def _by_family(deadlocked: ProcessIndex, graph: Graph, tree: Collection[int]) -> Iterator[str]:
    pid = deadlocked.process.pid or 0
    read = {scene.process.pid: scene for scene in graph.scenes}
    line = [pid, *(ancestor for ancestor in procfs.ancestors(pid) if ancestor in tree)]
    for each in line:
        if each not in read:
            yield f"its ancestor {each} cannot be read"
        else:
            yield from _by_itself(read[each], is_ancestor=each != pid)
    # As in `(sleep 60; kill $pid) &`.
    own = procfs.with_descendants([pid])
    for other, scene in read.items():
        if other not in own and scene.main.kind == "sleep":
            yield f"process {other} sleeps, and may be its watchdog"


def _by_itself(scene: ProcessIndex, is_ancestor: bool) -> Iterator[str]:
    process, main = scene.process, scene.main
    impatient = [a for a in scene.actors if a.timed and not TRAITS[a.kind].ends_alone]
    if process.stopped:
        yield f"process {process.pid} is stopped"
    if "SIGALRM" in process.handlers:
        yield f"process {process.pid} handles an alarm"
    if main in impatient:
        yield f"the main thread of process {process.pid} waits with a timeout"
    can_act = main.timed or main.kind == "sleep" or main.motion is not Motion.STILL
    if is_ancestor and (can_act or impatient):
        yield f"its ancestor {process.pid} can still act"
