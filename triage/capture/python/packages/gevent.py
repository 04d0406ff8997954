"""gevent's greenlets, and what each waits for.

Its locks, queues and events are compiled, so they show no frame and their fields have no names.
Each has a list of its waiters, though, and that tells which of them a greenlet waits on.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain, islice, takewhile

from msgspec.structs import replace

from triage.capture.python.objects.object_waits import assigned, outermost_wait, timeout_of, wait_on
from triage.capture.python.objects.primitives import primitive_of
from triage.capture.python.objects.sockets import descriptor_behind
from triage.capture.python.packages.greenlet import state_of, suspended_frames
from triage.capture.python.packages.package import Coroutine, Loop, OnSocket, Package, Threads, Wait
from triage.capture.python.standard.pools import Completer
from triage.capture.python.standard.tasks import MOST_LISTED
from triage.capture.python.view import ActorSample, View, digest
from triage.capture.python.vm.collector import tracked_objects
from triage.capture.python.vm.frames import PyFrame
from triage.capture.python.vm.heap import Heap
from triage.model.snapshot import Awaited, Reading

_GREENLET, _HUB, _TIMEOUT = "greenlet.greenlet", "gevent.Hub", "gevent.Timeout"
_DEEPEST_LINK = 4  # from an item of a list of waiters to the greenlet
_MOST_WAITERS, _MOST_JOINED = 20_000, 200


@lru_cache(maxsize=1)
def _listed(view: View) -> list[int] | None:
    """One list serves both samples, as a greenlet that is new in the second has moved anyway."""
    return tracked_objects(view.heap, view.interpreter.main_state(), _GREENLET, _TIMEOUT)


def _loops(view: View, threads: Threads) -> Iterator[Loop]:
    heap = view.heap
    if not view.interpreter.module("gevent.hub") or (listed := _listed(view)) is None:
        return
    hubs = [each for each in listed if heap.is_a(each, _HUB)]
    greenlets = [each for each in listed if heap.is_a(each, _GREENLET) and each not in hubs]
    reader = _WaitReader(view, [each for each in listed if heap.is_a(each, _TIMEOUT)])
    for hub in hubs:
        tid = view.surroundings.thread_of(heap.integer(heap.get(hub, "thread_ident")) or 0, None)
        # A hub's parent is its thread's main greenlet, and it is the parent of the others.
        main = next((each for each in state_of(view, hub) if each in greenlets), 0)
        ours = (g for g in greenlets if not hubs[1:] or g == main or hub in state_of(view, g))
        found = (
            Coroutine(g, suspended_frames(view, g), _name(g)) for g in islice(ours, MOST_LISTED)
        )
        if tid in threads:
            in_task = bool(suspended_frames(view, hub))
            suspended = [each for each in found if each.frames]
            yield Loop(hub, tid or 0, suspended, main, in_task, reader.read)


def _name(greenlet: int) -> str:
    return f"Greenlet-{digest(greenlet) & 0xFFFF:04x}"


def _is_gevents(frame: PyFrame) -> bool:
    return "/gevent/" in frame.code.file


class _WaitReader:
    def __init__(self, view: View, timeouts: list[int]) -> None:
        self._view, self._heap = view, view.heap
        self._waiters = cache(self._read_waiters)
        # A timer that runs has the arguments for `greenlet.throw`, or for a function that calls it.
        fields = (f for each in timeouts for f in view.heap.fields(view.heap.get(each, "timer")))
        self._timed = {first for field in fields for first in view.heap.items(field, 1)}

    def read(self, greenlet: int, seen: ActorSample) -> None:
        view, top = self._view, seen.frames[0]
        timed = greenlet in self._timed
        if _is_gevents(top) and top.code.short_name == "sleep":
            seen.reading = Reading("sleep", timed=True)
        elif found := self._on_object(greenlet, seen.frames):
            timeout = timeout_of(view, seen.frames[:3]) if timed else None
            seen.subject, seen.awaited = found[0], replace(found[1], timed=timed, timeout=timeout)
            seen.reading = Reading(seen.awaited.kind)
        elif _is_gevents(top) or "wait_read" in top.code.names:
            seen.reading = Reading("io", timed=timed)
        else:
            seen.reading = Reading("python-wait", timed=timed)

    def _on_object(self, greenlet: int, frames: list[PyFrame]) -> tuple[int, Awaited] | None:
        view, heap, top = self._view, self._heap, frames[0]
        given = [*top.stack, *top.variables.values(), *heap.attributes(top.self).values()]
        given += [
            each for obj in given for each in (heap.bound_to(obj), *heap.items(obj, _MOST_JOINED))
        ]
        waited_on = [obj for obj in dict.fromkeys(given) if greenlet in self._waiters(obj)]
        if joined := [Completer(view.key(g)) for g in waited_on if heap.is_a(g, _GREENLET)]:
            awaited = Awaited("task", view.key(greenlet) + " joins", "Greenlet", "resolve")
            needs_all = "joinall" in top.code.names
            return waited_on[0], assigned(awaited, joined, needs_all)
        obj = next((each for each in waited_on if primitive_of(heap, each)), 0)
        # Once patched, the standard library's queues and conditions are built on gevent's locks.
        call = list(takewhile(lambda f: _is_gevents(f) or view.is_standard(f), frames))
        return (outermost_wait(view, call) or (obj, self._wait_on(obj, top))) if obj else None

    def _wait_on(self, obj: int, caller: PyFrame) -> Awaited:
        """The method is compiled too, so the caller's value stack and names say which it is."""
        heap, primitive = self._heap, primitive_of(self._heap, obj)
        waits = primitive.waits if primitive else {}
        called = (_compiled_name(heap, each) for each in caller.stack)
        methods = chain(filter(None, called), sorted(caller.code.names), waits)
        return wait_on(self._view, obj, *next(waits[name] for name in methods if name in waits))

    def _read_waiters(self, obj: int) -> set[int]:
        heap = self._heap
        if not any(name.startswith("gevent.") for name in heap.type_of(obj).names):
            return set()
        lists = (f for f in heap.fields(obj) if heap.is_a(f, "list", "collections.deque"))
        links = {link for each in lists for link in heap.items(each, _MOST_WAITERS)}
        waiters: set[int] = set()
        for _ in range(_DEEPEST_LINK):
            links = {inner for link in links for inner in self._inside(link)}
            waiters |= {link for link in links if heap.is_a(link, _GREENLET)}
        return waiters

    def _inside(self, link: int) -> tuple[int, ...]:
        """A link is a greenlet's `switch`, or an object or a method that leads to one."""
        heap = self._heap
        name = heap.type_of(link).name
        if name.startswith("gevent.") and name.endswith(("Waiter", "WaitIterator", "Link")):
            return heap.fields(link)
        return heap.items(link, 2) if name == "tuple" else (heap.bound_to(link),)


def _compiled_name(heap: Heap, function: int) -> str | None:
    """Cython's function begins as a built-in one does, with its PyMethodDef."""
    function = heap.member(function, "__func__") or function
    is_compiled = heap.type_of(function).name.endswith("function_or_method")
    return heap.c_text(heap.word(heap.field(function))) if is_compiled else None


def _on_socket(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    return OnSocket(descriptor_behind(view.heap, frame.self)) if frame is seen.frames[0] else None


PACKAGE = Package(
    "gevent", waits=dict.fromkeys(("recv", "recv_into", "read"), _on_socket), loops=_loops
)
