"""How a program might still recover from a proven deadlock, in which case it is left to run."""

from collections.abc import Collection, Iterator

from triage.analysis.actors import Motion
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.processes import IndexedProcess
from triage.capture.linux import procfs
from triage.model.kinds import TRAITS


def way_to_recover(outcome: Outcome, graph: Graph, tree: Collection[int]) -> str | None:
    """Returns one way, in words. `tree` also has the processes that were not read."""
    deadlocked = graph.process_of(outcome.actors[0])
    ways = (*_by_handler(outcome, graph), *_by_family(deadlocked, graph, tree))
    return next(iter(ways), None)


def _by_handler(outcome: Outcome, graph: Graph) -> Iterator[str]:
    for clue in (each for each in outcome.clues if each.resource.kind == "pipe-read"):
        other = graph.process_of(clue.actor or clue.resource.first).facts
        if other.caught:
            yield f"process {other.pid} handles a signal, and could then write to the pipe"


def _by_family(deadlocked: IndexedProcess, graph: Graph, tree: Collection[int]) -> Iterator[str]:
    pid = deadlocked.facts.pid or 0
    read = {process.facts.pid: process for process in graph.processes}
    line = [pid, *(ancestor for ancestor in procfs.ancestors(pid) if ancestor in tree)]
    for each in line:
        if each not in read:
            yield f"its ancestor {each} cannot be read"
        else:
            yield from _by_itself(read[each], is_ancestor=each != pid)
    # As in `(sleep 60; kill $pid) &`.
    own = procfs.with_descendants([pid])
    for other, process in read.items():
        if other not in own and process.main.kind == "sleep":
            yield f"process {other} sleeps, and may be its watchdog"


def _by_itself(process: IndexedProcess, is_ancestor: bool) -> Iterator[str]:
    facts, main = process.facts, process.main
    impatient = [a for a in process.actors if a.timed and not TRAITS[a.kind].ends_alone]
    if facts.stopped:
        yield f"process {facts.pid} is stopped"
    if "SIGALRM" in facts.handlers:
        yield f"process {facts.pid} handles an alarm"
    if main in impatient:
        yield f"the main thread of process {facts.pid} waits with a timeout"
    can_act = main.timed or main.kind == "sleep" or main.motion is not Motion.STILL
    if is_ancestor and (can_act or impatient):
        yield f"its ancestor {facts.pid} can still act"
