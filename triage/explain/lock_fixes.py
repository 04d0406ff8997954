"""Fixes for a lock that is held over the wrong call, which the rules of every language share."""

from collections.abc import Sequence

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue
from triage.explain import phrases
from triage.explain.case import Case
from triage.explain.examples import CALL_OUTSIDE_THE_LOCK, UNLOCK_ON_EVERY_PATH
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples

_MOST_ALTERNATIVES = 2


def for_reentry(case: Case, hold: Clue, summary: str, examples: Examples) -> Claim:
    """`examples` show a version of the inner function that does not lock."""
    taker, site, lock = case.taker(hold), case.site(), case.wanted()
    if callback := case.callback_under(hold):
        fix = Fix(
            "call {site} outside {callback}, which {library} runs with {lock} held. The change to "
            "report there is to release the lock before a callback.",
            callback=callback.place,
            site=case.binding(case.first) if site == callback.place else site,
            library=callback.library,
            lock=lock,
        )
        return Claim(summary, fix, "")
    if hold.resource.library_lock:  # its library takes it, so the user has no unlock to move
        fix = Fix(
            "have {site} call nothing that needs {lock}, which is held further out.",
            site=site,
            lock=lock,
        )
        return Claim(summary, fix, "")
    if taker == site and hold.frame in (None, case.first.stack.place):
        fix = Fix(
            "release {lock} on every path before {site} takes it again.", lock=lock, site=site
        )
        return Claim(summary, fix.blaming(site), UNLOCK_ON_EVERY_PATH)
    fix = Fix(
        "in {taker}, release {lock} before the call of {call}, or use a version of {site} that "
        "does not lock.",
        taker=taker,
        lock=lock,
        call=case.callee(hold) or site,
        site=site,
    )
    return Claim(summary, fix.blaming(taker) if site.library else fix, examples)


def for_lock_order(case: Case, summary: str, examples: Examples) -> Claim:
    """Where a taker calls on to reach its second lock, that call is the one to move."""
    holds = [hold for hold in case.clues[:_MOST_ALTERNATIVES] if case.callee(hold)]
    holds = [hold for hold in holds if case.taker(hold).is_known]
    # A user can change only their own code, and the shortest way is the easiest to change.
    holds.sort(key=lambda hold: (case.taker(hold).library is not None, hold.frame))
    if not holds:
        takers = case.takers()
        fix = Fix(
            "take these locks in one order in {takers}, or take them together.", takers=takers
        )
        return Claim(summary, _blamed_if_shared(fix, case, case.clues), examples)
    hold = holds[0]
    taker, call = case.taker(hold), case.callee(hold) or case.taker(hold)
    lock = phrases.name_of(case.graph, hold.resource)
    if taker.library and call.library != taker.library:  # the lock came with a helper
        fix = Fix(
            "keep {call} from running under {lock}, which {taker} takes for it: use a variant "
            "with no lock, or take the locks in one order everywhere.",
            call=call,
            lock=lock,
            taker=taker,
        )
        return Claim(summary, fix.blaming(call), "")
    # An asyncio lock is not taken as the shared example shows.
    examples = examples if hold.actor and hold.actor.thread.task else CALL_OUTSIDE_THE_LOCK
    fix = Fix(
        "in {taker}, call {call} after releasing {lock}; or take the locks in one order "
        "everywhere.",
        taker=taker,
        call=call,
        lock=lock,
    )
    return Claim(summary, _blamed_if_shared(fix, case, [hold, *case.clues]), examples, hold.actor)


def for_wait_under_lock(case: Case, waiter: Actor, summary: str, examples: Examples) -> Claim:
    """`waiter` wants the lock, whose holder waits for that very actor."""
    hold, holder, lock = case.hold_on(waiter), case.holder_for(waiter), case.wanted(waiter)
    taker = case.taker(hold)
    if callback := case.callback_under(hold):
        fix = Fix(
            "do not wait without a timeout beneath {callback}, which {library} calls with {lock} "
            "held. Bound the wait in {site}, or finish with that thread beforehand.",
            callback=callback.place,
            library=callback.library,
            lock=lock,
            site=case.site(holder),
        )
        return Claim(summary, fix, "", holder)
    fix = Fix("in {taker}, release {lock} before the wait.", taker=taker, lock=lock)
    if taker.library and case.site(waiter).library == taker.library:
        fix = Fix(
            "in {taker}, release {lock} before the wait; or have {site} do without that lock.",
            taker=taker,
            lock=lock,
            site=case.site(waiter),
        ).blaming(taker)
    if call := case.callee(hold):
        fix.also_naming(call=call)
    return Claim(summary, fix, examples, holder)


def _blamed_if_shared(fix: Fix, case: Case, holds: Sequence[Clue]) -> Fix:
    """The order is a library's fault if no code of the user's takes one of the locks."""
    takers = [case.taker(hold) for hold in holds[: 2 * _MOST_ALTERNATIVES]]
    if not all(taker.library for taker in takers) or any(hold.frame is None for hold in holds):
        return fix
    calls = list(dict.fromkeys(map(case.users_call, case.actors[:_MOST_ALTERNATIVES])))
    meanwhile = None
    if not any(call.library for call in calls):
        meanwhile = Fix("hold one lock of your own around the calls in {calls}.", calls=calls)
    return fix.blaming(takers[0], meanwhile)
