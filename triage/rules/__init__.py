"""Outcomes -> findings and leads. A rule names an outcome and words it, and changes nothing."""

import importlib
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from triage.analysis import Analysis
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.waits import Resource
from triage.explain import prediction, ranks, requests, story
from triage.explain.case import Case
from triage.explain.fix import filled_in
from triage.explain.places import Language, language_of
from triage.explain.rule import Claim, Rule
from triage.explain.signature import signature_of
from triage.model.diagnosis import Finding
from triage.names import capitalised

# The first rule that fits names an outcome, so those that say more of the cause come first.
_ORDER = (
    # What the thread was in the middle of.
    "signal_reentry", "atfork_handler", "finalization", "fork_orphan",
    "once_recursion", "static_init_cycle", "static_init_recursion", "loader_lock",
    # The interpreter.
    "gil_held_wait", "gil_lock_order", "gil_reentry", "stop_the_world", "gil_held_blocking",
    # Another program has a part in it.
    "database_lock",
    # How work is handed from one actor to another.
    "dead_worker", "exit_blocked", "leaked_lock", "loop_blocked", "pipe_deadlock",
    "pool_exhaustion", "pool_starvation", "queue_cycle", "socket_deadlock", "task_cycle",
    # Locks and joins.
    "python_lock", "dead_owner", "join_cycle", "join_under_lock", "rwlock_reentry", "lock_order",
    "mutex_reentry",
    # Ranks.
    "collective_mismatch", "group_order", "rendezvous_incomplete", "collective_straggler",
    # These fit whatever is left.
    "crash", "lost_wakeup", "wait_cycle",
    # Leads.
    "loop_stalled", "slow_holder", "stuck_request", "silent_peer", "busy_loop", "unanswered_wait",
)  # fmt: skip


class Named(NamedTuple):
    case: Case
    rule: Rule
    claim: Claim

    @property
    def resources(self) -> list[Resource]:
        """The outcome's own resources, and what its actors wait for."""
        if self.case.outcome.crash:  # a dead thread waits for nothing
            return []
        waits = map(self.case.graph.waits.get, self.case.actors)
        return list(dict.fromkeys([*self.case.outcome.resources, *filter(None, waits)]))


@cache
def all_rules() -> list[Rule]:
    return [importlib.import_module(f"{__name__}.{name}").RULE for name in _ORDER]


def named(outcome: Outcome, analysis: Analysis) -> Named:
    """Finds the first rule that fits. Each shape has one that fits all of its outcomes."""
    case = Case(outcome, analysis)
    claims = ((rule, rule.explain(case)) for rule in all_rules() if outcome.shape in rule.shapes)
    return next(Named(case, rule, claim) for rule, claim in claims if claim)


def signature(outcome: Outcome, analysis: Analysis) -> str:
    case, rule, _ = named(outcome, analysis)
    return signature_of(case, rule.name)


def finding_of(found: Named, numbers: Mapping[Resource, int]) -> Finding:
    case, rule, claim = found
    outcome = case.outcome
    fix = claim.fix.in_words(outcome.is_sure and outcome.severity != "stall")
    if unknown := claim.fix.unknown_place:
        fix = f"{rule.general_fix} {unknown.to_find_it}"
    opening = "" if claim.names_request else requests.opening(case)
    if outcome.is_predicted:
        opening = prediction.OPENING
    return Finding(
        rule=rule.name,
        severity=outcome.severity or "stall",
        confidence=outcome.confidence,
        summary=capitalised(opening + claim.summary),
        threads=tuple(actor.ref for actor in outcome.actors),
        queued=tuple(actor.ref for actor in outcome.queued),
        resources=tuple(numbers[resource] for resource in found.resources),
        columns=story.columns(case),
        evidence=(*story.evidence(case), *claim.evidence),
        fix=fix,
        example=_example(found),
        count=outcome.count,
        signature=signature_of(case, rule.name),
        schedule=prediction.schedule(case) if outcome.is_predicted else (),
        ranks=ranks.blamed(outcome, case.graph),
    )


def _example(found: Named) -> str:
    """There is none unless one is written in the language of the code to change."""
    case, rule, claim = found
    examples = rule.examples if claim.examples is None else claim.examples
    if claim.fix.unknown_place:  # the general fix is given, so the general example goes with it
        examples = rule.examples
    if not isinstance(examples, str):
        editing = claim.editing or next(iter(case.actors), None)
        language = language_of(editing) if editing else next(iter(examples))
        examples = next(filter(None, map(examples.get, _usable_in(language))), "")
    return filled_in(examples, {**claim.fix.names, "lock": case.lock_as_written(claim.editing)})


def _usable_in(language: Language) -> tuple[Language, ...]:
    return (language, "C", "a shell") if language == "C++" else (language, "a shell")
