"""Sections of stacks -> processes of threads. Repeats collapse, and two views of a thread join."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec import Struct

from triage.model.snapshot import Frame, Process, Thread, calls_of
from triage.parse.dump import Section, Stack
from triage.parse.frames.interleave import interleaved
from triage.parse.threads.families import with_families
from triage.parse.threads.identity import Identity, SeenThread, grouped_by_process

_SHOW_NATIVE_THREADS = {"gdb", "lldb", "eu-stack", "macos", "WinDbg"}
_NUMBER = attrgetter("number")


class _Draft(Struct, eq=False):
    stack: Stack  # gathers the thread's ids and labels
    section: Section
    native: Sequence[Frame] = ()
    python: Sequence[Frame] = ()
    earlier: Sequence[Frame] = ()
    samples: int = 1

    @property
    def is_thread(self) -> bool:
        return bool(self.stack.tid or self.native or self.python or self.stack.is_frameless)


@dataclass
class _Threads:
    """The threads of one process, found by any id that a tool gives."""

    drafts: list[_Draft] = field(default_factory=list)
    printed: list[_Draft | Thread] = field(default_factory=list)  # those, and the finished ones
    by_tid: dict[int | None, _Draft] = field(default_factory=dict)
    by_pthread: dict[int | None, _Draft] = field(default_factory=dict)
    by_number: dict[int | None, _Draft] = field(default_factory=dict)
    by_stack: dict[Stack, _Draft] = field(default_factory=dict)
    by_top: dict[object, list[_Draft]] = field(default_factory=dict)

    def add_headed(self, stack: Stack, section: Section) -> None:
        draft = self._named(stack)
        if draft is None:
            draft = self._new(stack, section)
        else:
            _absorb(draft, stack, section)
        self.by_tid[stack.tid] = self.by_pthread[stack.pthread] = draft
        self.by_number[stack.number] = self.by_stack[stack] = draft

    def add_distinct(self, section: Section, tops: set[str | None]) -> None:
        """Native threads that were printed once each, as in most large dumps."""
        for stack in section.stacks:
            frames = stack.repeated
            if frames is None or calls_of(frames)[0].function in tops:
                if stack.headed:
                    self.by_stack[stack] = self._new(stack, section)
            else:  # nothing can be merged into it
                ids = stack.tid, stack.number, stack.name, stack.pthread
                self.printed.append(Thread(*ids, frames, stack.signal))

    def add_bare(self, stacks: list[tuple[Stack, Section]], tops: set[str | None]) -> None:
        """A stack with no header may be a second printing of another."""
        for draft in self.drafts if stacks else ():
            if (calls := calls_of(draft.native)) and calls[0].function in tops:
                self.by_top.setdefault(_top(draft.native), []).append(draft)
        for stack, section in stacks:
            frames = _frames(stack)
            if self._is_echo(stack):
                continue
            selected = stack.selected and self.by_stack.get(stack.selected)
            alike = self.by_top.setdefault(_top(frames), [])
            repeated = next((d for d in alike[:50] if _repeats(d, stack, section)), None)
            if selected and (_is_python(frames) or _one_begins_other(selected.native, frames)):
                _absorb(selected, stack, section)
            elif repeated:
                _absorb(repeated, stack, section)
            elif self._has_one_thread() and _is_python(frames) and _lacks_python(self.drafts[0]):
                _absorb(self.drafts[0], stack, section)
            else:
                alike.append(self._new(stack, section))

    def _has_one_thread(self) -> bool:
        return len(self.printed) == len(self.drafts) == 1

    def _is_echo(self, stack: Stack) -> bool:
        """`frame 3` in a gdb script prints that frame again, with no prompt to say so."""
        if len(stack.frames) > 1 or not (level := stack.last_number):
            return False
        known = (draft.native[level : level + 1] for draft in self.drafts[-1000:])
        return any(_one_begins_other(stack.frames, each) for each in known if each)

    def _named(self, stack: Stack) -> _Draft | None:
        if stack.tid is not None and stack.tid in self.by_tid:
            return self.by_tid[stack.tid]
        for key, index in ((stack.pthread, self.by_pthread), (stack.number, self.by_number)):
            draft = None if key is None else index.get(key)
            if draft and (stack.tid is None or draft.stack.tid is None):
                return draft
        return None

    def _new(self, stack: Stack, section: Section) -> _Draft:
        if _is_python(frames := _frames(stack)):
            draft = _Draft(stack, section, python=frames)
        else:
            draft = _Draft(stack, section, frames)
        self.drafts.append(draft)
        self.printed.append(draft)
        return draft


def assemble(sections: list[Section]) -> tuple[Process, ...]:
    has_better = any(s.has_frames and not s.incidental for part in sections for s in part.stacks)
    for section in sections:
        section.stacks = [s for s in section.stacks if not (s.incidental and has_better)]
    shown = [section for section in sections if any(s.has_frames for s in section.stacks)]
    processes = map(_process, grouped_by_process(shown, _identity))
    return with_families(sorted(processes, key=lambda process: process.rank or 0))


def _identity(section: Section) -> Identity:
    threads = [SeenThread(stack.tid, stack.pthread, _frames(stack)) for stack in section.stacks]
    return Identity(section.host, section.rank, section.pid, section.input, threads)


def _threads_of(sections: list[Section]) -> _Threads:
    threads, first = _Threads(), sections[0]
    headless = [(s, section) for section in sections for s in section.stacks if not s.headed]
    bare = [(stack, section) for stack, section in headless if stack.frames]
    # A bare stack can only repeat a thread that has the same function on top.
    tops = {_frames(stack)[0].function for stack, _ in bare}
    is_one_gdb_run = len(sections) == 1 and first.tools.keys() == {"gdb"}
    if is_one_gdb_run and len(first.tids_by_number) == len(first.stacks) - len(headless):
        threads.add_distinct(first, tops)
    else:
        for section in sections:
            for stack in filter(attrgetter("headed"), section.stacks):
                threads.add_headed(stack, section)
    threads.add_bare(bare, tops)
    return threads


def _process(sections: list[Section]) -> Process:
    found = _threads_of(sections)
    drafts = [draft for draft in found.drafts if draft.is_thread]
    threads = [
        each if isinstance(each, Thread) else _thread(each)
        for each in found.printed
        if isinstance(each, Thread) or each.is_thread
    ]
    if all(draft.stack.number is not None for draft in drafts):
        threads.sort(key=_NUMBER)
    first = sections[0]
    return Process(
        pid=next((section.pid for section in sections if section.pid), None),
        threads=tuple(threads),
        input=first.input,
        tools=tuple({tool: None for section in sections for tool in section.tools}),
        command=next((section.command for section in sections if section.command), None),
        host=next((section.host for section in sections if section.host), None),
        rank=next((section.rank for section in sections if section.rank is not None), None),
        parent=first.parent,
        complete=any(_shows_every_thread(section, drafts, threads) for section in sections),
        owners=tuple(owner for section in sections for owner in section.owners),
    )


def _thread(draft: _Draft) -> Thread:
    stack = draft.stack
    frames = draft.native or draft.python if draft.python else draft.native
    if draft.python and draft.native and not any(frame.python for frame in draft.native):
        frames = interleaved(draft.native, [draft.python])
    return Thread(
        stack.tid, stack.number, stack.name, stack.pthread, frames, stack.signal, stack.gil,
        stack.activity, stack.top_missing, draft.samples, draft.earlier,
        locks=tuple(stack.locks) if stack.locks and len(frames) == len(stack.frames) else (),
        task=stack.task,
        unmoved_for=stack.blocked_for, is_overdue=stack.is_overdue, acquisition=stack.acquisition,
    )  # fmt: skip


def _shows_every_thread(section: Section, drafts: list[_Draft], threads: list[Thread]) -> bool:
    if not all(
        d.stack.headed and (d.stack.repeated is not None or d.native or d.python) for d in drafts
    ):
        return False
    if section.announced and section.announced - {thread.tid for thread in threads}:
        return False
    numbers = set(map(_NUMBER, section.stacks)) - {None}
    if not numbers:
        return section.lists_all or ("pystack" in section.tools and all(d.native for d in drafts))
    if not _SHOW_NATIVE_THREADS & section.tools.keys() or 1 not in numbers:
        return False
    unbroken = max(filter(None, numbers)) <= len(numbers)
    if section.numbered_down:
        return unbroken or section.lists_all or bool(section.announced)
    return unbroken and (section.lists_all or ("lldb" in section.tools and len(numbers) > 1))


def _absorb(draft: _Draft, stack: Stack, section: Section) -> None:
    known = draft.stack
    for name in ("number", "tid", "pthread", "name", "signal", "gil", "activity"):
        if getattr(stack, name) is not None:
            setattr(known, name, getattr(stack, name))
    known.blocked_for = max(known.blocked_for, stack.blocked_for)
    frames = _frames(stack)
    if not frames:
        return
    python = _is_python(frames)
    old = draft.python if python else draft.native
    same_tool = section.tools.keys() & draft.section.tools.keys()
    if old and section is not draft.section and same_tool:
        draft.samples += 1
    draft.section = section
    if (
        not old
        or _one_begins_other(old, frames)
        or not same_tool
        or min(len(old), len(frames)) == 1
    ):
        frames = max(frames, old, key=len)
    else:
        draft.earlier, draft.samples = old, max(draft.samples, 2)
    if python:
        draft.python = frames
    elif frames is not old:
        draft.native, known.top_missing = frames, stack.top_missing


def _repeats(draft: _Draft, stack: Stack, section: Section) -> bool:
    frames = _frames(stack)
    if not draft.native or not _one_begins_other(draft.native, frames):
        return False
    # Equal bare stacks, one straight after another, are two threads in the same place.
    between = draft.stack.prompts != stack.prompts or draft.section is not section
    return draft.stack.headed or between or len(draft.native) != len(frames)


def _frames(stack: Stack) -> Sequence[Frame]:
    if stack.repeated is not None:
        return stack.repeated
    return tuple(stack.frames[::-1] if stack.outermost_first else stack.frames)


def _is_python(frames: Sequence[Frame]) -> bool:
    calls = calls_of(frames)
    return bool(calls) and calls[0].python and all(frame.python for frame in calls)


def _lacks_python(draft: _Draft) -> bool:
    return bool(draft.native) and not draft.python


def _top(frames: Sequence[Frame]) -> object:
    return (frames[0].function, frames[0].address) if frames else None


def _one_begins_other(first: Sequence[Frame], second: Sequence[Frame]) -> bool:
    return all(
        (a.function, a.address) == (b.function, b.address)
        and (a.line == b.line or a.line is None or b.line is None)
        for a, b in zip(first, second, strict=False)
    )
