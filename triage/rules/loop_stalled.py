"""Lead: a blocking call holds up an event loop, and so every task on it.

A coroutine or a greenlet calls something that does not yield: a synchronous HTTP client or database
driver, or `time.sleep`. Until that returns, the loop serves nobody, not even a health check.

Await an asynchronous version of the call, or run it in a thread.
"""

from triage.explain import phrases, requests
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.names import actors_counted

EXAMPLES: Examples = {
    "Python": """
        reply = await asyncio.to_thread(${site:blocking_call}, ...)   # the loop goes on meanwhile
    """,
}


def explain(case: Case) -> Claim | None:
    actor = case.first
    if not actor.thread.in_task or case.clues:
        return None
    tasks = [task.thread for task in case.graph.process_of(actor).tasks_of(actor)]
    if not (tasks or actor.thread.request):
        return None
    request, site = actor.thread.request, case.users_call()
    who = phrases.request_name(request) if request else case.who()
    duration = phrases.duration(actor)
    blocks = f"has blocked its event loop for {duration}" if duration else "blocks its event loop"
    is_for_peer = case.outcome.shape == "silence" or actor.thread.query
    doing = f"waits for {requests.peer_of(case, actor)}" if is_for_peer else case.doing()
    others = f"{actors_counted(tasks, 'other ')} and " if tasks else ""
    summary = (
        f"{who} {blocks}: it {doing} in {case.located(actor)}. That holds up {others}every new "
        "connection."
    )
    if query := actor.thread.query:
        summary += requests.about_query(case, query)
    if not actor.stack.has("event-loop"):  # a greenlet has none of its loop's frames
        fix = Fix(
            "make the call in {site} cooperative: monkey-patch before anything is imported, and "
            "run what cannot be patched in gevent's thread pool.",
            site=site,
        )
        return Claim(summary, fix, "", names_request=True)
    fix = Fix("run the blocking call in {site} in a thread, or await an async one.", site=site)
    return Claim(summary, fix, names_request=True)


RULE = Rule("loop-stalled", __doc__, EXAMPLES, explain, ("silence", "sleep", "unanswered"))
