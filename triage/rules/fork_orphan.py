"""A forked child waits for a lock that a thread of its parent held.

`fork` copies every lock but only the calling thread. A lock that another thread held at that
moment stays locked in the child for ever.

Start children with `posix_spawn` or multiprocessing's `spawn`, fork before any thread starts, or
take the lock around the fork with `pthread_atfork`.
"""

from collections.abc import Iterator

from triage.analysis.graph import Actor, Knot, WaitGraph
from triage.model import Confidence
from triage.rules.phrases import lock_name
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    pthread_atfork(lock_log, unlock_log, unlock_log);   // before, in the parent, in the child
    multiprocessing.set_start_method("spawn")           # Python
"""


def explain(knot: Knot) -> Claim | None:
    actor, wanted, hold = knot.actors[0], knot.resources[0], knot.self_held
    if wanted.fate == "parent":
        read = (
            f"Read: its owner, thread {wanted.owner_tid}, is not in this process, which was forked."
        )
        return _claim(actor, None, read)
    unexplained = hold and hold.frame is None and hold.confidence != "proven"
    if unexplained and actor.kind != "python-lock" and (reason := _forked(knot.graph, actor)):
        return _claim(actor, None, f"Inferred: {reason}.")
    return None


def search(graph: WaitGraph) -> Iterator[Claim]:
    for actor in graph.one_of_each():
        wanted = actor.wants
        if not (actor.blocked_on_lock and wanted) or wanted.fate:
            continue
        if any(hold.frame is not None or hold.confidence == "proven" for hold in wanted.holds):
            continue
        alone = len(graph.actors[actor.ref.process]) == 1
        inheritable = wanted.library_lock or actor.kind != "python-lock"
        if alone and inheritable and (reason := _forked(graph, actor)):
            process = graph.process_of(actor)
            sure = process.complete and (process.forked or process.pid == actor.thread.tid)
            yield _claim(actor, "likely" if sure else "possible", f"Inferred: {reason}.")


def _forked(graph: WaitGraph, actor: Actor) -> str | None:
    process = graph.process_of(actor)
    if process.forked or actor.has("forked-child"):
        return "this process was forked and has not called exec"
    if process.complete and len(process.threads) == 1 and actor.has("thread-root"):
        return "the only thread did not begin in main, which is how a forked child looks"
    return None


def _claim(actor: Actor, confidence: Confidence | None, evidence: str) -> Claim:
    return Claim(
        f"{actor.site}, in a forked child, waits for {lock_name(actor)}, which a thread of the "
        "parent held at the fork.",
        f"spawn the child instead of forking, or hold {lock_name(actor)} across the fork with "
        "pthread_atfork.",
        actors=[actor],
        confidence=confidence,
        evidence=[evidence],
    )


RULE = Rule("fork-orphan", Tier.FORK_AND_EXIT, __doc__, EXAMPLE, explain, search)
