"""An event loop's thread blocks on something that only that loop can do.

A callback waits for a result that a later callback would give, joins a thread that calls back into
the loop, or takes a thread lock that a suspended task holds. The loop cannot get to any of them
until the callback returns.

Never block in a callback: await the result, or go on in another callback.
"""

from triage.analysis.actors import Actor
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "C++": """
        loop.post([=] { use(lookup(key)); });   // go on in a callback, and return to the loop
    """,
    "C": """
        loop_post(loop, on_lookup_done, request);   // go on in a callback, and return to the loop
    """,
    "Rust": """
        let token = state.lock().await;   // tokio::sync::Mutex; await it, never block
    """,
    "Python": """
        value = await lookup(key)                  # the coroutine itself,
        value = await asyncio.wrap_future(future)  # or a concurrent future; never .result()
    """,
}


ASYNC_LOCK: Examples = {
    "Python": """
        ${lock:lock} = asyncio.Lock()   # in place of threading.Lock
        async with ${lock:lock}:
            await refresh()
    """,
}
IN_A_THREAD: Examples = {
    "Python": """
        reply = await asyncio.to_thread(blocking_call, request)   # the loop goes on meanwhile
    """,
}


POLL: Examples = {
    "Python": """
        while not ready():
            await asyncio.sleep(0.1)   # the other tasks run meanwhile
    """,
}


def _of_asyncio(case: Case, loop: Actor) -> Claim:
    site, blocks = case.site(loop), f"{case.who(loop)} blocks its event loop in {case.site(loop)}"
    others = [actor for actor in case.actors if actor is not loop]
    holder = case.holder_for(loop)
    if loop.kind in LOCKS and holder.thread.task:
        taker, lock = case.taker(case.hold_on(loop)), case.wanted(loop)
        return Claim(
            f"{blocks} on {lock}, which {case.who(holder)} {case.may('holds')} over an await in "
            f"{taker}.",
            Fix(
                "make {lock} a lock that is awaited, such as asyncio.Lock; or release it in "
                "{taker} before the await.",
                lock=lock,
                taker=taker,
            ).blaming(taker, Fix("let one task get through that call before the others start.")),
            ASYNC_LOCK,
        )
    need = f"{case.who(others[0])} in {case.site(others[0])}" if others else "that loop"
    summary = f"{blocks}: it {case.doing(loop)}, which {case.may('needs')} {need} to run."
    if loop.awaited and loop.awaited.type == "Future":
        return Claim(
            summary, Fix("in {site}, await the result, and make its callers await too.", site=site)
        )
    if loop.stack.call.kind == "sleep":
        return Claim(
            summary, Fix("in {site}, await asyncio.sleep in place of time.sleep.", site=site), POLL
        )
    fix = Fix(
        "run the blocking call in {site} with asyncio.to_thread, or await an async one.", site=site
    )
    return Claim(summary, fix, IN_A_THREAD)


def explain(case: Case) -> Claim | None:
    loop = next((clue.actor for clue in case.with_relation("loop")), None)
    if loop and loop.thread.uses and (loop.awaited or "loop" in case.kinds):
        return _of_asyncio(case, loop)
    if loop and loop.kind not in LOCKS and not case.kinds & LOCKS:
        others = [actor for actor in case.actors if actor is not loop]
        need = (
            f"something that {'only' if case.sure else 'may need'} that loop{' can do' * case.sure}"
        )
        if others:
            need = (
                f"{case.who(others[0])}, which {case.may('needs')} that loop in "
                f"{case.site(others[0])}"
            )
        summary = (
            f"{case.who(loop)} blocks its event loop in {case.site(loop)}, waiting for {need}."
        )
    elif loop and case.self_held:
        summary = (
            f"{case.who()} blocks its event loop in {case.site()} on {case.wanted()}, which a "
            f"suspended task of that loop {case.may('holds')}."
        )
    else:
        return None
    return Claim(
        summary,
        Fix(
            "do not block in {loop}: return to the loop, and go on when the answer comes.",
            loop=case.site(loop),
        ),
        editing=loop,
    )


RULE = Rule("loop-blocked", __doc__, EXAMPLES, explain)
