"""Every worker of a pool waits for work that is queued on that pool.

A task that submits another and waits for it keeps its worker. Once all workers do so, nobody is
left to run the queue. It shows up under load, or with a smaller pool.

Do not wait inside a task: chain the work, run it inline, or give it a pool of its own.
"""

from collections.abc import Iterator

from triage.analysis.graph import Actor, WaitGraph
from triage.names import counted
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    def parent(): return [pool.submit(child, x) for x in items]   # no .result() in a task
    results = [f.result() for f in pool.submit(parent).result()]
"""


def search(graph: WaitGraph) -> Iterator[Claim]:
    for index, actors in enumerate(graph.actors):
        process = graph.snapshot.processes[index]
        if index in graph.with_wakers or any(actor in graph.stuck for actor in actors):
            continue
        others = [actor for actor in actors if not graph.is_main(actor)]
        waiting = [actor for actor in others if _awaits_task(actor)]
        workers = [a for a in waiting if a.has("task") or (a.kind == "future" and len(a.kin) > 1)]
        pools = {_loop(actor) for actor in workers}
        if workers and not any(_loop(a) in pools and a not in waiting for a in others):
            sure = process.complete and all(actor.kind == "future" for actor in workers)
            first = workers[0]
            yield Claim(
                f"the pool's {counted(len(workers), 'worker')} "
                f"{'all wait' if workers[1:] else 'waits'} in "
                f"{first.site} for work that only this pool can run.",
                f"do not wait in {first.site}: run the subtask inline, or on another pool.",
                actors=workers,
                queued=[a for a in actors if graph.is_main(a) and a.kind in ("future", "join")],
                confidence="likely" if sure else "possible",
                evidence=["Inferred: no worker is idle, and no other thread can run."],
            )


def _awaits_task(actor: Actor) -> bool:
    if actor.kind == "future":
        return True
    # A condition counts only inside a task: at the top of its loop, a worker is idle.
    task = actor.shape.find("task", start=(actor.shape.site or 0) + 1)
    in_pool_code = (
        actor.shape.site is not None and "task" in actor.shape.meanings[actor.shape.site].roles
    )
    return (
        actor.kind == "condition" and task is not None and not in_pool_code and not actor.shape.idle
    )


def _loop(actor: Actor) -> object:
    """What the threads of one pool share: their outermost function."""
    if actor.shape.python:
        outermost = [frame for frame in actor.frames if frame.python][-4:]
    else:
        outermost = [actor.frames[index] for index in actor.shape.own[-1:]]
    return tuple(frame.function or frame.entry or frame.address for frame in outermost)


RULE = Rule("pool-starvation", Tier.POOL_AND_PYTHON, __doc__, EXAMPLE, search=search)
