"""How a program might still get out of a deadlock that one of its processes will never leave."""

from typing import Literal, NamedTuple

from triage.analysis.actors import Motion
from triage.analysis.clues.scene import Scene
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome
from triage.kinds import TRAITS


class Escape(NamedTuple):
    way: Literal["stopped", "alarm", "handler", "timeout", "ancestor"]
    pid: int | None


def escape_from(outcome: Outcome, graph: Graph) -> Escape | None:
    for clue in outcome.clues:
        writer = graph.scene_of(clue.actor or outcome.actors[0]).process
        if clue.resource.kind == "pipe-read" and writer.caught:
            return Escape("handler", writer.pid)
    scene: Scene | None = (deadlocked := graph.scene_of(outcome.actors[0]))
    while scene:
        process, main = scene.process, scene.main
        impatient = [a for a in scene.actors if a.timed and not TRAITS[a.kind].ends_alone]
        if process.stopped:
            return Escape("stopped", process.pid)
        if "SIGALRM" in process.handlers:
            return Escape("alarm", process.pid)
        if main in impatient:
            return Escape("timeout", process.pid)
        can_act = main.timed or main.kind == "sleep" or main.motion is not Motion.STILL
        if scene is not deadlocked and (can_act or impatient):
            return Escape("ancestor", process.pid)
        scene = scene.by_pid.get((process.host, process.parent))
    return None
