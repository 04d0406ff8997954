"""Finds CPython in a process, and lists its threads."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from triage.capture.elf.image import AT_PHDR, Image
from triage.capture.elf.modules import Module
from triage.capture.elf.symbol_table import exported_address, section_address
from triage.capture.python.vm import layouts
from triage.capture.python.vm.frames import FrameReader, PyFrame
from triage.capture.python.vm.heap import Heap
from triage.names import base_name

_MOST_LINKS = 1 << 16
_VERSION_IN_PATH = re.compile(r"python-?([23])\.?(\d{1,2})")
_GIL_SEARCHED = 256  # words of _PyRuntime, which has the GIL up to 3.11


class UnknownPythonError(Exception):
    """Its message says what was found in place of a version that we can read."""


class ThreadState(NamedTuple):
    pthread: int
    native_id: int | None
    holds_gil: bool
    frames: list[PyFrame]
    exceptions: int  # the top of its stack of those that are being handled


class Interpreter:
    def __init__(self, image: Image, module: Module, runtime: int, version: int) -> None:
        self.image, self.binary, self._runtime = image, module, runtime
        free_threaded = version >= 13 and image.memory.u64(runtime + layouts.IS_FREE_THREADED) == 1
        self.heap = Heap(image.memory, version, free_threaded)
        self.frames = FrameReader(self.heap)
        self._any_globals = 0
        self._standard_modules: dict[str, bool] = {}

    def threads(self) -> list[ThreadState]:
        heap, layout = self.heap, self.heap.layout.threads
        states = list(self._thread_states())
        holder, threads = self._gil_holder(states), []
        for state in states:
            frame = heap.word(state + layout.frame)
            if layout.in_cframe is not None:
                frame = heap.word(frame + layout.in_cframe)
            pthread, native_id = heap.memory.unpack("2Q", state + layout.pthread)
            frames = self.frames.stack(frame)
            known_id = native_id if heap.version >= 11 else None
            exceptions = heap.word(state + layout.exceptions)
            threads.append(ThreadState(pthread, known_id, state == holder, frames, exceptions))
            self._any_globals = self._any_globals or (frames[-1].globals if frames else 0)
        return threads

    def module_globals(self, name: str) -> dict[str, int]:
        """A module that was not imported has none. The threads must have been read first."""
        return self.heap.attributes(self.module(name))

    def module(self, name: str) -> int:
        alike = self._imported.get(len(name), ())
        return next((module for key, module in alike if self.heap.identifier(key) == name), 0)

    def full_version(self) -> str | None:
        text = (
            self.heap.text(self.heap.get(self.module("sys"), "version"))
            if self.heap.layout.objects
            else None
        )
        found = re.match(r"3\.\d+\.\w+", text or "")
        return found[0] if found else None

    def is_standard(self, file: str) -> bool:
        """Whether this source file is the standard library's."""
        return file.startswith("<frozen ") or _is_in_library(self._standard_folder, file)

    def is_standard_module(self, name: str) -> bool:
        """Its file tells, since the standard library's names differ from version to version."""
        if name not in self._standard_modules:
            file = self.heap.text(self.heap.get(self.module(name), "__file__"))
            if file:
                is_standard = (
                    _is_in_library(self._installed_folder, file) or "/lib-dynload/" in file
                )
            else:  # built in, or made by the program
                is_standard = name in sys.stdlib_module_names
            self._standard_modules[name] = is_standard
        return self._standard_modules[name]

    def main_state(self) -> int:
        """The main interpreter's PyInterpreterState."""
        return [0, *self._interpreters()][-1]

    def listed_tasks(self) -> Iterator[int]:
        """From 3.14, the tasks that are written in C are on lists of their threads."""
        if not (words := self._asyncio_offsets):
            return
        heads = [state + words[layouts.THREAD_TASKS] for state in self._thread_states()]
        heads += (each + words[layouts.INTERPRETER_TASKS] for each in self._interpreters())
        for head in heads:
            nodes = self._linked(self.heap.word(head), 0, 4 * _MOST_LINKS)
            yield from (node - words[layouts.TASK_NODE] for node in nodes if node != head)

    @cached_property
    def _asyncio_offsets(self) -> tuple[int, ...]:
        if self.heap.version < 14:
            return ()
        extensions = (m for m in self.image.modules if base_name(m.path).startswith("_asyncio."))
        for module in (*extensions, self.binary):
            if module.file and (address := section_address(module.file, ".AsyncioDebug")):
                return self.heap.memory.unpack("13Q", module.bias + address)
        return ()

    @cached_property
    def _imported(self) -> dict[int, list[tuple[int, int]]]:
        """sys.modules by the length of each name, since reading thousands of names is slow."""
        heap, by_length = self.heap, defaultdict(list)
        # This needs no offset: the globals of builtins.__spec__'s methods have `sys`.
        builtins = heap.namespace(self._any_globals).get("__builtins__", 0)
        spec = (heap.namespace(builtins) or heap.attributes(builtins)).get("__spec__", 0)
        method = heap.namespace(heap.type_of(spec).namespace).get("__init__", 0)
        system = heap.namespace(heap.member(method, "__globals__")).get("sys", 0)
        for key, module in heap.pairs(heap.get(system, "modules")):
            by_length[heap.field(key)].append((key, module))
        return by_length

    @cached_property
    def _standard_folder(self) -> str:
        """The folder that its code objects name, which is not where it lies if it was moved."""
        for module, function in (("threading", "current_thread"), ("encodings", "search_function")):
            code = self.frames.code(self.heap.code_of(self.module_globals(module).get(function, 0)))
            if code and (folder := code.file.rpartition(module)[0]).endswith("/"):
                return folder
        return "\0"

    @cached_property
    def _installed_folder(self) -> str:
        """Where the standard library lies now."""
        file = self.heap.text(self.heap.get(self.module("encodings"), "__file__")) or ""
        return file.rpartition("encodings/")[0] or "\0"

    def _offset(self, entry: int) -> int:
        return self.heap.word(self._runtime + entry) if self.heap.version >= 13 else entry

    def _interpreters(self) -> Iterator[int]:
        layout = self.heap.layout.threads
        first = self.heap.word(self._runtime + self._offset(layout.first_interpreter))
        return self._linked(first, self._offset(layout.next_interpreter), _MOST_LINKS)

    def _thread_states(self) -> Iterator[int]:
        offset = self._offset(self.heap.layout.threads.first_thread)
        for interpreter in reversed(list(self._interpreters())):  # the main one is last
            first = self.heap.word(interpreter + offset)
            yield from self._linked(first, layouts.NEXT_THREAD, _MOST_LINKS)

    def _linked(self, node: int, link: int, most: int) -> Iterator[int]:
        seen: set[int] = set()
        while node and node not in seen and len(seen) < most:
            seen.add(node)
            yield node
            node = self.heap.word(node + link)

    def _gil_holder(self, states: list[int]) -> int | None:
        heap, status = self.heap, self.heap.layout.threads.status
        if status is not None:
            active = [s for s in states if heap.memory.u32(s + status) & layouts.ACTIVE]
            return active[0] if len(active) == 1 and not heap.free_threaded else None
        # struct _gil_runtime_state: interval, last_holder, locked. Its offset depends on libc.
        words, known = heap.words(self._runtime, _GIL_SEARCHED), set(states)
        for interval, holder, locked in zip(words, words[1:], words[2:], strict=False):
            if 0 < interval <= 10**8 and holder in known and locked & 0xFFFFFFFF <= 1:
                return holder if locked & 1 else None
        return None


def _is_in_library(folder: str, file: str) -> bool:
    inside = file.removeprefix(folder)
    return inside != file and not inside.startswith(("site-packages/", "dist-packages/"))


def interpreter_in(image: Image) -> Interpreter | None:
    """Returns None if only the name of a file suggested that there is one."""
    named = [m for m in image.modules if base_name(m.path).startswith(("python", "libpython"))]
    executable = image.module_from(AT_PHDR)
    for module in dict.fromkeys(filter(None, [executable, *named])):
        if not module.file or not exported_address(module.file, "Py_IsInitialized"):
            continue
        major, minor = _version(image, module)
        runtime = exported_address(module.file, "_PyRuntime")
        if major != 3 or minor not in layouts.LAYOUTS or not runtime:
            raise UnknownPythonError(f"Python {major}.{minor}" if major else "an unknown Python")
        return Interpreter(image, module, module.bias + runtime, minor)
    if any(module.file is None for module in named):
        raise UnknownPythonError("a Python whose file cannot be opened")
    return None


def _version(image: Image, module: Module) -> tuple[int, int]:
    if address := exported_address(module.file or "", "Py_Version"):  # from 3.11
        minor, major = image.memory.unpack("2x2B", module.bias + address)
        return major, minor
    paths = (base_name(module.path), *(each.path for each in image.modules))
    found = next(filter(None, map(_VERSION_IN_PATH.search, paths)), None)
    return (int(found[1]), int(found[2])) if found else (0, 0)
