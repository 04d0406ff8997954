"""Tells each thread's part in an outcome as steps, in the order that they happened."""

from itertools import groupby

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue
from triage.analysis.grading import Basis
from triage.analysis.outcomes.crashes import Crash
from triage.analysis.waits import Resource
from triage.explain import crashes, parts, phrases, prediction
from triage.explain.call_names import exception
from triage.explain.case import Case
from triage.model.diagnosis import Column, EdgeBasis, Step
from triage.model.kinds import LOCKS
from triage.model.snapshot import LockUse
from triage.names import is_anonymous, is_in_package, listed, short_function

_MOST_COLUMNS, _MOST_CONTEXT, _MOST_CALLS = 12, 3, 3
_MOST_QUEUED = 200


def edge_basis(basis: Basis) -> EdgeBasis:
    return "read" if basis is Basis.READ else "inferred"


def columns(case: Case) -> tuple[Column, ...]:
    shown = list(case.actors[:_MOST_COLUMNS])
    if case.outcome.late:  # a rank that left no stack has nothing to show
        shown = [actor for actor in shown if actor.frames]
    if case.objects:  # such a cycle runs through helper threads, which show none of the program
        shown.sort(key=lambda actor: not actor.stack.work)
    if len(case.actors) == 1 and case.outcome.shape not in ("crash", "gil-held"):
        # Beside a lone cause goes one of those that it keeps waiting.
        waits, place = case.graph.waits, phrases.located(case.first)
        behind = [a for a in case.outcome.queued[:_MOST_QUEUED] if _is_held_up(a) and a.stack.work]
        behind.sort(key=lambda actor: waits.get(actor) not in case.outcome.resources)
        shown += [actor for actor in behind if phrases.located(actor) != place][:1]
    return tuple(_column(case, actor) for actor in shown)


def _is_held_up(actor: Actor) -> bool:
    return not actor.idle and not (actor.kind == "loop" and actor.thread.task)


def evidence(case: Case) -> list[str]:
    if crash := case.outcome.crash:
        basis = edge_basis(crash.basis).capitalize()
        site = crashes.site(case.first, crash)
        frame = crash.frame if site is None else site
        at = f", in {case.first.name_at(frame)}" if case.first.frames else ""
        return [f"{basis}: {case.who()} {case.may('died')} of {crash.cause}{at}."]
    if case.outcome.is_predicted:
        return list(prediction.evidence(case))
    by_resource: dict[Resource, list[Clue]] = {}
    for clue in case.clues[: 4 * _MOST_COLUMNS]:
        by_resource.setdefault(clue.resource, []).append(clue)
    lines = [_line(case, clues) for clues in list(by_resource.values())[:_MOST_COLUMNS]]
    for clue in case.clues[:_MOST_COLUMNS]:
        if (
            clue.actor
            and (use := clue.use)
            and clue.basis is Basis.READ
            and _is_sited_by_guess(use)
        ):
            sign = "takes a lock there" if use.line else "keeps that lock's address"
            lines.append(f"Inferred: {clue.actor.name_at(use.frame)} took it, since it {sign}.")
    return list(dict.fromkeys([*lines, *_of_objects(case)]))


def _of_objects(case: Case) -> list[str]:
    """Says who would signal a Python object that nobody is left to, and who has ended."""
    if case.outcome.late or (
        case.outcome.shape == "cycle" and not (case.signalled and case.deaths)
    ):
        return []
    lines = []
    for actor in case.objects[:1]:
        awaited, wait = actor.awaited, case.graph.waits.get(actor)
        others = (clue.actor for clue in case.graph.supported(wait)) if wait else ()
        if wait and actor.reach_known and not any(other and other.can_go_on for other in others):
            lines.append("Inferred: nothing that can go on seems to have code that would end it.")
        if awaited and awaited.signallers:
            verb = awaited.ended_by.replace("resolve", "set_result").replace("arrive", "wait")
            lines.append(f"Inferred: the source calls {verb} in {listed(awaited.signallers)}.")
        lines += (f"Read: {death}." for death in case.deaths[:3])
    return lines


def _is_certain(case: Case, clue: Clue) -> bool:
    """Whether the words may say that its actor is the one, with no "may"."""
    is_only = len(case.graph.best[clue.resource]) == 1
    return clue.basis is Basis.READ or (is_only and (clue.is_fact or case.sure))


def _is_sited_by_guess(use: LockUse) -> bool:
    return not (use.line and (use.address or use.state == "guarded"))


def _line(case: Case, clues: list[Clue]) -> str:
    first, resource = clues[0], clues[0].resource
    basis = edge_basis(first.basis).capitalize()
    actors = [clue.actor for clue in clues[:4] if clue.actor]
    if not actors:
        return f"{basis}: {first.reason}."
    who = (" and " if resource.needs_all else " or ").join(map(case.who, actors))
    name = phrases.name_of(case.graph, resource)
    sure = _is_certain(case, first)
    if resource.kind == "join":
        claim = f"{case.who(resource.first)} {'joins' if sure else 'may be joining'} {who}"
    elif resource.kind == "collective":
        claim = f"{name} {'needs' if first.is_fact else 'may need'} {who}"
    elif resource.kind in ("task", "loop") or (first.is_fact and resource.kind == "future"):
        claim = f"{case.who(resource.first)} waits for {who}"
    elif resource.kind == "world-stopped":
        claim = f"{who} {'has' if sure else 'may have'} stopped the world"
    elif _is_held(first):
        claim = f"{who} {'holds' if sure else 'may hold'} {name}"
    elif actors == [resource.first]:
        claim = f"{who} may be the very one that would end its wait for {name}"
    else:
        claim = f"{who} could end the wait of {case.who(resource.first)}"
    return f"{basis}: {claim}; {first.reason}."


def _column(case: Case, actor: Actor) -> Column:
    holds = [clue for clue in case.clues if clue.actor is actor and _is_held(clue)]
    beyond = len(actor.frames)
    placed = [(beyond if h.frame is None else h.frame + 0.5, _hold_step(case, h)) for h in holds]
    placed += _context(actor, parts.site(case.graph, actor))
    if case.outcome.crash:
        return Column(actor.ref, _around_crash(case, actor, case.outcome.crash, placed))
    steps = _in_time(placed)
    if raised := actor.thread.handling:
        steps.insert(0, Step(f"raised {exception(raised)}", basis="read"))
    steps.append(_last_step(case, actor, holds, steps))
    if case.outcome.is_predicted:
        return Column(actor.ref, prediction.as_seen(case, actor, steps))
    return Column(actor.ref, (*_serving(actor), *_way_in(case, actor, steps), *steps))


def _serving(actor: Actor) -> list[Step]:
    if (request := actor.thread.request) is None:
        return []
    return [Step(f"{'runs' if request.is_job else 'serves'} {phrases.request_name(request)}")]


def _in_time(placed: list[tuple[float, Step]]) -> list[Step]:
    return [step for _, step in sorted(placed, key=lambda pair: -pair[0])]


def _around_crash(
    case: Case, actor: Actor, crash: Crash, placed: list[tuple[float, Step]]
) -> tuple[Step, ...]:
    """A handler of the fatal signal ran after the crash, and one that aborts ran before it."""
    before = [(at, step) for at, step in placed if at >= crash.frame]
    own = crashes.path_to(actor, crash)
    handler = actor.stack.signal_frame
    if handler is not None and handler > crash.frame:
        if interrupted := {*[index for index in own if index > handler][:_MOST_CALLS]}:
            step = Step("is interrupted by a signal", _outermost_first(interrupted, actor))
            before.append((handler + 0.5, step))
        own = [index for index in own if index < handler]
    # Frames further out than an earlier step's would break the order of events.
    shown = min((index for _, step in before for index in step.frames), default=len(actor.frames))
    callers = _without_repeats(actor, tuple(index for index in own if index < shown))
    path = set(callers[:_MOST_CALLS])
    # An accessor that was inlined into the program's line says less than that line does.
    if not (path and actor.frames[crash.frame].inlined):
        path.add(crash.frame)
    text = f"{'dies' if case.sure else 'may have died'} of {crash.cause}"
    death = Step(text, _outermost_first(path, actor), "read")
    after = [(at, step) for at, step in placed if at < crash.frame]
    return (*_in_time(before), death, *_in_time(after))


def _is_held(clue: Clue) -> bool:
    is_permit = clue.relation == "permit" and clue.use is not None
    return (
        is_permit or clue.resource.kind in LOCKS or clue.resource.kind in ("gil", "world-stopped")
    )


def _hold_step(case: Case, hold: Clue) -> Step:
    actor, resource, frame = hold.actor or case.first, hold.resource, hold.frame
    verb = {"guard": "initialises", "once": "runs the callback of"}.get(resource.kind, "holds")
    if resource.kind == "gil":
        frame = next((index for index in actor.stack.own if actor.frames[index].python), None)
    elif frame is None and resource.kind == "mutex":
        frame = parts.border_beneath_callback(actor)
    if not _is_certain(case, hold):
        verb = "may hold"
    text = f"{verb} {phrases.name_of(case.graph, resource)}"
    if hold.relation == "permit":
        text = f"{verb} {phrases.one_from(resource.awaited)}{phrases.name_of(case.graph, resource)}"
    if resource.kind == "world-stopped":
        text = "stops the world"
    if (use := hold.use) and use.line:
        taking = {"holds": "takes", "may hold": "may have taken"}.get(verb, verb)
        text = taking + text.removeprefix(verb)
        basis = edge_basis(hold.basis)
        return Step(text + " to read" * use.shared, (use.frame,), basis, use.line, use.source)
    # The next step shows the frame where it waits.
    frames = () if frame is None or frame == parts.site(case.graph, actor) else (frame,)
    return Step(text, frames, edge_basis(hold.basis))


def _context(actor: Actor, site: int | None) -> list[tuple[float, Step]]:
    """Stages that the catalogue has words for, each with the function that it ran."""
    stack = actor.stack
    labelled = {m.label: i for i, m in reversed(list(enumerate(stack.meanings))) if m.label}
    if stack.signal_frame is not None:
        labelled["handles a signal"] = stack.signal_frame
    is_told = any(stack.is_a(index, "callback") for index in labelled.values())
    collector = stack.find("collector")
    if not is_told and collector is not None and parts.called_by(actor, collector) is not None:
        labelled["runs the garbage collector"] = collector
    steps = []
    shown = {site, None}
    for label, index in sorted(labelled.items(), key=lambda pair: pair[1])[:_MOST_CONTEXT]:
        is_finaliser = actor.frames[index].python and stack.is_a(index, "callback")
        is_own = (index in stack.own or is_finaliser) and not stack.is_a(index, "static-init")
        inside = index if is_own else stack.own_inside(index)
        if stack.is_a(index, "callback") and not is_own:
            inside = max(filter(None, [inside, parts.called_by(actor, index)]), default=None)
        fresh = inside not in shown and not stack.is_a(index, "loading")
        steps.append((float(index), Step(label, (inside or 0,) if fresh else ())))
        shown.add(inside)
    return steps


def _way_in(case: Case, actor: Actor, steps: list[Step]) -> list[Step]:
    """The user's own call comes first, if the story so far is all in libraries."""
    shown = {index for step in steps for index in step.frames}
    users = list(parts.users_frames(case.graph, actor))
    outer = [index for index in users if index > max(shown, default=0)]
    return [Step("in your code", (outer[0],))] if outer and shown.isdisjoint(users) else []


def _last_step(case: Case, actor: Actor, holds: list[Clue], earlier: list[Step]) -> Step:
    resource = case.graph.waits.get(actor)
    site = parts.site(case.graph, actor)
    shown = {index for step in earlier for index in step.frames} - {site}
    path = _path_to_wait(case, actor, holds, site)
    # Frames further out than the last step's would break the order of events.
    bound = min(shown, default=len(actor.frames))
    frames = {index for index in path if index == site or index < bound}
    text, duration = case.doing(actor), phrases.duration(actor)
    if actor.awaited and actor.awaited.state not in (None, "full", "empty"):
        text += f" ({actor.awaited.state})"
    if duration and text.startswith("waits "):
        text = f"has waited {duration} {text.removeprefix('waits ')}"
    if site is None:
        frames |= _library_frames(actor)
    ordered = _outermost_first(frames, actor)
    basis = edge_basis(resource.basis) if resource else None
    return Step(text, _without_repeats(actor, ordered), basis)


def _path_to_wait(case: Case, actor: Actor, holds: list[Clue], site: int | None) -> set[int]:
    """The frame that asks, the border with Python, the user's call, and what leads between."""
    stack, frames, resource = actor.stack, actor.frames, case.graph.waits.get(actor)
    named = [i for i in stack.work if parts.has_name(actor, i) and not _repeats_caller(actor, i)]
    if actor.thread.request or actor.thread.in_task:  # what started the server is no part of it
        named = [index for index in named if frames[index].function != "<module>"]
    retaken_from = max((hold.frame or 0 for hold in holds if hold.resource is resource), default=0)
    # A recursion takes the room of one call, so that its caller is still shown.
    calls = _without_repeats(actor, tuple(named))
    path = [index for index in calls if index < retaken_from] or list(calls[:_MOST_CALLS])
    path = path if len(path) <= 5 else [*path[:3], *path[-2:]]
    border = None if actor.kind == "collective" else parts.border(actor)
    is_retaken = any(hold.resource is resource for hold in holds)
    if border is not None and case.place(actor, border).library and not is_retaken:
        # A library's inner frames say little to whoever called it.
        path = [index for index in path if index >= border]
    python = [index for index in named if frames[index].python]
    chosen = {*path, *python[:1], site, border, parts.users_call(case.graph, actor), stack.closer}
    if site is not None and site < (stack.place or len(frames)):  # the story is in a library
        chosen |= {parts.callee(actor, hold.frame) for hold in holds if hold.frame}
    asker = parts.asker(actor)
    if actor.awaited and asker is not None and is_in_package(frames[asker].file):
        chosen.add(asker)
    if named and stack.own[0] not in stack.work and frames[stack.own[0]].python:
        chosen.add(stack.own[0])  # a wrapper's line still shows what is waited on
    return {index for index in chosen if index is not None}


def _without_repeats(actor: Actor, frames: tuple[int, ...]) -> tuple[int, ...]:
    """Of frames in a row that have one name, as in a recursion, the innermost stays."""
    runs = groupby(frames, key=lambda i: (short_function(actor.frames[i]), actor.frames[i].file))
    return tuple(min(run) for _, run in runs)


def _repeats_caller(actor: Actor, index: int) -> bool:
    """Whether the frame only repeats its caller's line, as a comprehension's does."""
    frame = actor.frames[index]
    is_inside = frame.python and is_anonymous(frame) and index + 1 in actor.stack.work
    return is_inside and frame.line == actor.frames[index + 1].line


def _library_frames(actor: Actor) -> set[int]:
    """A stack with none of the program's code shows the call that waits, and its caller."""
    named = [i for i, f in enumerate(actor.frames) if f.function and i >= actor.stack.call.last]
    python = [index for index in named if actor.frames[index].python]
    return set((python or named)[:2] or [0])


def _outermost_first(indexes: set[int], actor: Actor) -> tuple[int, ...]:
    return tuple(sorted((i for i in indexes if 0 <= i < len(actor.frames)), reverse=True))
