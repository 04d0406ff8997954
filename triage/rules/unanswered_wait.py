"""Lead: an actor waits mid-task, and nothing is seen that would end the wait.

No thread at work is tied to what it waits for; timers and idle loops do not count. The answer may
have been lost, or its sender may be gone. It may also come from a signal handler, from a thread
that is not shown, or much later.

Find who should answer, and check that every path does.
"""

from triage.explain import phrases
from triage.explain.case import Case
from triage.explain.examples import UNLOCK_ON_EVERY_PATH
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS
from triage.names import listed
from triage.rules.exit_blocked import EXAMPLES as STOPPING

EXAMPLES: Examples = {
    "C++": """
        if (!changed.wait_for(lock, 30s, ready)) throw std::runtime_error("no answer");
    """,
    "C": """
        if (pthread_cond_timedwait(&changed, &mutex, &deadline) == ETIMEDOUT) return -1;
    """,
    "Rust": """
        let reply = replies.recv_timeout(Duration::from_secs(30))?;
    """,
    "Python": """
        if not ready.wait(timeout=30):
            raise TimeoutError("no answer")
    """,
}
FROM_A_THREAD: Examples = {
    "Python": """
        loop.call_soon_threadsafe(ready.set)   # asyncio's objects are not thread-safe
    """,
}
CAPTURE: Examples = {
    "a shell": """
        triage attach PID
    """,
}


def explain(case: Case) -> Claim:
    actor, duration = case.first, phrases.duration(case.first)
    if case.clues:
        joiner = case.outcome.resources[0].first
        return Claim(
            f"{case.at(joiner)}; {case.who()} {case.doing()} in {phrases.located(actor)}, and "
            "nothing is seen that would make it end.",
            f"tell {case.site()} to stop, and wake it, before {case.site(joiner)} waits for it.",
            STOPPING,
        )
    if case.outcome.shape == "overlooked":
        return Claim(
            f"{case.who()} is ready to go on in {phrases.located(actor)}, but its event loop "
            "sleeps: another thread has signalled it without waking the loop.",
            f"signal {case.site()} from other threads through loop.call_soon_threadsafe.",
            FROM_A_THREAD,
        )
    resource = case.graph.waits.get(actor)
    what = f"for {case.wanted()} " if resource and actor.kind != "unknown" else ""
    if actor.awaited:
        what = case.doing().removeprefix("waits ") + " "
    elif actor.sleeps:
        what = f"for {phrases.noun(actor)}, with a timeout, "
    if actor.kind == "collective":
        what = f"in {phrases.noun(actor)}, "
    seen = (
        f"{case.crowd('wait')} {what}{'in' if actor.kind != 'collective' else 'from'} "
        f"{phrases.located(actor)}"
    )
    seen += f", for {duration} so far" if duration else ""
    if actor.kind in LOCKS or actor.kind == "gil":
        holder = "the GIL's holder" if actor.kind == "gil" else "its holder"
        whole = case.graph.process_of(actor).facts.complete
        lack = f"the stacks do not show {holder}" if whole else f"{holder} is not in this dump"
        if (reading := actor.thread.reading) and reading.peers:
            lack = f"process {listed([str(pid) for pid in reading.peers])} has it"
        fix = f"find where else {case.wanted()} is taken, and release it there on every path."
        if actor.kind == "gil":
            return Claim(
                f"{seen}; {lack}.", "capture every thread, to see which one keeps the GIL.", CAPTURE
            )
        return Claim(f"{seen}; {lack}.", fix, UNLOCK_ON_EVERY_PATH)
    if actor.kind in ("unknown", "collective", "child", "worker", "join"):
        fix = f"capture every thread and process, to see what {case.site()} waits for."
        return Claim(f"{seen}; nothing here shows what would end that wait.", fix, CAPTURE)
    if actor.sleeps:
        fix = f"make sure that every path answers {case.site()}, and have it give up in the end."
        return Claim(f"{seen}; if it then waits again, nothing is seen that would answer.", fix)
    return Claim(
        f"{seen}; nothing is seen that would end that wait.",
        f"make sure that every path answers {case.site()}, and give its wait a timeout so that a "
        "miss shows.",
    )


RULE = Rule("unanswered-wait", __doc__, EXAMPLES, explain, ("unanswered", "overlooked"))
