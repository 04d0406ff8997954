"""Two looks at a Python process -> its frames, and what held still between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from triage.capture.elf.image import Image
from triage.capture.linux.machine import Call
from triage.capture.python.objects import primitives
from triage.capture.python.objects.deaths import deaths
from triage.capture.python.objects.handlers import hooks, installed_handlers
from triage.capture.python.objects.holds import recorded_owner
from triage.capture.python.sample import PythonSample
from triage.capture.python.view import ActorSample, Surroundings, View
from triage.capture.python.vm.frames import PyFrame
from triage.capture.python.vm.interpreter import UnknownPythonError, interpreter_in
from triage.hints.reach import Reached, reach
from triage.model.snapshot import EXECUTOR, THIS_PROCESS, Frame, ObjectUse, Thread, local_part

_STEPS_FOR_HOOKS, _STEPS_FOR_ONE, _STEPS_FOR_ALL = 800, 2500, 30_000
_MOST_DEATHS = 4
_BLOCKING_CALLS = ("read", "write", "wait4", "waitid")


@dataclass
class PythonThread:
    runs: list[list[Frame]]  # innermost first; each run belongs to one native evaluator frame
    facts: Thread  # all but its frames; those in its uses count Python frames only
    has_moved: bool = False


@dataclass
class PythonProcess:
    threads: dict[int, PythonThread] = field(default_factory=dict)
    tasks: list[PythonThread] = field(default_factory=list)
    deaths: tuple[str, ...] = ()
    handler_uses: tuple[ObjectUse, ...] | None = None
    unread: str | None = None  # in words
    warning: str | None = None


class Allowance:
    """Following references is slow, so all processes of a capture share a number of steps."""

    def __init__(self) -> None:
        self.steps = _STEPS_FOR_ALL


class PythonReader:
    def __init__(self, image: Image, surroundings: Surroundings) -> None:
        self._result = PythonProcess()
        self._view: View | None = None
        self._looks: list[PythonSample] = []
        self._objects: dict[int, None] = {}
        self.has_open_wait = False  # one whose end depends on who can reach an object
        try:
            if interpreter := interpreter_in(image):
                self._view = View(interpreter, surroundings)
        except UnknownPythonError as error:
            self._result.unread = f"the frames of {error} in process {surroundings.pid}"
            self._result.warning = (
                f"For {error}, try: py-spy dump --pid {surroundings.pid} | triage"
            )

    def look(self, calls: Mapping[int, Call | None]) -> None:
        if (view := self._view) is None:
            return
        look = PythonSample(view)
        if view.heap.layout.objects:
            look.read_objects(calls, self._looks[0] if self._looks else None)
        else:
            old = f"Python 3.{view.heap.version}"
            self._result.warning = (
                f"The locks, queues and tasks of {old} are not read, only frames."
            )
        self._looks.append(look)
        for key, seen in _by_key(look).items():
            call = calls.get(key) if not seen.task else None
            is_blocked = seen.awaited or (call and call.name in _BLOCKING_CALLS)
            is_programs = not all(map(view.is_standard, view.since_fork(seen.frames)))
            has_child = seen.reading and seen.reading.peers
            self.has_open_wait |= bool((is_blocked or has_child) and is_programs)

    def follow_references(self, allowance: Allowance) -> None:
        """After a look. A later one follows only the actors that have moved."""
        view = self._view
        if view is None or view.heap.layout.objects is None:
            return
        look, before = self._looks[-1], _by_key(self._looks[0]) if self._looks[1:] else {}

        def follow(frames: list[PyFrame], callbacks: list[int]) -> Reached:
            reached = reach(view, frames, callbacks, min(_STEPS_FOR_ONE, allowance.steps))
            allowance.steps -= reached.steps
            self._objects |= dict.fromkeys(reached.objects)
            return reached

        for key, seen in _by_key(look).items():
            earlier = before.get(key)
            has_stayed = (
                earlier and earlier.mark == seen.mark and earlier.callbacks == seen.callbacks
            )
            if earlier and (has_stayed or not earlier.followed):
                seen.followed = earlier.followed
            elif allowance.steps > 0:
                reached = follow(seen.ahead, seen.callbacks)
                seen.uses += reached.uses
                is_opaque = key in look.loops and not look.loops[key].is_whole
                seen.followed = reached.is_whole and bool(seen.frames) and not is_opaque
        if not before and (handlers := installed_handlers(view)) is not None:
            on_loops = [each for events in look.loops.values() for each in events.signal_handles]
            reached = follow([], [*handlers, *on_loops])
            self._result.handler_uses = tuple(reached.uses) if reached.is_whole else None
        if not before:
            self._add_hooks(view, look)
        self._add_recorded_owners(view, look)
        is_forked = any(view.since_fork(t.frames) != t.frames for t in look.threads.values())
        ended = deaths(view, [*self._objects, *look.listed[:_STEPS_FOR_ONE]], is_forked)
        self._result.deaths = tuple(dict.fromkeys(ended))[:_MOST_DEATHS]

    def result(self) -> PythonProcess:
        if self._looks:
            first, last = _by_key(self._looks[0]), self._looks[-1]
            self._result.threads = {
                tid: agreed(first.get(tid), seen) for tid, seen in last.threads.items()
            }
            self._result.tasks = [agreed(first.get(at), seen) for at, seen in last.tasks.items()]
        return self._result

    def _add_hooks(self, view: View, look: PythonSample) -> None:
        reached = reach(view, [], hooks(view), _STEPS_FOR_HOOKS).uses
        signals = [replace(use, role="may") for use in reached if use.action not in (None, "end")]
        for thread in look.threads.values():
            thread.uses += signals

    def _add_recorded_owners(self, view: View, look: PythonSample) -> None:
        """A multiprocessing lock that was taken by `acquire` is known only to its own process."""
        for lock in (each for each in self._objects if view.heap.is_a(each, primitives.SEMLOCK)):
            owner = view.surroundings.thread_of(recorded_owner(view, lock) or 0, None)
            if owner in look.threads and (key := primitives.key_of(view, lock)):
                look.threads[owner or 0].uses.append(ObjectUse(key, "doubted", "release"))


def read_still(
    image: Image, surroundings: Surroundings, calls: Mapping[int, Call | None]
) -> PythonProcess:
    """Of a core, where one look is enough."""
    reader = PythonReader(image, surroundings)
    reader.look(calls)
    if reader.has_open_wait:
        reader.follow_references(Allowance())
    keep_relevant([result := reader.result()])
    return result


def keep_relevant(processes: Sequence[PythonProcess]) -> None:
    """Of all that an actor reaches, only what some actor waits on is worth saving."""
    everyone = [actor for each in processes for actor in (*each.threads.values(), *each.tasks)]
    waits = (actor.facts.awaits for actor in everyone if actor.facts.awaits)
    wanted = {local_part(key) for wait in waits for key in (wait.key, *wait.parts)}

    def relevant(uses: tuple[ObjectUse, ...]) -> tuple[ObjectUse, ...]:
        return tuple(
            use
            for use in uses
            if use.role not in ("can", "may", "has")
            or use.key.startswith(("pipe:", "socket:", EXECUTOR, THIS_PROCESS))
            or local_part(use.key) in wanted
        )

    for actor in everyone:
        actor.facts = replace(actor.facts, uses=relevant(actor.facts.uses))
    for process in processes:
        process.handler_uses = process.handler_uses and relevant(process.handler_uses)


def _by_key(look: PythonSample) -> dict[int, ActorSample]:
    return look.threads | look.tasks


def agreed(first: ActorSample | None, last: ActorSample) -> PythonThread:
    """A wait or a hold counts if both looks saw it, and a reference if either did."""
    earlier = first.uses if first else []
    is_same = first is not None and first.mark == last.mark
    if first and last.task:  # no kernel vouches for it, and addresses are soon used again
        is_same &= _wait_of(first) == _wait_of(last)
    lasting = [
        use for use in last.uses if use.role not in ("holds", "took", "runs") or use in earlier
    ]
    doubted = (replace(use, role="doubted") for use in last.uses if use not in lasting and use.line)
    reached = (use for use in earlier if use.role in ("can", "may", "has"))
    awaited, reading = last.awaited, last.reading
    before = first.awaited if first else None
    if awaited and before and before.key == awaited.key and (is_same or _polls(last)):
        awaited = replace(awaited, private=awaited.private and before.private)
    else:
        awaited = None
    if reading and not is_same:
        reading = replace(reading, steady=False) if last.task else None
    facts = Thread(
        name=last.name,
        gil="holds" if last.holds_gil else None,
        reading=reading,
        task=last.task,
        awaits=awaited,
        uses=tuple(dict.fromkeys([*lasting, *doubted, *reached])),
        followed=last.followed and first is not None and first.followed,
    )
    return PythonThread(_runs(last.frames), facts, first is not None and not is_same)


def _wait_of(task: ActorSample) -> object:
    return task.reading and task.reading.kind, task.awaited and task.awaited.key


def _polls(seen: ActorSample) -> bool:
    """As in `while not stop.wait(1)`, which sleeps on a new lock each time."""
    wait = None if seen.task else seen.awaited
    return wait is not None and (wait.is_polled or wait.kind == "file-lock")


def _runs(frames: Iterable[PyFrame]) -> list[list[Frame]]:
    runs: list[list[Frame]] = [[]]
    for frame in frames:
        code = frame.code
        runs[-1].append(Frame(code.name, file=code.file, line=frame.line or None, python=True))
        if frame.is_handler:
            runs[-1].append(Frame(signal=True))
        if frame.is_entry:
            runs.append([])
    return [run for run in runs if run]
