"""Every thread waits without a timeout, and nobody is left to signal.

The signal came before the wait, or its sender has gone. A dump cannot rule out a signal handler or
another process, so from a dump this is at most `possible`.

Keep the state in a variable under the mutex, and wait in a loop that tests it.
"""

from collections.abc import Iterator

from triage.analysis.graph import WaitGraph
from triage.analysis.groups import doing
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    { std::lock_guard lock(mutex); ready = true; } changed.notify_one();
    changed.wait(lock, [] { return ready; });   // returns at once if it came late
"""
_AWAITS_SIGNAL = ("condition", "future", "semaphore", "barrier", "python-wait", "futex")


def search(graph: WaitGraph) -> Iterator[Claim]:
    for process, actors in zip(graph.snapshot.processes, graph.actors, strict=True):
        if not process.complete or process.stopped or actors[0].ref.process in graph.with_wakers:
            continue
        if any(actor in graph.stuck or len(actor.frames) == 1 for actor in actors):
            continue
        waiting = [a for a in actors if a.kind in _AWAITS_SIGNAL and not a.shape.idle]
        waiting = waiting or [actor for actor in actors if actor.kind in _AWAITS_SIGNAL]
        # sem_post is what a signal handler may call, so a daemon can idle like this.
        by_handler = process.handlers and any(
            a.kind != "future" and graph.is_main(a) for a in waiting
        )
        if not waiting or all(actor.shape.idle for actor in actors) or by_handler:
            continue
        first = waiting[0]
        sure = (
            process.origin != "dump" and not process.handlers and not any(a.active for a in actors)
        )
        yield Claim(
            f"{graph.label(first)} {doing(first)} in {first.site}, and every other thread waits "
            "too, so nobody is left to wake it.",
            f"wait in {first.site} in a loop that tests the state, and signal on every path "
            "that changes it.",
            actors=list({id(actor.kin): actor for actor in reversed(waiting)}.values())[::-1],
            queued=[actor for actor in actors if actor.kind == "join"],
            confidence="likely" if sure else "possible",
            evidence=["Inferred: no thread runs, sleeps, does I/O or waits with a timeout."],
        )


RULE = Rule("lost-wakeup", Tier.FALLBACK, __doc__, EXAMPLE, search=search)
