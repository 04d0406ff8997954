"""The thread, task or process that would answer has died or left.

Threads wait for a result or at a barrier, and no thread at work is tied to it. The worker ended on
an exception or an early return, before it answered or arrived. A timer or an idle loop could still
be the one that answers, so beside those this is `possible`.

Answer on every path, and pass a failure on to whoever waits.
"""

from triage.kinds import TRAITS
from triage.rules.case import Case
from triage.rules.rule import KNOTS, Claim, Examples, Rule, Tier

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
            step.abort()   # the others get BrokenBarrierError
            raise
    """,
}


def explain(case: Case) -> Claim | None:
    # A reader that has the only write end of its queue's pipe has outlived every writer.
    last_writer = case.self_held and case.kinds == {"pipe-read"} and case.first.stack.has("fetch")
    unanswered = case.outcome.shape == "orphan" and all(TRAITS[kind].owed for kind in case.kinds)
    if not (last_writer or unanswered):
        return None
    site, gone = case.site(), "has" if case.sure else "may have"
    if case.kinds == {"barrier"}:
        return Claim(
            f"{case.crowd('wait')} at a barrier in {site}, and a thread that should arrive {gone} "
            "died or left.",
            f"keep every thread of {site} arriving at the barrier in every round, also after it "
            "fails; or have it drop out or abort, where the barrier allows that.",
            BARRIER,
        )
    return Claim(
        f"{case.crowd('wait')} in {site} for a result, and the thread that would give it {gone} "
        "died, left or never started.",
        f"have the worker that {site} waits for answer on every path, also when it fails.",
    )


RULE = Rule("dead-worker", Tier.WORK, __doc__, EXAMPLES, explain, KNOTS)
