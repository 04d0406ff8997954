"""Registers and stacks -> frames. Each distinct stack is unwound once."""

import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from triage.capture.elf.call_frames import CallFrames
from triage.capture.elf.debug_info import DebugInfo
from triage.capture.elf.image import AT_BASE, AT_PHDR, Task, stack_from, stack_start
from triage.capture.elf.minicore import Chunk, write_core
from triage.capture.elf.modules import Module
from triage.capture.elf.symbol_table import section_size
from triage.capture.linux.machine import X86_64
from triage.capture.stacks.debuggers import INSTALL_HINT, Debugger, DebuggerError, Request, Stacks
from triage.catalogue import Catalogue
from triage.model.snapshot import Frame
from triage.names import bare_name
from triage.parse.frames.symbols import function_in

_WITHOUT_ONE = "lines and inlined calls may be missing, as those in separate debug files are"
_DEBUG_INFO_SECONDS = 4.0
_SIGNS_OF_LINES = (".debug_info", ".zdebug_info", ".gnu_debuglink")
_DEBUG_FILES = Path("/usr/lib/debug/.build-id")
_MOST_GUESSED = 64
_SAVED_SP = 21  # words from a signal frame's return address to rsp in its ucontext_t, on x86-64

# The slots of a stack that point into code, and their values.
Pointers = tuple[tuple[int, int], ...]
Likeness = tuple[int, bool, Pointers]  # a stack's pc, whether its registers are known, its pointers
# By the loaded files and the stack: its frames, and the tool that named them.
UnwoundStacks = dict[tuple[object, Likeness], tuple[tuple[Frame, ...], str | None]]


@dataclass
class Unwound:
    frames: dict[int, tuple[Frame, ...]] = field(default_factory=dict)
    tool: str | None = None
    warnings: list[str] = field(default_factory=list)


class Unwinder:
    def __init__(
        self, call_frames: CallFrames, catalogue: Catalogue, earlier: UnwoundStacks
    ) -> None:
        """`earlier` is shared by the processes of a capture, since forks have the same stacks."""
        self.call_frames, self.image = call_frames, call_frames.image
        self.catalogue, self._earlier = catalogue, earlier
        self._is_code = cache(self.image.memory.is_code)
        self._debug_info: dict[Module, DebugInfo] = {}
        self._deadline = 0.0
        self._with_lines = cache(self._find_lines)
        self._placed = cache(self._place)

    def code_pointers(self, task: Task) -> Pointers:
        is_code = self._is_code
        return tuple(
            (slot, word) for slot, word in enumerate(task.words) if word > 0xFFFF and is_code(word)
        )

    def unwind(self, tasks: Iterable[Task], debuggers: Sequence[Debugger]) -> Unwound:
        alike: dict[Likeness, list[Task]] = {}
        for task in tasks:
            alike.setdefault((task.pc, task.exact, self.code_pointers(task)), []).append(task)
        loaded = tuple((module.start, module.mappings[0].file_id) for module in self.image.modules)
        result = Unwound()
        if not debuggers:
            result.warnings.append(f"No debugger is installed, so {_WITHOUT_ONE}. {INSTALL_HINT}")
        fresh = {
            likeness: self.call_frames.with_frame_pointer(same[0])
            for likeness, same in alike.items()
            if (loaded, likeness) not in self._earlier
        }
        for likeness, frames in self._frames_of(fresh, debuggers, result):
            self._earlier[loaded, likeness] = frames, result.tool
        for likeness, same in alike.items():
            frames, result.tool = self._earlier[loaded, likeness]
            result.frames.update(dict.fromkeys((task.tid for task in same), frames))
        return result

    def _frames_of(
        self, tasks: dict[Likeness, Task], debuggers: Sequence[Debugger], result: Unwound
    ) -> Iterator[tuple[Likeness, tuple[Frame, ...]]]:
        executable = self.image.module_from(AT_PHDR)
        can_ask = tasks and executable and executable.file  # no debugger starts without it
        stacks = self._ask(list(tasks.values()), debuggers, result) if can_ask else {}
        lined = self._modules_with_lines(stacks)
        for likeness, task in tasks.items():
            named = self._filled(stacks.get(task.tid, []), lined) or self._walked(task)
            yield likeness, self._finished(task, named, likeness[2])

    def _modules_with_lines(self, stacks: Stacks) -> set[Module | None]:
        frames = (frame for stack in stacks.values() for frame in stack)
        return {self.image.module_at(frame.address or 0) for frame in frames if frame.line}

    def _filled(self, frames: list[Frame], lined: set[Module | None]) -> list[Frame]:
        """elfutils finds no lines without .debug_aranges, which clang leaves out."""
        filled = []
        for index, frame in enumerate(frames):
            lacks = frame.address and self.image.module_at(frame.address) not in lined
            filled += (self._with_lines(frame.address, index > 0) if lacks else []) or [frame]
        return filled

    def _walked(self, task: Task) -> list[Frame]:
        calls = self.call_frames.addresses(task)
        return [f for call in calls for f in self._with_lines(*call) or [self._named(*call)]]

    def _find_lines(self, address: int, is_return: bool) -> list[Frame]:
        module = self.image.module_at(address)
        # The time is kept for the program's own files.
        if (
            not (module and module.file)
            or self.catalogue.meaning(Frame(module=module.path)).runtime
        ):
            return []
        if module not in self._debug_info:
            self._deadline = self._deadline or time.monotonic() + _DEBUG_INFO_SECONDS
            self._debug_info[module] = DebugInfo(
                self.image.debug_file(module) or module.file, self._deadline
            )
        frames = self._debug_info[module].frames(address - is_return - module.bias)
        if frames and (symbol := self._named(address, is_return).function):
            frames[-1] = replace(frames[-1], function=symbol)
        return [replace(frame, address=address) for frame in frames]

    @contextmanager
    def request(self, tasks: list[Task], program: str, with_data: bool) -> Iterator[Request]:
        """A core of these threads, for a debugger. `with_data` adds the modules' variables."""
        image = self.image
        executable = image.module_from(AT_PHDR)
        if executable is None or executable.file is None:
            raise DebuggerError("cannot open the executable")
        pointers = {task: self.code_pointers(task) for task in tasks}
        extra = [c for task in tasks for c in self._interrupted_stacks(task, pointers[task])]
        addresses = {word for found in pointers.values() for _, word in found}
        addresses.update(word for task in tasks for word in image.machine.words(task.registers))
        addresses.update(
            w for _, data in extra for w in memoryview(data[: len(data) & ~7]).cast("Q")
        )
        mentioned = {*map(image.module_at, addresses), image.module_from(AT_BASE)}
        others = (m for m in image.modules if m in mentioned and m is not executable)
        paths = {module: module.file for module in (executable, *others) if module.file}
        extra += [chunk for module in paths for chunk in module.variables()] if with_data else []
        with _nameless_file() as core, self._debug_folder(paths) as folder:
            os.fchmod(core.fileno(), 0o600)
            write_core(core, image, tasks, paths, extra)
            path = f"/proc/self/fd/{core.fileno()}"
            has_lines = any(map(self._has_own_lines, paths))
            yield Request(
                program, path, executable.file, len(tasks), [core.fileno()], has_lines, folder
            )

    @contextmanager
    def _debug_folder(self, modules: Iterable[Module]) -> Iterator[str | None]:
        """Links to their debug files, laid out as every debugger expects."""
        files = {module.build_id: self.image.debug_file(module) for module in modules}
        if not any(files.values()):
            yield None
            return
        with tempfile.TemporaryDirectory() as folder:
            for digits, file in files.items():
                if digits and file:
                    link = Path(folder, ".build-id", digits[:2], f"{digits[2:]}.debug")
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(file)
            yield folder

    def _has_own_lines(self, module: Module) -> bool:
        sizes = (section_size(module.file or "", name) for name in _SIGNS_OF_LINES)
        digits = module.build_id or ""
        has_lines = any(sizes) or (_DEBUG_FILES / digits[:2] / f"{digits[2:]}.debug").is_file()
        has_lines = has_lines or self.image.debug_file(module) is not None
        return has_lines and not self.catalogue.meaning(Frame(module=module.path)).runtime

    def _ask(self, tasks: list[Task], debuggers: Sequence[Debugger], result: Unwound) -> Stacks:
        coarse: Stacks = {}
        for debugger in debuggers:
            try:
                with self.request(tasks, debugger.program, with_data=False) as request:
                    stacks = debugger.unwind(request)
                problem = "named no frames"
            except (DebuggerError, OSError) as error:
                stacks, problem = {}, str(error)
            if stacks:
                result.tool = "eu-stack" if debugger.name == "elfutils" else debugger.name
                is_coarse = debugger.name == "elfutils" and (
                    self._hides_inlined_calls(stacks) or self._hides_lines(stacks)
                )
                if not is_coarse:
                    return stacks
                coarse = stacks
            elif not coarse:
                instead = _WITHOUT_ONE if debugger is debuggers[-1] else "another was tried"
                result.warnings.append(
                    f"{debugger.program} {problem}, so {instead}. Try another --debugger."
                )
        return coarse

    def _hides_lines(self, stacks: Stacks) -> bool:
        """Neither eu-stack nor pyelftools reads zstd sections, or clang's split DWARF."""
        lined = self._modules_with_lines(stacks)
        for stack in stacks.values():
            self._filled(stack, lined)
        return any(each.needs_debugger for each in self._debug_info.values())

    def _hides_inlined_calls(self, stacks: Stacks) -> bool:
        """eu-stack misses those of Rust, and gives their lines to the function around them."""
        frames = (frame for stack in stacks.values() for frame in stack)
        in_rust = (self.catalogue.meaning(f) for f in frames if (f.file or "").endswith(".rs"))
        # A launcher, too, may be all that shows of the closure that it ran.
        return any(
            "glue" in each.roles or ("standard-source" in each.roles and not each.runtime)
            for each in in_rust
        )

    def _interrupted_stacks(self, task: Task, pointers: Pointers) -> list[Chunk]:
        """A handler may run on a stack of its own, with the interrupted code on the usual one."""
        words = task.words
        starts = [
            stack_start(words[slot + _SAVED_SP])
            for slot, word in pointers
            if self.image.machine is X86_64
            and slot + _SAVED_SP < len(words)
            and self._is_sigreturn(word)
        ]
        return [(start, stack_from(self.image.memory, start)) for start in starts[:4]]

    def _is_sigreturn(self, address: int) -> bool:
        return self._placed(Frame(address=address), True).signal

    def _finished(self, task: Task, named: list[Frame], pointers: Pointers) -> tuple[Frame, ...]:
        frames: list[Frame] = []
        for frame in named:
            if frames and not self._is_code(
                frame.address if frame.address is not None else task.pc
            ):
                break  # the unwinder has lost its way
            frames.append(self._placed(frame, bool(frames)))
        meanings = [self.catalogue.meaning(frame) for frame in frames]
        left_libc = not all("libc" in meaning.roles for meaning in meanings)
        rooted = meanings[-1].roles & {"libc", "main-root", "thread-root"}
        if len(frames) == 1 or not left_libc or not (rooted or task.exact):
            frames += self._guessed(frames, pointers)
        return tuple(frames)

    def _guessed(self, known: list[Frame], pointers: Pointers) -> list[Frame]:
        """Every return address further up the stack. Some are left over from earlier calls."""
        addresses = [word for _, word in pointers]
        for frame in known[1:]:
            if frame.address in addresses:
                addresses = addresses[addresses.index(frame.address) + 1 :]
        memory, machine = self.image.memory, self.image.machine
        returns = [
            a
            for a in addresses
            if machine.ends_in_call(memory.read(a - 8, 8)) or self._is_sigreturn(a)
        ]
        frames = (
            self._placed(self._named(address, 1), True) for address in returns[:_MOST_GUESSED]
        )
        return [replace(frame, guessed=True) for frame in frames]

    def _named(self, address: int, back: int) -> Frame:
        symbol = self.image.symbol_at(address - back, code=True)
        return Frame(function_in(symbol[0]) if symbol else None, address)

    def _with_scope(self, frame: Frame, address: int) -> Frame:
        """eu-stack prints `wait<F>` where F is a local type. The symbol table has its full name."""
        if frame.inlined or not (frame.file and frame.function):
            return frame
        name, meaning = bare_name(frame.function), self.catalogue.meaning(frame)
        is_in_doubt = "standard-source" in meaning.roles or frame.function == "operator()"
        if "::" in name or not is_in_doubt:
            return frame
        symbol = self._named(address, 0).function
        is_same = symbol is not None and bare_name(symbol).endswith(f"::{name}")
        return replace(frame, function=symbol) if is_same else frame

    def _place(self, frame: Frame, is_return: bool) -> Frame:
        """Add what we know better than the debugger: the module, and where the function starts."""
        if frame.address is None:
            return frame
        module: Module | None = self.image.module_at(frame.address)
        mapping = self.image.memory.mapping_at(frame.address)
        code = self.image.machine.sigreturn
        return replace(
            self._with_scope(frame, frame.address - is_return),
            module=module.path if module else (mapping.path or None) if mapping else None,
            signal=frame.signal or self.image.memory.read(frame.address, len(code)) == code,
            offset=frame.address - module.bias if module and not frame.function else None,
            entry=None
            if frame.function or not module
            else module.function_start(frame.address - is_return),
        )


def _nameless_file() -> BinaryIO:
    """With no name, a copy of the stacks cannot be left behind."""
    if hasattr(os, "memfd_create"):  # conda's Python is built without it
        return os.fdopen(os.memfd_create("triage-snapshot"), "w+b")
    return tempfile.TemporaryFile()
