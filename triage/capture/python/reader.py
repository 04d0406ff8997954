"""Two samples of a Python process -> its frames, and what held still between them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from triage.capture.elf.image import Image
from triage.capture.linux.machine import Call
from triage.capture.python.sample import PythonSample
from triage.capture.python.torch.facts import RankFacts, agreed_rank
from triage.capture.python.view import ActorSample, Surroundings, View
from triage.capture.python.vm.frames import PyFrame
from triage.capture.python.vm.interpreter import UnknownPythonError, interpreter_in
from triage.model.snapshot import Frame, Thread

_HOLDS = ("holds", "took", "borrows", "runs")


@dataclass
class PythonThread:
    runs: list[list[Frame]]  # innermost first; each run belongs to one native evaluator frame
    facts: Thread  # all but its frames; those in its uses count Python frames only
    has_moved: bool = False
    frames: Sequence[PyFrame] = ()  # those of the runs, to read more of on demand


@dataclass
class PythonProcess:
    threads: dict[int, PythonThread] = field(default_factory=dict)
    tasks: list[PythonThread] = field(default_factory=list)
    version: str | None = None
    unread: str | None = None  # in words
    warning: str | None = None


class PythonReader:
    def __init__(
        self,
        image: Image,
        surroundings: Surroundings,
        system_calls: Callable[[], Mapping[int, Call | None]],
    ) -> None:
        self._system_calls = system_calls
        self._result = PythonProcess()
        self._view: View | None = None
        self._samples: list[PythonSample] = []
        try:
            if interpreter := interpreter_in(image):
                self._view = View(interpreter, surroundings)
        except UnknownPythonError as error:
            self._result.unread = f"the frames of {error} in process {surroundings.pid}"
            self._result.warning = (
                f"For {error}, try: py-spy dump --pid {surroundings.pid} | triage"
            )
        if self._view and not self._view.heap.layout.objects:
            old = f"Python 3.{self._view.heap.version}"
            self._result.warning = (
                f"The locks, queues and tasks of {old} are not read, only frames."
            )

    @property
    def last_sample(self) -> PythonSample | None:
        """Is None where the objects of this Python cannot be read."""
        has_objects = self._samples and self._samples[-1].view.heap.layout.objects
        return self._samples[-1] if has_objects else None

    @property
    def rank(self) -> RankFacts | None:
        if not self._samples:
            return None
        first, last = self._samples[0].rank, self._samples[-1].rank
        return agreed_rank(first, last) if first and last else last

    def fresh_sample(self) -> PythonSample | None:
        """Takes one, and keeps no other."""
        self._samples.clear()
        self.take_sample()
        return self._samples[-1] if self._samples else None

    def take_sample(self) -> None:
        if self._view is None:
            return
        sample = PythonSample(self._view)
        if self._view.heap.layout.objects:
            sample.read_objects(self._system_calls(), next(iter(self._samples), None))
        self._samples.append(sample)

    def result(self) -> PythonProcess:
        if self._samples:
            first, last = self._samples[0], self._samples[-1]
            self._result.version = last.view.interpreter.full_version()
            self._result.threads = {
                tid: agreed(first.threads.get(tid), seen) for tid, seen in last.threads.items()
            }
            self._result.tasks = [
                agreed(first.tasks.get(address), seen) for address, seen in last.tasks.items()
            ]
        return self._result


def agreed(first: ActorSample | None, last: ActorSample) -> PythonThread:
    """A wait or a hold counts only if both samples show it."""
    earlier = first.uses if first else []
    is_same = first is not None and first.position == last.position
    if first and last.task:  # no kernel vouches for it, and addresses are soon used again
        is_same &= _wait_of(first) == _wait_of(last)
    if first and last.reading and last.reading.attempt:  # its frames move as it polls
        is_same = first.reading is not None and first.reading.attempt == last.reading.attempt
    is_same &= first is not None and _request_key(first) == _request_key(last)
    lasting = [use for use in last.uses if use.role not in _HOLDS or use in earlier]
    doubted = (replace(use, role="doubted") for use in last.uses if use not in lasting and use.line)
    awaited, reading = last.awaited, last.reading
    before = first.awaited if first else None
    is_same_wait = first is not None and _blockers(first) == _blockers(last)
    if (
        awaited
        and before
        and before.key == awaited.key
        and is_same_wait
        and (is_same or _polls(last))
    ):
        private, borrowed = (
            awaited.private and before.private,
            min(awaited.borrowed, before.borrowed),
        )
        awaited = replace(awaited, private=private, borrowed=borrowed)
    else:
        awaited = None
    if reading and not is_same:
        reading = replace(reading, steady=False) if last.task or reading.attempt else None
    facts = Thread(
        name=last.name,
        gil="holds" if last.holds_gil else None,
        reading=reading,
        task=last.task,
        awaits=awaited,
        uses=tuple(dict.fromkeys([*lasting, *doubted])),
        request=last.request,
        query=last.query,
        in_task=last.in_task,
        collective=last.collective,
        handling=last.handling,
    )
    return PythonThread(_runs(last.frames), facts, first is not None and not is_same, last.frames)


def _request_key(seen: ActorSample | None) -> str | None:
    return seen.request.key if seen and seen.request else None


def _wait_of(task: ActorSample) -> object:
    return task.reading and task.reading.kind, task.awaited and task.awaited.key


def _blockers(seen: ActorSample) -> object:
    return seen.query and seen.query.blockers


def _polls(seen: ActorSample) -> bool:
    """Whether it sleeps on a new lock each time, as `while not stop.wait(1)` does."""
    wait = None if seen.task else seen.awaited
    return wait is not None and (wait.timed or wait.kind == "file-lock")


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
