"""Lead: a request or a job in flight waits for a peer.

It has sent a statement to a database, or a call to another service, and no answer has come. Each
such request keeps a worker or a connection, so a few of them stop the whole service.

Look at the peer, and give the call a timeout.
"""

from triage.analysis.requests import awaited_jobs
from triage.explain import phrases, requests
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "Python": """
        response = client.get(url, timeout=5)   # shorter than what your own client waits
    """,
}


def explain(case: Case) -> Claim | None:
    actor = case.first
    request, query = actor.thread.request, actor.thread.query
    is_for_peer = query or awaited_jobs(actor) or case.outcome.shape != "unanswered"
    if not ((request or query) and is_for_peer) or case.clues or actor.kind in ("disk", "device"):
        return None
    who = phrases.request_name(request) if request else case.who()
    duration, site = phrases.duration(actor), case.users_call()
    waits = f"has waited {duration}" if duration else "waits"
    place = f"{site} ({site.location})" if site.location else str(site)
    others = requests.others_held_up(case)
    if actor.kind == "sleep":
        fix = Fix("find what {site} is polling for, and have it give up in the end.", site=site)
        slept = f"has slept or polled for {duration}" if duration else "sleeps"
        return Claim(f"{who} {slept} in {place}.{others}", fix, "", names_request=True)
    peer = "another job" if awaited_jobs(actor) else requests.peer_of(case, actor)
    summary = f"{who} {waits} for {peer}, in {place}."
    if query:
        summary += requests.about_query(case, query) + others
        return Claim(summary, requests.for_query(case, query), "", names_request=True)
    if awaited_jobs(actor):
        fix = Fix(
            "check that a worker takes from the queue that {site} sends its job to.", site=site
        )
        return Claim(summary + others, fix, "", names_request=True)
    if case.has_timeout(actor):
        fix = Fix(
            "find out why that peer does not answer {site}, and shorten its timeout.", site=site
        )
    else:
        fix = Fix(
            "find out why that peer does not answer, and give the call in {site} a timeout.",
            site=site,
        )
    return Claim(summary + others, fix, names_request=True)


RULE = Rule("stuck-request", __doc__, EXAMPLES, explain, ("silence", "sleep", "unanswered"))
