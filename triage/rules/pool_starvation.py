"""Every worker of a pool waits for work that is queued on that pool.

A task that submits another and waits for it keeps its worker. Once all workers do so, nobody is
left to run the queue. It shows up under load, or with a smaller pool. A Celery or Dask job that
waits for another does the same, and so does a server that sends a request to itself.

Do not wait inside a task: chain the work, run it inline, or give it a pool of its own.
"""

from triage.analysis.requests import awaited_jobs, fellow_workers
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import TRAITS
from triage.names import counted

EXAMPLES: Examples = {
    "C++": """
        void index(Folder& folder) {
            for (auto& child : folder) index(child);   // inline, not pool.submit(...).get()
        }
    """,
    "C": """
        load_file(path);   // inline, not queued on the pool and waited for
    """,
    "Rust": """
        let page = fetch(url).await;   // not spawned and then waited for by blocking
    """,
    "Python": """
        def ${site:parent}():
            return [child(x) for x in items]   # inline, not pool.submit(child, x).result()
    """,
}
CHAIN: Examples = {
    "Python": """
        chain(first.s(), second.s()).delay()   # Celery: in place of second.delay().get()
        with worker_client() as client: ...    # Dask: gives up its thread while it waits
    """,
}
DIRECTLY: Examples = {
    "Python": """
        author = load_author(author_id)   # in place of a request to this same server
    """,
}


def _in_service(case: Case) -> Claim:
    actor, site = case.first, case.users_call()
    if awaited_jobs(actor):
        workers = fellow_workers(actor, case.graph.process_of(actor))
        who = f"all {len(workers)} workers wait" if workers[1:] else "the only worker waits"
        return Claim(
            f"{site} waits for a job that has not begun, and no worker is free to begin it: {who} "
            "like that.",
            Fix(
                "in {site}, do not wait for another job: chain the two, or run the second on a "
                "queue with workers of its own.",
                site=site,
            ),
            CHAIN,
        )
    reading = actor.thread.reading
    return Claim(
        f"{site} calls its own server at {reading.endpoint if reading else 'a socket'}, which has "
        "not begun that request. Every worker may be taken by one that waits like this.",
        Fix("in {site}, call the server's code directly, and not over the network.", site=site),
        DIRECTLY,
    )


def explain(case: Case) -> Claim | None:
    if case.outcome.shape == "starved":
        return _in_service(case)
    workers = list(dict.fromkeys(w for c in case.with_relation("pool") for w in c.resource.waiters))
    if case.objects:  # the pool was read, so its workers are known
        workers = list(dict.fromkeys(c.actor for c in case.with_relation("pool") if c.actor))
    if not workers or not all(TRAITS[kind].signalled or kind == "task" for kind in case.kinds):
        return None
    site = case.site(workers[0])
    return Claim(
        f"the pool's {counted(len(workers), 'worker')} {'all wait' if workers[1:] else 'waits'} "
        f"in {site} for work that "
        f"{'only this pool can run' if case.sure else 'may be queued on this same pool'}.",
        Fix(
            "in {site}, do not wait for work on the same pool: have the waiting thread run that "
            "work itself, or use another pool.",
            site=site,
        ),
        editing=workers[0],
    )


RULE = Rule("pool-starvation", __doc__, EXAMPLES, explain, ("cycle", "starved"))
