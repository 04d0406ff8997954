"""Snapshot -> WaitGraph."""

from triage.analysis.actors import Shapes, actors_of
from triage.analysis.crowd import Crowd
from triage.analysis.graph import WaitGraph
from triage.analysis.interpreter import infer_interpreter_holders
from triage.analysis.locks import infer_lock_holders
from triage.analysis.processes import connect_processes
from triage.analysis.progress import find_knots
from triage.analysis.releasers import infer_releasers
from triage.catalogue import Catalogue
from triage.model import Snapshot


def wait_graph(snapshot: Snapshot, catalogue: Catalogue) -> WaitGraph:
    shapes = Shapes(catalogue)
    actors = [actors_of(process, i, shapes) for i, process in enumerate(snapshot.processes)]
    graph = WaitGraph(snapshot, catalogue, actors)
    for process, its_actors in zip(snapshot.processes, actors, strict=True):
        crowd = Crowd(graph, process, its_actors)
        # In this order: who has the GIL says much about the locks, and both about the rest.
        infer_interpreter_holders(crowd)
        infer_lock_holders(crowd)
        infer_releasers(crowd)
    connect_processes(graph)
    find_knots(graph)
    return graph
