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
from triage.explain.fix import Fix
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
    if actor.kind == "unknown" and actor.thread.is_overdue:
        return _overdue(case)
    if actor.stack.has("kernel", "any-handle") and actor.kind in ("unknown", "futex"):
        fix = Fix("capture the program's own stacks, of every thread, to see who should end it.")
        return Claim(f"{seen}; these frames do not show what would end that wait.", fix, "")
    if actor.kind in LOCKS or actor.kind == "gil":
        return _no_holder(case, seen)
    if actor.kind in ("unknown", "system-call", "collective", "child", "worker", "join"):
        fix = Fix("capture every thread and process, to see what that call waits for.")
        return Claim(f"{seen}; nothing here shows what would end that wait.", fix, CAPTURE)
    if actor.stack.closer is not None and not actor.awaited:
        return _closing(case, seen)
    is_bounded = case.has_timeout(actor)
    if (answerer := _likeliest_to_answer(case)) is not None:
        summary = (
            f"{seen}; {case.who(answerer)} may be the one to end that wait, and "
            f"{case.doing(answerer)} in {case.located(answerer)}."
        )
        if is_bounded:
            return Claim(
                summary,
                Fix("find out what keeps {answerer} from answering.", answerer=case.site(answerer)),
                "",
            )
        fix = Fix(
            "find out what keeps {answerer} from answering, and give the wait in {site} a timeout.",
            answerer=case.site(answerer),
            site=case.site(),
        )
        return Claim(summary, fix)
    if actor.sleeps or is_bounded:
        fix = Fix(
            "make sure that every path answers {site}, and have it give up in the end.",
            site=case.site(),
        )
        return Claim(f"{seen}; if it then waits again, nothing is seen that would answer.", fix, "")
    fix = Fix(
        "make sure that every path answers {site}, and give its wait a timeout so that a miss "
        "shows.",
        site=case.site(),
    )
    return Claim(f"{seen}; nothing is seen that would end that wait.", fix)


def _overdue(case: Case) -> Claim:
    site, caller = case.site(), case.users_call()
    called = "" if site == caller else f", called from {caller}"
    return Claim(
        f"{case.who()} was in {case.located()}{called} when its time ran out. Python's frames do "
        "not show whether it waited or computed.",
        Fix("see what the line in {caller} calls, and attach while it hangs.", caller=caller),
        CAPTURE,
    )


def _closing(case: Case, seen: str) -> Claim:
    closer = case.place(case.first, case.first.stack.closer)
    fix = Fix(
        "close or stop whatever {site} waits for before {closer} is reached, also when an error "
        "leads there; or have {closer} do that itself.",
        closer=closer,
        site=case.site(),
    )
    return Claim(
        f"{seen}. It was called by {closer}, which cannot finish while something that it closes "
        "is still in use.",
        fix,
        "",
    )


def _likeliest_to_answer(case: Case) -> Actor | None:
    clues = (clue for resource in case.outcome.resources for clue in case.graph.best[resource])
    linked = (clue.actor for clue in clues if clue.is_link and clue.actor is not case.first)
    # That its own event loop could, says nothing of where to look.
    task = case.first.thread.task
    others = (actor for actor in linked if actor and not (task and actor.thread.tid == task.loop))
    return min(others, key=lambda actor: not actor.stack.work, default=None)


def _what_was_seen(case: Case) -> str:
    actor, place = case.first, case.located(case.first)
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
        f"{case.at(joiner)}; {case.who()} {case.doing()} in {case.located(case.first)}, and "
        "nothing is seen that would make it end.",
        Fix(
            "tell {site} to stop, and wake it, before {joiner} waits for it.",
            site=case.site(),
            joiner=case.site(joiner) if joiner.stack.own else "the program's exit",
        ),
        STOPPING,
    )


def _overlooked(case: Case) -> Claim:
    return Claim(
        f"{case.who()} is ready to go on in {case.located(case.first)}, but its event loop "
        "sleeps: another thread has signalled it without waking the loop.",
        Fix(
            "signal {site} from other threads through loop.call_soon_threadsafe.", site=case.site()
        ),
        FROM_A_THREAD,
    )


def _asleep_in_stage(case: Case) -> Claim:
    actor = case.first
    sleeps = f"{case.who()} sleeps in {case.located(actor)}"
    if (handler := actor.stack.signal_frame) is None:
        return Claim(
            f"{sleeps}, in the middle of something that others expect it to finish.",
            Fix(
                "find what {site} is polling for, and have it give up in the end.", site=case.site()
            ),
        )
    interrupted = next((index for index in actor.stack.own if index > handler), None)
    where = "" if interrupted is None else f", which interrupted {actor.name_at(interrupted)}"
    return Claim(
        f"{sleeps}, in a signal handler{where}. If the signal was a fault, it has crashed there.",
        Fix(
            "have {site} return or end the process; if it handles a fault, debug that.",
            site=case.site(),
        ),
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
        fix = Fix("capture every thread, to see which one keeps the GIL.")
        return Claim(f"{seen}; {lack}.", fix, CAPTURE)
    fix = Fix(
        "find where else {lock} is taken, and release it there on every path.", lock=case.wanted()
    )
    return Claim(f"{seen}; {lack}.", fix, UNLOCK_ON_EVERY_PATH)


RULE = Rule("unanswered-wait", __doc__, EXAMPLES, explain, ("unanswered", "overlooked", "sleep"))
