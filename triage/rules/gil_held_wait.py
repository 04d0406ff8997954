"""The GIL's holder waits for a thread that needs the GIL.

Native code keeps the GIL unless it releases it. If it then joins a thread, spins, or waits on a
condition, a future, a pipe or a device, the other thread must get by without Python. That need is
often hidden: in a thread-local's destructor, or in dropping the last reference to a tensor.

Release the GIL around the wait.
"""

from triage.analysis.actors import Actor
from triage.explain.case import Case
from triage.explain.examples import RELEASE_THE_GIL
from triage.explain.fix import Fix
from triage.explain.gil import in_binding, releasing_the_gil
from triage.explain.rule import Claim, Rule
from triage.model.kinds import LOCKS

_CALLS = {"running": "work", "join": "join", "pipe-read": "read", "pipe-write": "write"}


def explain(case: Case) -> Claim | None:
    waiter = case.waiter_of("gil")
    if waiter is None or (holder := case.holder_for(waiter)) is waiter or holder.kind in LOCKS:
        return None
    is_read = case.hold_on(waiter).is_fact
    holds = f"{case.who(holder)} {'holds' if is_read else case.may('holds')} the GIL"
    where = in_binding(case, holder)
    need = "to exit" if waiter.stack.has("thread-exit") else f"in {case.site(waiter)}"
    if case.outcome.shape == "gil-spin" or (is_read and not case.sure):
        doing = "spins" if holder.kind == "running" else case.doing(holder)
        summary = (
            f"{holds} while it {doing} in {where}. It may depend on {case.who(waiter)}, which "
            f"needs the GIL {need}."
        )
    else:
        verb = "joins" if holder.kind == "join" else "waits for"
        summary = (
            f"{holds} while it {verb} {case.who(case.holder_for(holder))} in {where}, and "
            f"{case.who(waiter)} needs the GIL {need}."
        )
    around = f"around the {_CALLS.get(holder.kind, 'wait')}"
    return releasing_the_gil(
        case, holder, summary, around, _other_way(case, waiter), _way_round(case, waiter)
    )


def _other_way(case: Case, waiter: Actor) -> str:
    """How the thread that is waited for could do without the GIL."""
    stack, site = waiter.stack, case.site(waiter)
    if stack.has("thread-exit"):
        return "drop the thread's Python objects before it exits"
    if stack.has("destructor", "dealloc"):
        return "keep a reference so that the last one is not dropped on the worker"
    is_native_callback = (
        not stack.python and site.function and site != case.binding(case.holder_for(waiter))
    )
    return f"keep {site} from calling into Python" if is_native_callback else ""


def _way_round(case: Case, waiter: Actor) -> Fix | None:
    stack = waiter.stack
    if not stack.own or stack.has("thread-exit", "destructor", "dealloc"):
        return None
    if waiter.frames[stack.own[-1]].python:  # the user started this thread
        return Fix("run {site} in another process.", site=case.users_call(waiter))
    return Fix("give its threads no Python callback or file object, or have it use one thread.")


RULE = Rule("gil-held-wait", __doc__, RELEASE_THE_GIL, explain, ("cycle", "gil-spin"))
