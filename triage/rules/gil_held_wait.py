"""The GIL's holder waits for a thread that needs the GIL.

Native code keeps the GIL unless it releases it. If it then joins a thread or waits on a condition,
a future or a device, the other thread must get by without Python. That need is often hidden: in a
thread-local's destructor, or in dropping the last reference to a tensor.

Release the GIL around the wait.
"""

from triage.explain.case import Case
from triage.explain.examples import RELEASE_THE_GIL
from triage.explain.rule import Claim, Rule
from triage.model.kinds import LOCKS


def explain(case: Case) -> Claim | None:
    waiter = case.waiter_of("gil")
    if waiter is None or (holder := case.holder_for(waiter)) is waiter or holder.kind in LOCKS:
        return None
    joins, awaited = holder.kind == "join", case.who(case.holder_for(holder))
    action = f"joins {awaited}" if joins else f"waits for {awaited}"
    exiting = waiter.stack.has("thread-exit")
    fix = f"release the GIL around the {'join' if joins else 'wait'} in {case.site(holder)}"
    if exiting:
        fix += ", or drop the thread's Python objects before it exits"
    elif waiter.stack.has("destructor", "dealloc"):
        fix += ", or keep a reference so that the last one is not dropped on the worker"
    return Claim(
        f"{case.who(holder)} {case.may('holds')} the GIL while it {action} in "
        f"{case.site(holder)}, and {case.who(waiter)} needs the GIL "
        f"{'to exit' if exiting else 'in ' + case.site(waiter)}.",
        fix + ".",
        editing=holder,
    )


RULE = Rule("gil-held-wait", __doc__, RELEASE_THE_GIL, explain)
