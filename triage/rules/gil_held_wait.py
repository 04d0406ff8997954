"""The GIL's holder waits for a thread that needs the GIL.

Native code keeps the GIL unless it releases it. If it then joins a thread or waits on a condition,
a future or a device, the other thread must get by without Python. That need is often hidden: in a
thread-local's destructor, or in dropping the last reference to a tensor.

Release the GIL around the wait.
"""

from triage.analysis.graph import Knot
from triage.analysis.groups import doing
from triage.analysis.shape import LOCKS
from triage.rules.phrases import who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    {
        py::gil_scoped_release release;   // or Py_BEGIN_ALLOW_THREADS
        worker.join();
    }
"""


def explain(knot: Knot) -> Claim | None:
    waiter = knot.waiter_of("gil")
    if waiter is None or (holder := knot.holder_of(waiter).actor) is waiter or holder.kind in LOCKS:
        return None
    awaited = who(knot, knot.holder_of(holder).actor)
    joins = holder.kind == "join"
    action = f"joins {awaited}" if joins else f"{doing(holder)} from {awaited}"
    need = "to exit" if waiter.has("thread-exit") else f"in {waiter.site}"
    fix = (
        f"release the GIL around the {'join' if joins else 'wait'} in {holder.site} "
        "(py::gil_scoped_release)"
    )
    if waiter.has("thread-exit"):
        fix += ", or drop the thread's Python objects before it exits"
    elif waiter.has("callback"):
        fix += ", or keep a reference so that the last one is not dropped on the worker"
    return Claim(
        f"{who(knot, holder)} holds the GIL while it {action}, and {who(knot, waiter)} needs the "
        f"GIL {need}.",
        fix + ".",
        None if joins else EXAMPLE.replace("worker.join()", "done.wait()"),
    )


RULE = Rule("gil-held-wait", Tier.INTERPRETER, __doc__, EXAMPLE, explain)
