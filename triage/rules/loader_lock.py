"""A cycle runs through the dynamic loader's locks.

`dlopen` and `dlclose` hold the loader lock while they run a library's constructors and
destructors, and `dl_iterate_phdr` holds another during its callback. Other threads need those
locks for `dlsym`, `dladdr` and their first use of a `thread_local`.

Do not wait for threads or take shared locks in such code. Export an init function instead.
"""

from collections.abc import Iterator

from triage.analysis.graph import Actor, Knot, WaitGraph, wanted_by
from triage.analysis.groups import doing
from triage.rules.phrases import who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    void *plugin = dlopen(path, RTLD_NOW);               // its constructors do nothing
    ((void (*)(void))dlsym(plugin, "plugin_init"))();    // threads start and join here
"""


def explain(knot: Knot) -> Claim | None:
    waiter = next((a for a in knot.actors if _is_loader(wanted_by(a).library_lock)), None)
    if waiter is None or len(knot.actors) < 2:
        return None
    holder = knot.holder_of(waiter).actor
    return Claim(
        f"{who(knot, holder)} {doing(holder)} in {holder.site} while it holds "
        f"{wanted_by(waiter).name}, which {who(knot, waiter)} needs in {waiter.site}.",
        _fix(holder),
    )


def search(graph: WaitGraph) -> Iterator[Claim]:
    for actor in graph.one_of_each():
        lock = next(filter(_is_loader, actor.shape.implied_locks), None)
        if lock and actor.kind == "join" and not actor.active and not wanted_by(actor).holds:
            yield Claim(
                f"{graph.label(actor)} joins a thread in {actor.site} while it holds {lock}, "
                "which that thread may need in order to finish.",
                _fix(actor),
                actors=[actor],
                confidence="possible",
            )


def _is_loader(lock: str | None) -> bool:
    return "loader" in (lock or "")


def _fix(holder: Actor) -> str:
    return (
        f"move the wait in {holder.site} out of the library's constructor, destructor or callback."
    )


RULE = Rule("loader-lock", Tier.LOADER, __doc__, EXAMPLE, explain, search)
