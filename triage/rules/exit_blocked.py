"""Exit, an exit handler or a static destructor waits for a thread that waits for work.

The worker is never told to stop, or a flag is set and nobody wakes it to look. Python joins every
thread that is not a daemon, and destroying a condition variable waits for its waiters, so the join
need not be in the source.

Tell the worker to stop, wake it, and then join it.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "C++": """
        { std::lock_guard lock(mutex); stopping = true; }
        changed.notify_all();   // and its wait tests `stopping`
        worker.join();
    """,
    "C": """
        pthread_mutex_lock(&mutex);
        stopping = 1;
        pthread_cond_broadcast(&changed);   // and its wait tests `stopping`
        pthread_mutex_unlock(&mutex);
        pthread_join(worker, NULL);
    """,
    "Rust": """
        drop(self.sender.take());   // its recv then returns an error
        worker.join().unwrap();
    """,
    "Python": """
        jobs.put(None)   # and the worker returns on None
        worker.join()    # before the program's end
    """,
}


def explain(case: Case) -> Claim | None:
    leaver = next((actor for actor in case.actors if actor.is_exiting), None)
    others = [actor for actor in case.actors if actor is not leaver]
    joins_child = leaver and leaver.kind == "child" and case.signalled and case.signalled.idle
    should_stop_it = case.with_relation("exit") or joins_child
    if leaver is None or not others or not should_stop_it or case.kinds & LOCKS:
        return None
    worker = others[0]
    where = f" in {case.site(leaver)}" if leaver.stack.own else ""
    stage = "exit" if leaver.stack.has("exiting", "before-finalizing") else "a destructor"
    if worker.awaited and leaver.stack.python and not where:
        return Claim(
            f"exit {case.may('waits')} for {case.who(worker)}, which is not a daemon and "
            f"{case.doing(worker)} in {case.site(worker)}.",
            Fix(
                "tell {worker} to stop before the main program ends, or start it with "
                "daemon=True. An atexit handler is too late: those run after this wait.",
                worker=case.site(worker),
            ),
            editing=worker,
        )
    return Claim(
        f"{stage} {case.may('waits')}{where} for {case.who(worker)}, which {case.doing(worker)} in "
        f"{case.site(worker)} and has not been woken to stop.",
        Fix(
            "tell {worker} to stop, and wake it, before {leaver} waits for it.",
            worker=case.site(worker),
            leaver=case.site(leaver) if where else "the program's exit",
        ),
        editing=worker,
    )


RULE = Rule("exit-blocked", __doc__, EXAMPLES, explain)
