"""Not every rank has joined the job, or a new group.

`init_process_group` waits until as many ranks have come as the world size says. `new_group` must be
called by every rank of the job, in the same order, also by those that are no members of it.

Start as many ranks as the world size says, and create every group on every rank.
"""

from triage.explain import ranks
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.job import JOINS_GROUP, RENDEZVOUS

EXAMPLES: Examples = {
    "Python": """
        mp.spawn(worker, args=(world_size,), nprocs=world_size)   # one number for both
        dist.init_process_group(backend, rank=rank, world_size=world_size)
    """,
}
ON_EVERY_RANK = """
    groups = [dist.new_group(members) for members in layout]   # all of them, on every rank
"""


def explain(case: Case) -> Claim:
    graph, outcome = case.graph, case.outcome
    waits = (each for each in outcome.resources if each.collective)
    wait = max(waits, key=lambda each: graph.attendances[each].call.operation in RENDEZVOUS)
    attendance = graph.attendances[wait]
    call, waiter = attendance.call, wait.first
    summary = ranks.waiting(graph, wait.waiters)
    summary += f", from {ranks.where(graph, waiter)}" if waiter.frames else ""
    if absent := [rank.leader for rank in attendance.absent]:
        first = case.first if case.first in absent else absent[0]
        summary += (
            f", for {ranks.named(graph, absent)}; {case.who(first)} {ranks.state(graph, first)}."
        )
    elif call.joined is not None:
        summary += f"; only {call.joined} of {attendance.job.size} had joined."
    elif outcome.missing:
        summary += f", for {ranks.numbered(outcome.missing)} of {attendance.job.size}"
        summary += ", which is not among these processes."
    else:
        summary += ", for ranks that are not seen to have come."
    if call.operation == JOINS_GROUP:
        text = (
            "call new_group on every rank, with the same arguments and in the same order, also "
            "for groups that the rank is no member of."
        )
        return Claim(summary, Fix(text), ON_EVERY_RANK)
    if absent:
        text = "find what keeps {who} from init_process_group."
        return Claim(summary, Fix(text, who=ranks.named(graph, absent)), "")
    text = (
        "start as many ranks as the world size says, each with its own rank and the same master "
        "address. If they were started, look for an early error in their logs, or at their nodes."
    )
    logged = graph.process_of(waiter).facts.logged[:1]
    return Claim(
        summary, Fix(text), evidence=[f"Read: {case.who(waiter)} {each}." for each in logged]
    )


RULE = Rule("rendezvous-incomplete", __doc__, EXAMPLES, explain, ("rendezvous",))
