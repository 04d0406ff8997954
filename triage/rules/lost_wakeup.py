"""A thread waits without a timeout, and nobody is left to signal.

The signal came before the wait, or its sender has gone. A dump cannot rule out a signal handler or
another process, so from a dump this is at most `possible`. While a timer or a loop can still run,
the same wait is an `unanswered-wait` lead.

Keep the state in a variable under the mutex, and wait in a loop that tests it.
"""

from triage.analysis.actors import Actor
from triage.explain.case import Case
from triage.explain.fix import Fix, Part
from triage.explain.rule import KNOTS, Claim, Examples, Rule
from triage.model.kinds import JOINS, TRAITS

EXAMPLES: Examples = {
    "C++": """
        { std::lock_guard lock(mutex); ready = true; } changed.notify_one();
        changed.wait(lock, [] { return ready; });   // returns at once if it came late
    """,
    "C": """
        pthread_mutex_lock(&mutex);
        while (!ready) pthread_cond_wait(&changed, &mutex);   // skipped if it came late
    """,
    "Rust": """
        let guard = changed.wait_while(guard, |state| !state.ready).unwrap();
    """,
    "Python": """
        with changed:
            changed.wait_for(lambda: ready)   # returns at once if it came late
    """,
}


TASK_DONE: Examples = {
    "Python": """
        try:
            handle(item)
        finally:
            queue.task_done()   # also after `continue`, `return` or an exception
    """,
}
TELL_FIRST: Examples = {
    "Python": """
        jobs.put(None)   # one for each worker, which returns on it; or stop.set()
        worker.join()
    """,
}
GIVE_UP: Examples = {
    "C": """
        for (int tries = 0; !done; tries++) { assert(tries < MOST_TRIES); sleep(1); }
    """,
    "Python": """
        if not done.wait(timeout=30):   # an Event, in place of the loop
            raise TimeoutError("no answer")
    """,
}


def _joins_queue(actor: Actor) -> bool:
    return actor.awaited.ended_by == "task_done" if actor.awaited else actor.stack.has("drains")


def _free_yet_awaited(case: Case, waiter: Actor) -> Claim:
    """The lock or the semaphore has lost a wake-up itself."""
    site = case.site(waiter)
    summary = (
        f"{case.who(waiter)} {case.doing(waiter)} in {site}, from {case.users_call(waiter)}, "
        "though "
        f"it is free: a wake-up {case.may('was')} lost."
    )
    if not waiter.thread.task:
        return Claim(
            summary,
            Fix("have {site} pass a wake-up on if it leaves without using it.", site=site).blaming(
                site
            ),
            "",
        )
    fix = Fix(
        "have {site} pass the wake-up on when a waiter that was woken is cancelled.", site=site
    )
    return Claim(
        summary,
        fix.blaming(
            site, Fix("cancel no task that waits for it, and use it from one thread only.")
        ),
        "",
    )


def _of_objects(case: Case) -> Claim | None:
    if free := case.at_free_lock:
        return _free_yet_awaited(case, free)
    if joiner := next(filter(_joins_queue, case.actors), None):
        candidates = (clue.actor for clue in case.graph.supported(case.graph.waits[joiner]))
        workers = [actor for actor in candidates if actor and actor.idle]
        where: Part = case.site(workers[0]) if workers else "its worker"
        return Claim(
            f"{case.wait(joiner)}, but {where} waits for the next item, and {case.may('has')} "
            "skipped task_done for an earlier one.",
            Fix(
                "in {where}, call task_done once for every item that it gets, on every path.",
                where=where,
            ),
            TASK_DONE,
        )
    if (waiter := case.signalled) and (feeder := case.joining_feeder) and waiter.idle:
        return Claim(
            f"{case.wait(waiter)}, while {case.site(feeder)} waits for it to end and "
            f"{case.may('has')} nothing more to send.",
            Fix(
                "in {feeder}, send every worker an end marker of its own before the wait.",
                feeder=case.site(feeder),
            ),
            TELL_FIRST,
        )
    waiter, joiner = case.signalled, case.waiter_of(*JOINS)
    if waiter and joiner:
        return Claim(
            f"{case.wait(waiter)}, which {case.site(joiner)} {case.may('provides')} only after it "
            "has waited for that very worker.",
            Fix(
                "in {joiner}, tell {waiter} to go on or stop before the wait.",
                joiner=case.site(joiner),
                waiter=case.site(waiter),
            ),
            TELL_FIRST,
        )
    return None


def explain(case: Case) -> Claim | None:
    if claim := _of_objects(case):
        return claim
    if case.outcome.shape == "cycle" and len(case.objects) > 1 and not case.signalled:
        return None  # they wait for each other
    only_signals = all(TRAITS[kind].signalled or kind in ("join", "task") for kind in case.kinds)
    if case.outcome.shape == "cycle" and not only_signals:
        return None
    first = min(case.actors, key=lambda actor: (actor.kind == "join", actor.idle))
    if first.kind == "spin":
        return Claim(
            f"{case.who(first)} polls in {case.site(first)} for a change that no thread "
            f"{case.may('is')} left to make.",
            Fix(
                "find what should end the loop in {first}: the thread or process that would "
                "do it is blocked or gone.",
                first=case.site(first),
            ),
            GIVE_UP,
            first,
        )
    return Claim(
        f"{case.at(first)}, and {'no thread is' if case.sure else 'there may be no thread'} left "
        "to wake it.",
        Fix(
            "signal on every path that changes the state which {first} waits for. With a "
            "bare condition, also test that state in a loop around the wait.",
            first=case.site(first),
        ),
        editing=first,
    )


RULE = Rule("lost-wakeup", __doc__, EXAMPLES, explain, KNOTS)
