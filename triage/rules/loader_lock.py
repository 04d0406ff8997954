"""A cycle runs through the dynamic loader's locks.

`dlopen` and `dlclose` hold the loader lock while they run a library's constructors and
destructors, and `dl_iterate_phdr` holds another during its callback. Other threads need those
locks for `dlsym`, `dladdr` and their first use of a `thread_local`.

Do not wait for threads or take shared locks in such code. Export an init function instead.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import KNOTS, Claim, Examples, Rule

EXAMPLES: Examples = {
    "C": """
        void *plugin = dlopen(path, RTLD_NOW);               // its constructors do nothing
        ((void (*)(void))dlsym(plugin, "plugin_init"))();    // threads start and join here
    """,
}


def explain(case: Case) -> Claim | None:
    is_loader = case.graph.catalogue.is_loader_lock
    waiter = next((a for a in case.actors if is_loader(case.graph.waits[a].library_lock)), None)
    holder = next((a for a in case.actors if any(map(is_loader, a.stack.held_locks))), None)
    if waiter and len(case.actors) > 1:
        holder = case.holder_for(waiter)
    elif holder is None or case.self_held or case.absence:
        return None
    lock = next(filter(is_loader, holder.stack.held_locks), None) or case.wanted(waiter)
    need = "the thread that it waits for may need in order to finish"
    if waiter and waiter is not holder:
        need = f"{case.who(waiter)} needs in {case.site(waiter)}"
    elif len(case.actors) > 1:
        other = case.holder_for(holder)
        need = f"{case.who(other)} may need in {case.site(other)}"
    summary = f"{case.at(holder)} while it {case.may('holds')} {lock}, which {need}."
    site = case.site(holder)
    if holder.kind == "gil" and not holder.stack.has("loading"):
        fix = Fix(
            "in {site}, give the loader no callback that needs the GIL: collect the results in "
            "native code, or read /proc/self/maps.",
            site=site,
        )
        meanwhile = Fix(
            "make the call in {user} before other threads import anything.",
            user=case.users_call(holder),
        )
        return Claim(summary, fix.blaming(site, meanwhile), "")
    fix = Fix(
        "move the wait in {site} out of the library's constructor, destructor or callback.",
        site=site,
    )
    return Claim(summary, fix, editing=holder)


RULE = Rule("loader-lock", __doc__, EXAMPLES, explain, KNOTS)
