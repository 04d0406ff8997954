"""Which locks a thread's frames have taken: the source suggests them, and variables show them."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from triage.capture.opened import OpenProcess
from triage.capture.stacks import lock_variables
from triage.catalogue import Catalogue
from triage.hints.budget import Budget
from triage.hints.lock_statements import Statement, early_exit, statements_before
from triage.model.kinds import LOCKS
from triage.model.snapshot import Frame, LockState, LockUse, Process, Thread
from triage.names import is_anonymous
from triage.sourcefile import source_line

_MOST_ALIKE = 3  # processes with the same frames, for which gdb is started


class LockSites:
    """Works on the copies of the stacks, so it can run after the process has gone on."""

    def __init__(self, process: OpenProcess, catalogue: Catalogue, budget: Budget) -> None:
        self._unwinder, self._tasks = process.unwinder, process.stack_copies
        self._source_path, self._catalogue, self._budget = process.source_path, catalogue, budget

    def added_to(
        self, process: Process, tids: Collection[int], earlier: Counter[object]
    ) -> Process:
        """`earlier` counts the sets of frames that gdb was asked about in other processes."""
        threads = {t.tid: t for t in process.threads if t.tid and t.tid in tids}
        threads = {tid: thread for tid, thread in threads.items() if tid in self._tasks}
        stated = self._statements(threads)
        asked = {
            self._unwinder.call_frames.with_frame_pointer(self._tasks[tid]): {
                lock_variables.key(threads[tid].frames[index]): [each.expression for each in found]
                for index, found in by_frame.items()
            }
            for tid, by_frame in stated.items()
            if by_frame
        }
        places = frozenset(place for frames in asked.values() for place in frames)
        earlier[places] += 1
        answers = (
            lock_variables.read(self._unwinder, asked) if earlier[places] <= _MOST_ALIKE else {}
        )
        readings = (thread.reading for thread in process.threads)
        wanted = {r.address for r in readings if r and r.address and r.kind in LOCKS}
        result = {}
        for tid, thread in threads.items():
            uses = list(self._uses(thread, stated[tid], answers.get(tid, {})))
            result[tid] = replace(thread, locks=(*uses, *self._pointers(thread, wanted)))
        return replace(process, threads=tuple(result.get(t.tid or 0, t) for t in process.threads))

    def _own(self, thread: Thread) -> Iterator[tuple[int, Frame]]:
        for index, frame in enumerate(thread.frames):
            if not (frame.python or frame.guessed or self._catalogue.meaning(frame).runtime):
                yield index, frame

    def _statements(self, threads: Mapping[int, Thread]) -> dict[int, dict[int, list[Statement]]]:
        """Finds the statements that take a lock, by thread and frame."""
        frames = {(tid, i): f for tid, thread in threads.items() for i, f in self._own(thread)}
        found = {
            at: statements_before(self._source_path(frame.file), frame.line, is_anonymous(frame))
            for at, frame in frames.items()
            if frame.file and frame.line and self._budget.has_time()
        }
        result: dict[int, dict[int, list[Statement]]] = {tid: {} for tid in threads}
        for (tid, index), statements in found.items():
            result[tid][index] = statements
        return result

    def _uses(
        self, thread: Thread, stated: Mapping[int, list[Statement]], answers: lock_variables.Answers
    ) -> Iterator[LockUse]:
        innermost_own = min(stated, default=0)
        for index, frame in enumerate(thread.frames):
            answer = answers.get(lock_variables.key(frame), lock_variables.Answer())
            if index in stated:
                for use in _merged(index, frame, stated[index], answer):
                    path = self._source_path(frame.file or "")
                    yield replace(use, source=source_line(path, use.line or 0))
                    asks = use.state == "taking" and use.expression and not _is_rust(frame)
                    if asks and (line := early_exit(path, use.expression or "")):
                        yield LockUse(index, "leaks", line, source_line(path, line))
            elif index < innermost_own and (lock := answer.subject):
                yield LockUse(index, "taking", address=lock.address, size=lock.size)

    def _pointers(self, thread: Thread, locks: set[int]) -> Iterator[LockUse]:
        """A function keeps a lock's address in a register or a local, to unlock it with."""
        # Of the frames at one address, the last is the function that the others were inlined into.
        own = {frame.address: index for index, frame in self._own(thread)}
        for address, values in self._unwinder.call_frames.values(self._tasks[thread.tid or 0]):
            for lock in sorted(locks & values) if address in own else ():
                yield LockUse(own[address], "pointer", address=lock)


def _merged(
    index: int, frame: Frame, statements: list[Statement], answer: lock_variables.Answer
) -> Iterator[LockUse]:
    """The source says what is taken and given up. Variables say which lock, and if it is owned."""
    guards = [guard for guard in answer.guards if guard.line <= (frame.line or 0)]
    for statement in statements:
        guard = next((each for each in guards if each.name == statement.guard), None)
        if statement.released or (guard and guard.owns is False and statement.line != frame.line):
            continue
        evaluated = answer.values.get(statement.expression)
        stored = guard.locks[0] if guard and len(guard.locks) == 1 else None
        # A guard that is still being constructed has whatever was in its memory before.
        lock = (evaluated or stored) if statement.line == frame.line else (stored or evaluated)
        is_standard = guard is not None and guard.is_standard
        is_read = is_standard and bool(guard and stored and guard.owns)
        # A guard whose value was optimised out is still in scope, and a plain name cannot have
        # come to mean another lock since.
        is_guarded = is_read or (is_standard and statement.expression.isidentifier())
        # A C++ guard knows if it was unlocked or moved from. Rust's is simply left behind.
        doubted = statement.doubted and (not is_read or _is_rust(frame))
        yield LockUse(
            index,
            _state(frame, statement.line, doubted, is_guarded),
            statement.line,
            expression=statement.expression,
            address=lock.address if lock else None,
            size=lock.size if lock else 1,
            member=evaluated.member if evaluated else None,
            shared=statement.shared,
            tries=statement.tries,
            of_file=statement.of_file,
        )
    for guard in guards:
        if guard.owns is not False and all(each.guard != guard.name for each in statements):
            # Only the source would show that a Rust guard has been moved or dropped.
            doubted = guard.owns is None or _is_rust(frame)
            state = _state(frame, guard.line, doubted, guard.is_standard)
            # Its line survives even where its value was optimised out.
            for lock in guard.locks or [lock_variables.Lock(0, 1)]:
                yield LockUse(
                    index, state, guard.line, address=lock.address or None, size=lock.size,
                    shared=guard.shared,
                )  # fmt: skip


def _is_rust(frame: Frame) -> bool:
    return (frame.file or "").endswith(".rs")


def _state(frame: Frame, line: int, doubted: bool, is_guarded: bool) -> LockState:
    if line == frame.line:
        return "taking"
    return "doubted" if doubted else "guarded" if is_guarded else "taken"
