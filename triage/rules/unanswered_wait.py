"""Lead: an actor waits mid-task, and nothing is seen that would end the wait.

No fact links a thread at work to what it waits for, and a guess clears nobody. The answer may
have been lost, or its sender may be gone. It may also come from a signal handler, from a thread
that is not shown, or much later.

Find who should answer, and check that every path does.
"""

from triage.analysis.actors import Actor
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
DIE_OF_IT: Examples = {
    "C": """
        signal(number, SIG_DFL);   // at the end of a fault's handler,
        raise(number);             // so that the process dies and leaves a core
    """,
}


def explain(case: Case) -> Claim:
    if case.clues:
        return _never_ends(case)
    if case.outcome.shape == "overlooked":
        return _overlooked(case)
    if case.outcome.shape == "sleep":
        return _asleep_in_stage(case)
    actor, seen = case.first, _what_was_seen(case)
    if actor.kind in LOCKS or actor.kind == "gil":
        return _no_holder(case, seen)
    if actor.kind in ("unknown", "system-call", "collective", "child", "worker", "join"):
        fix = f"capture every thread and process, to see what {case.site()} waits for."
        return Claim(f"{seen}; nothing here shows what would end that wait.", fix, CAPTURE)
    if (awaited_actor := _likeliest_to_answer(case)) is not None:
        who, site = case.who(awaited_actor), case.site(awaited_actor)
        return Claim(
            f"{seen}; {who} may be the one to end that wait, and {case.doing(awaited_actor)} in "
            f"{phrases.located(awaited_actor)}.",
            f"find out what keeps {site} from answering, and give the wait in {case.site()} a "
            "timeout.",
        )
    if actor.sleeps:
        fix = f"make sure that every path answers {case.site()}, and have it give up in the end."
        return Claim(f"{seen}; if it then waits again, nothing is seen that would answer.", fix)
    return Claim(
        f"{seen}; nothing is seen that would end that wait.",
        f"make sure that every path answers {case.site()}, and give its wait a timeout so that a "
        "miss shows.",
    )


def _likeliest_to_answer(case: Case) -> Actor | None:
    clues = (clue for resource in case.outcome.resources for clue in case.graph.best[resource])
    linked = (clue.actor for clue in clues if clue.is_link and clue.actor is not case.first)
    return next(linked, None)


def _what_was_seen(case: Case) -> str:
    actor, place = case.first, phrases.located(case.first)
    if actor.kind == "collective":
        what = f"in {phrases.noun(actor)}, from {place}"
    elif actor.kind == "system-call":
        what = f"in {phrases.noun(actor)}, in {place}"
    elif actor.awaited:
        what = f"{case.doing().removeprefix('waits ')} in {place}"
    elif actor in case.graph.waits and actor.kind != "unknown":
        what = f"for {case.wanted()}{' (with a timeout)' if actor.timed else ''} in {place}"
    else:
        what = f"in {place}"
    duration = phrases.duration(actor)
    return f"{case.crowd('wait')} {what}" + (f", for {duration} so far" if duration else "")


def _never_ends(case: Case) -> Claim:
    joiner = case.outcome.resources[0].first
    return Claim(
        f"{case.at(joiner)}; {case.who()} {case.doing()} in {phrases.located(case.first)}, and "
        "nothing is seen that would make it end.",
        f"tell {case.site()} to stop, and wake it, before {case.site(joiner)} waits for it.",
        STOPPING,
    )


def _overlooked(case: Case) -> Claim:
    return Claim(
        f"{case.who()} is ready to go on in {phrases.located(case.first)}, but its event loop "
        "sleeps: another thread has signalled it without waking the loop.",
        f"signal {case.site()} from other threads through loop.call_soon_threadsafe.",
        FROM_A_THREAD,
    )


def _asleep_in_stage(case: Case) -> Claim:
    actor = case.first
    sleeps = f"{case.who()} sleeps in {phrases.located(actor)}"
    if (handler := actor.stack.signal_frame) is None:
        return Claim(
            f"{sleeps}, in the middle of something that others expect it to finish.",
            f"find what {case.site()} is polling for, and have it give up in the end.",
        )
    interrupted = next((index for index in actor.stack.own if index > handler), None)
    where = "" if interrupted is None else f", which interrupted {actor.name_at(interrupted)}"
    return Claim(
        f"{sleeps}, in a signal handler{where}. If the signal was a fault, it has crashed there.",
        f"have {case.site()} return or end the process; if it handles a fault, debug that.",
        DIE_OF_IT,
    )


def _no_holder(case: Case, seen: str) -> Claim:
    actor = case.first
    holder = "the GIL's holder" if actor.kind == "gil" else "its holder"
    if (reading := actor.thread.reading) and reading.peers:
        lack = f"process {listed([str(pid) for pid in reading.peers])} has it"
    elif case.graph.process_of(actor).facts.complete:
        lack = f"the stacks do not show {holder}"
    else:
        lack = f"{holder} is not in this dump"
    if actor.kind == "gil":
        fix = "capture every thread, to see which one keeps the GIL."
        return Claim(f"{seen}; {lack}.", fix, CAPTURE)
    fix = f"find where else {case.wanted()} is taken, and release it there on every path."
    return Claim(f"{seen}; {lack}.", fix, UNLOCK_ON_EVERY_PATH)


RULE = Rule("unanswered-wait", __doc__, EXAMPLES, explain, ("unanswered", "overlooked", "sleep"))
