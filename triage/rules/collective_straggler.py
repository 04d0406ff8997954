"""Ranks wait in a collective for one that is blocked elsewhere, or has gone.

The waiting ranks are healthy, though they are the ones that print a timeout. The one to look at has
not arrived. If it has a deadlock of its own, that is reported first. A live rank that is still
working is slow, and no finding. In the files of a dead job the two look alike, so this is a lead.

Fix what holds up the late rank.
"""

from triage.analysis.actors import Actor
from triage.explain import phrases, ranks
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "a shell": """
        triage attach PID   # on the machine of the rank that is late
    """,
}
RELEASE_FIRST = """
    with lock:
        save()
    dist.barrier()   # with nothing held that another rank needs
"""


def explain(case: Case) -> Claim:
    graph, outcome = case.graph, case.outcome
    waiter = next(a for a in reversed(case.actors) if a.kind in ("collective", "device"))
    wait = graph.waits.get(waiter)
    gpus = [actor for actor in outcome.everyone if actor.kind == "device"]
    opening = ranks.waiting(graph, wait.waiters if wait else gpus)
    if wait and len(case.actors) == 1:
        return _nobody_absent(case, opening)
    late = [case.first, *(actor for actor in outcome.late if actor is not case.first)]
    who = ranks.named(graph, late)
    subject = "which" if len(late) == 1 else f"of which {case.who()}"
    opening += "" if wait else ", perhaps"
    summary = f"{opening} for {who}, {subject} {ranks.state(graph, case.first)}"
    for actor in case.actors[1 : case.actors.index(waiter)][-1:]:
        summary += f", behind {case.who(actor)}, which {ranks.state(graph, actor)}"
    fix, example = _fix(case, waiter, who)
    return Claim(f"{summary}.", fix, example, evidence=ranks.unnumbered(graph, case.actors))


def _fix(case: Case, waiter: Actor, who: str) -> tuple[Fix, str | None]:
    late, cause = case.first, case.actors[case.actors.index(waiter) - 1]
    held = next((c for c in case.clues if c.actor is waiter and c.resource.kind in LOCKS), None)
    if held:
        text = "release {lock} before the collective in {site}; {who} needs it to get there."
        lock = phrases.name_of(case.graph, held.resource)
        return Fix(text, lock=lock, site=case.users_call(waiter), who=who), RELEASE_FIRST
    if any(clue.actor is waiter for clue in case.clues):
        text = "provide what {site} waits for before the collective in {other}, not after it."
        return Fix(text, site=case.users_call(cause), other=case.users_call(waiter)), ""
    if raised := late.thread.handling:
        text = "mend that {error} on {who}; the errors of the other ranks only follow from it."
        return Fix(text, error=raised.type, who=case.who(late)), ""
    if case.graph.process_of(late).facts.origin == "remains":
        text = (
            "look at the output and the node of {who}. If the work there was only long, as an "
            "evaluation or a checkpoint is, raise the timeout; else attach while the job hangs."
        )
        return Fix(text, who=who), ""
    example = "" if cause.thread.reading else None
    if not cause.stack.own:
        return Fix("find what holds up {who}; the other ranks only wait for it.", who=who), example
    text = "find what holds up {site}; the other ranks only wait for it."
    return Fix(text, site=case.users_call(cause)), example


def _nobody_absent(case: Case, opening: str) -> Claim:
    graph, outcome = case.graph, case.outcome
    attendance = graph.attendances[outcome.resources[0]]
    opening += f", from {ranks.where(graph, case.first)}" if case.first.frames else ""
    if outcome.late:
        who = ranks.named(graph, outcome.late)
        others = ranks.named(graph, (rank.leader for rank in attendance.finished_by))
        return Claim(
            f"{opening}, which {others} had finished. The other ranks only wait for {who}.",
            Fix("check the GPUs of {who}: look for Xid errors in dmesg on their nodes.", who=who),
            "",
        )
    if outcome.missing:
        missing = ranks.numbered(outcome.missing)
        return Claim(
            f"{opening}; {missing} {'are' if outcome.missing[1:] else 'is'} not among those "
            "captured.",
            Fix("capture {missing}, or look in the log for why it ended.", missing=missing),
        )
    if attendance.uncaptured or attendance.is_guess or len(attendance.job.ranks) == 1:
        return Claim(
            f"{opening}. Nothing here shows a rank that has not come.",
            Fix(
                "give triage what every rank left, and its flight recorder if it has one. The "
                "rank to look at is usually one that printed no timeout."
            ),
            "",
        )
    return Claim(
        f"{opening}, to which every member has come.",
        Fix(
            "compare the arguments of that call across the ranks, such as tags and types; if "
            "they agree, check the network and the GPUs."
        ),
        "",
    )


RULE = Rule("collective-straggler", __doc__, EXAMPLES, explain, ("straggler",))
