"""The thread, task or process that would answer has died or left.

Threads wait for a result or at a barrier, and no thread at work is tied to it. The worker ended on
an exception or an early return, before it answered or arrived. A timer or an idle loop could still
be the one that answers, so beside those this is `possible`.

Answer on every path, and pass a failure on to whoever waits.
"""

from triage.analysis.actors import Actor
from triage.explain.case import Case
from triage.explain.examples import CLOSE_OURS
from triage.explain.fix import Fix
from triage.explain.places import Place
from triage.explain.rule import KNOTS, Claim, Examples, Rule
from triage.model.kinds import TRAITS
from triage.model.snapshot import Awaited

EXAMPLES: Examples = {
    "C++": """
        try { reply.set_value(work()); }
        catch (...) { reply.set_exception(std::current_exception()); }   // answered either way
    """,
    "C": """
        int status = work(request);
        complete(request, status);   // answered also when it failed
    """,
    "Rust": """
        let reply = replies.recv()?;   // fails once the worker is gone, if no other Sender lives
    """,
    "Python": """
        try:
            reply.set_result(work())
        except BaseException as error:
            reply.set_exception(error)   # answered either way
    """,
}
BARRIER: Examples = {
    "C++": """
        if (done) { step.arrive_and_drop(); return; }   // the others no longer wait for it
    """,
    "C": """
        if (!done) relax();              // skip the work,
        pthread_barrier_wait(&step);     // never the barrier
    """,
    "Rust": """
        if !done { relax(); }   // skip the work,
        step.wait();            // never the barrier
    """,
    "Python": """
        except BaseException:
            step.abort()   # also before an early return; the others get BrokenBarrierError
            raise
    """,
}


def _python(example: str) -> Examples:
    return {"Python": example}


SENTINEL = _python("""
    try:
        results.put(work())
    except BaseException as error:
        results.put(error)   # answered either way, and the reader raises it
""")
KEEP_DRAINING = _python("""
    try:
        handle(jobs.get())
    except Exception:
        log.exception("job failed")   # and go back for the next one
    finally:
        jobs.task_done()
""")
SET_ALWAYS = _python("""
    try:
        load()
    finally:
        ready.set()   # also when it failed; the waiter then checks the outcome
""")
EXECUTOR = _python("""
    with concurrent.futures.ProcessPoolExecutor() as pool:   # in place of multiprocessing.Pool
        results = list(pool.map(work, items))                # raises BrokenProcessPool
""")


def _use_an_executor(site: Place) -> Fix:
    return Fix(
        "in {site}, use concurrent.futures.ProcessPoolExecutor, which raises when a "
        "worker dies or a result cannot be read; then mend what failed.",
        site=site,
    )


def _of_object(case: Case, waiter: Actor, awaited: Awaited) -> Claim | None:
    has_cause = case.outcome.shape == "orphan" or case.graph.process_of(waiter).facts.task_raised
    # A worker that is back at its queue has not died, but skipped its task_done.
    wait = case.graph.waits[waiter]
    has_worker = any(clue.actor for clue in case.graph.supported(wait))
    has_skipped = awaited.ended_by == "task_done" and has_worker
    if not has_cause or has_skipped or waiter.kind in ("permit", "semaphore"):
        return None
    if awaited.kind == "condition" and not case.deaths:
        return None
    if awaited.kind in ("item", "pipe-read") and case.joining_feeder:
        return None  # the feeder lives, and has sent too few end markers
    site = case.site(waiter)
    signallers = [name for name in awaited.signallers or () if name != str(site).rpartition(".")[2]]
    worker = " or ".join(signallers[:3]) or "the worker"
    fate = (
        case.deaths[0] if case.deaths else f"{worker} {case.may('has')} died, left or never started"
    )
    summary = f"{case.wait(waiter)}, and nobody {case.may('is')} left to end that wait: {fate}."
    if waiter.kind == "worker":
        return Claim(summary, _use_an_executor(case.users_call(waiter)), EXECUTOR, waiter)
    if waiter.kind == "barrier":
        fix = Fix(
            "have a party that fails or leaves {site} early call abort() on the barrier.", site=site
        )
        return Claim(summary, fix, BARRIER, waiter)
    if awaited.type == "multiprocessing.Pipe":
        fix = Fix(
            "in {site}, close this process's copy of the child's end once it has started.",
            site=site,
        )
        return Claim(summary, fix, CLOSE_OURS, waiter)
    if awaited.ended_by in ("get", "task_done"):
        fix = Fix(
            "keep {worker} going after an item fails, and call task_done for each one.",
            worker=worker,
        )
        return Claim(summary, fix, KEEP_DRAINING, waiter)
    verb, example = {
        "put": ("put a result, an error or an end marker", SENTINEL),
        "set": ("set it", SET_ALWAYS),
    }.get(awaited.ended_by, ("answer", EXAMPLES))
    fix = Fix("have {worker} {verb} on every path, also when it fails.", worker=worker, verb=verb)
    return Claim(summary, fix, example, waiter)


def explain(case: Case) -> Claim | None:
    if (waiter := case.signalled) and waiter.awaited:
        return _of_object(case, waiter, waiter.awaited)
    # A reader that has the only write end of its queue's pipe has outlived every writer.
    last_writer = case.self_held and case.kinds == {"pipe-read"} and case.first.stack.has("fetch")
    others = case.graph.process_of(case.first).relevant
    if case.first.stack.has("drains") and any(a.idle and a.stack.has("fetch") for a in others):
        return None  # its worker is back at the queue
    if case.kinds == {"worker"} and case.absence == "exited":
        summary = (
            f"{case.at()}, but every worker is idle: one {case.may('has')} died with its task."
        )
        return Claim(summary, _use_an_executor(case.users_call()), EXECUTOR)
    unanswered = case.outcome.shape == "orphan" and all(TRAITS[kind].owed for kind in case.kinds)
    if not (last_writer or unanswered):
        return None
    site, gone = case.site(), "has" if case.sure else "may have"
    if case.kinds == {"barrier"}:
        return Claim(
            f"{case.crowd('wait')} at a barrier in {site}, and a thread that should arrive {gone} "
            "died or left.",
            Fix(
                "keep every thread of {site} arriving at the barrier in every round, also "
                "after it fails; or have it drop out or abort, where the barrier allows that.",
                site=site,
            ),
            BARRIER,
        )
    return Claim(
        f"{case.crowd('wait')} in {site} for a result, and the thread that would give it {gone} "
        "died, left or never started.",
        Fix(
            "have the worker that {site} waits for answer on every path, also when it fails.",
            site=site,
        ),
    )


RULE = Rule("dead-worker", __doc__, EXAMPLES, explain, KNOTS)
