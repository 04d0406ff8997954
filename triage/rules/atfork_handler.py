"""The parent hangs in a fork handler.

Libraries register handlers that `fork` runs first, to take their locks or stop their thread pools.
If the lock or the pool is in use by a thread that cannot finish, `fork` never returns. Python's
`subprocess` and `multiprocessing` can both get here.

Start children without `fork`, or fork only while that library is not in use.
"""

from triage.explain import parts
from triage.explain.case import Case
from triage.explain.examples import SPAWN_INSTEAD_OF_FORK
from triage.explain.fix import Fix
from triage.explain.rule import KNOTS, Claim, Rule


def explain(case: Case) -> Claim | None:
    for actor in case.actors:
        fork = actor.stack.find("fork-handler")
        if fork is None or fork <= actor.stack.call.last + 1 or case.absence is not None:
            continue
        inside = actor.stack.own_inside(fork)
        handler = (
            "a fork handler" if inside is None else f"the fork handler {actor.name_at(inside)}"
        )
        summary = (
            f"{case.who(actor)} {case.doing(actor)} in {handler}, so fork "
            f"{'never returns' if case.sure else 'may never return'}."
        )
        fix = Fix(
            "in {caller}, spawn the child, since that runs no fork handlers; or hold no lock at "
            "the fork.",
            caller=case.place(actor, parts.users_call(case.graph, actor, fork)),
        )
        return Claim(summary, fix, editing=actor)
    return None


RULE = Rule("atfork-handler", __doc__, SPAWN_INSTEAD_OF_FORK, explain, KNOTS)
