"""Each stage waits for room in, or an item from, a queue that only the next one serves.

Bounded queues that form a ring fill up together. Every stage then blocks while it passes an item
on, and none goes back to take one. Stacks do not show who drains a queue, so this is sure only when
no other thread can run.

Leave one queue of the ring unbounded, or have one stage keep what does not fit.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import JOINS

EXAMPLES: Examples = {
    "C++": """
        if (!next.try_push(item)) backlog.push_back(item);   // and go back to draining the input
    """,
    "C": """
        if (!queue_try_push(next, item)) backlog_add(item);   // and go back to draining the input
    """,
    "Rust": """
        let (back, from_next) = mpsc::channel();   // unbounded, where sync_channel was
    """,
    "Python": """
        feedback = queue.Queue()   # unbounded, where it had a maxsize
    """,
}


ONE_SIDE: Examples = {
    "Python": """
        requests.put(first_request)   # before the first get, or nothing ever goes round
        reply = replies.get()
    """,
}


def _of_objects(case: Case) -> Claim | None:
    needed = [actor.awaited.ended_by for actor in case.objects if actor.awaited]
    others = {actor.kind for actor in case.actors if actor not in case.objects}
    is_of_queues = all(a.awaited and a.awaited.is_queue for a in case.objects)
    if not (is_of_queues and others <= set(JOINS)) or "pipe-write" in case.kinds:
        return None
    if "get" in needed:  # some queue is full
        served = "queue {} served" if "put" in needed else "full queue {} drained"
        return Claim(
            f"{case.cycle()}: each {served.format(case.may('is'))} only by a stage that is itself "
            "blocked.",
            Fix(
                "make the put in {site} never block: leave that queue unbounded, or drain it "
                "while the items are fed in.",
                site=case.site(case.waiter_of("room")),
            ),
        )
    if needed.count("put") < 2 or case.signalled:
        return None
    return Claim(
        f"{case.cycle()}: each empty queue {case.may('is')} fed only by a stage that waits too.",
        Fix("have one of {sites} put before it gets, on every path.", sites=case.sites()),
        ONE_SIDE,
    )


def explain(case: Case) -> Claim | None:
    if case.objects:
        return _of_objects(case)
    if not case.with_relation("queue") or case.kinds != {"room"}:
        return None
    return Claim(
        f"{case.cycle()}: each queue {case.may('is')} drained only by a stage that is itself "
        "blocked.",
        Fix(
            "make one of the puts in {sites} never block: leave that queue unbounded, or "
            "keep what does not fit.",
            sites=case.sites(),
        ),
    )


RULE = Rule("queue-cycle", __doc__, EXAMPLES, explain)
