"""The table of offsets and the reader of objects, against what real interpreters say."""

import contextlib
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from samples.hang import command, running
from tests.runtimes import PYTHONS, python
from tests.support import DATA
from triage.capture.elf.image import Image
from triage.capture.linux.memory import Memory
from triage.capture.live import image_of
from triage.capture.python.objects import holds, primitives
from triage.capture.python.objects.exceptions import being_handled
from triage.capture.python.reader import PythonReader, agreed
from triage.capture.python.standard import futures, tasks
from triage.capture.python.view import ActorSample, Surroundings, View
from triage.capture.python.vm import layouts
from triage.capture.python.vm.interpreter import interpreter_in
from triage.capture.source_files import SourceFiles
from triage.capture.waits.readings import LiveProcess
from triage.hints.budget import Budget
from triage.hints.python_reach import ReachHints
from triage.hints.python_source import Sources
from triage.model.snapshot import Awaited, Process, Reading, Task, Thread, local_part


def surroundings(live):
    return Surroundings(
        live.pid, live.target.python_thread, SourceFiles(DATA.joinpath, time.time())
    )


@contextlib.contextmanager
def described(version):
    arguments = [python(version), DATA / "python_objects.py"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            facts = json.loads(process.stdout.readline().partition(b" ")[2])
            with contextlib.closing(LiveProcess(process.pid)) as live:
                yield View(interpreter_in(image_of(live)), surroundings(live)), facts
        finally:
            process.kill()


def value_of(heap, obj):
    if heap.is_a(obj, "dict"):
        return {value_of(heap, key): value_of(heap, value) for key, value in heap.pairs(obj)}
    if heap.is_a(obj, "list", "tuple", "set", "collections.deque"):
        return [value_of(heap, item) for item in heap.items(obj)]
    if attributes := heap.attributes(obj):
        return {name: value_of(heap, value) for name, value in attributes.items()}
    return heap.text(obj) if heap.is_a(obj, "str") else heap.number(obj)


VALUES = {
    "text": ["ascii", "caf\xe9", "\u20ac", "\U0001f512"],
    "numbers": [0, -7, 1 << 40, 2.5],
    "deque": [*range(130, 200), *range(130)],
    "set": [1, 3],
    "dict": {number: str(number) for number in range(300) if number % 3},
    "instances": [
        {"first": "one", "second": 2},
        {"first": "one"},
        {"first": "one", "second": 2, "third": 3.5},
        {"first": "one"},
    ],
}


@pytest.mark.parametrize("version", PYTHONS)
def test_objects_frames_and_tasks(version):
    with described(version) as (view, facts):
        heap, at = view.heap, facts["addresses"]
        threads = {state.pthread: state for state in view.interpreter.threads()}
        assert set(threads) == {facts["main"], facts["holder"]}
        assert not threads[facts["holder"]].holds_gil
        hold, *callers = threads[facts["holder"]].frames
        assert (hold.code.name, hold.line) == ("hold", facts["holder_line"])
        assert [each.code.short_name for each in callers] == [
            "run",
            "_bootstrap_inner",
            "_bootstrap",
        ]
        assert [view.is_standard(frame) for frame in (hold, callers[0])] == [False, True]
        assert heap.text(hold.variables["captured"]) == "in a cell"
        assert [each[:2] for each in hold.entered] == [(at["lock"], facts["holder_line"] - 2)]

        raised = being_handled(view, threads[facts["main"]].exceptions)
        assert (raised.type, raised.message, raised.function) == ("KeyError", "'lost'", "look_up")
        assert raised.line == facts["raising_line"]
        assert being_handled(view, threads[facts["holder"]].exceptions) is None

        assert value_of(heap, at["values"]) == VALUES
        assert list(heap.bases_of(heap.type_of(at["mixed"]))) == facts["bases"]
        assert heap.is_a(at["mixed"], "collections.UserList")
        assert list(map(heap.text, heap.defaults_of(facts["function"]))) == ["a", "b"]
        assert view.frames.code(heap.code_of(facts["function"])).name == "with_defaults"
        queued = primitives.queued_items(heap, at["simple"], 99)
        assert "".join(map(heap.text, queued)) == "bcdefghijk"

        locks = [at[name] for name in ("lock", "free", "recursive", "turn")]
        assert [primitives.is_locked(heap, lock) for lock in locks] == [True, False, True, True]
        for lock in (at["recursive"], heap.get(at["shared"], "_semlock")):
            assert holds.recorded_owner(view, lock) == facts["main"]

        assert at["task"] in tasks.task_addresses(view)
        task = tasks.task_at(view, at["task"])
        assert (task.loop, task.waiter) == (at["loop"], at["pending"])
        assert tasks.task_name(view, at["task"]) == "inside"
        assert tasks.coroutine_name(view, at["task"]) == "wait_inside"
        assert [frame.line for frame in task.frames] == [facts["task_line"]]
        assert [each.manager for each in task.frames[0].entered] == [at["turn"]]
        assert futures.callbacks_of(heap, at["pending"])[:2] == facts["callbacks"]
        assert [futures.is_pending(heap, at[f]) for f in ("pending", "failed")] == [True, False]
        assert futures.failure_of(heap, at["failed"]) == "KeyError"


def test_a_new_task_at_an_old_ones_address_has_moved():
    positions = [
        ActorSample([], name, sleeps_on=0x1000).position for name in ("Task-7", "Task-7", "Task-8")
    ]
    assert positions[0] == positions[1] != positions[2]


@pytest.mark.parametrize(("had_wait", "steady"), [(True, True), (False, False)])
def test_a_task_that_was_ready_at_the_first_sample_has_moved(had_wait, steady):
    def sample(waits):
        seen = ActorSample([], "Task-1", sleeps_on=0x1000)
        seen.task = Task("1:10")
        seen.awaited = Awaited("task", "1:1000", "gather", "resolve") if waits else None
        seen.reading = Reading("task") if waits else Reading("sleep", steady=False)
        return seen

    assert agreed(sample(had_wait), sample(True)).facts.reading.steady is steady


def test_every_layout_with_objects_is_checked():
    checked = {int(version.removeprefix("3.").removesuffix("t")) for version in PYTHONS}
    assert checked == {minor for minor, layout in layouts.LAYOUTS.items() if layout.objects}


def reached_by(reader, tid, key=""):
    """The uses that the hints find for a thread, from the reader's last sample."""
    if (sample := reader.last_sample) is None:
        return ()
    hints = ReachHints(sample.view, Sources(Path), sample, Budget())
    threads = tuple(Thread(each) for each in dict.fromkeys([tid, *sample.threads]))
    return hints.added_to(Process(threads=threads), {local_part(key)}).threads[0].uses


@pytest.mark.parametrize("name", ["task-cycle", "python-futures"])
def test_torn_reads_raise_nothing(name):
    """A process that runs on can leave any word as garbage, or as a pointer to something else."""
    chance, seen = random.Random(1), [0]
    with (
        running(command(name, python=sys.executable)) as process,
        contextlib.closing(LiveProcess(process.pid)) as live,
    ):
        sound, found = image_of(live), []

        def torn(address, size):
            data = live.memory.read(address, size)
            seen.append(int.from_bytes(data[:8], "little"))
            if len(data) < 8 or chance.random() > share:
                return data
            word = chance.choice([0, address, chance.choice(seen), chance.getrandbits(64)])
            at = 8 * chance.randrange(min(len(data) // 8, 16))
            return data[:at] + word.to_bytes(8, "little") + data[at + 8 :]

        for share in (0, *[0.002, 0.02] * 4):  # noqa: B007
            image = Image(live.machine, Memory(live.memory.mappings, torn), sound.auxv, None)
            image.modules = sound.modules
            reader = PythonReader(image, surroundings(live), live.calls_now)
            for _ in range(2):
                reader.take_sample()
            reached_by(reader, live.pid)
            result = reader.result()
            actors = (*result.threads.values(), *result.tasks)
            found.append(sum(actor.facts.awaits is not None for actor in actors))
    assert found[0] >= 2 and min(found) < found[0]


FREES_TUPLES = """
import sys, time
def row(first): return first, *range(9)
kept, earlier, later = row(sys), row(sys), row(sys)
print("ready", flush=True)
addresses = id(sys), id(kept), id(earlier), id(later)
del earlier, later
print(*addresses, flush=True)
time.sleep(99)
"""


@pytest.mark.parametrize("version", PYTHONS)
def test_a_freed_tuple_does_not_lead_to_the_one_freed_before(version):
    script = [python(version), "-c", FREES_TUPLES]
    with running(script, 0) as process, contextlib.closing(LiveProcess(process.pid)) as live:
        first, kept, earlier, later = map(int, process.stdout.readline().split())
        heap = interpreter_in(image_of(live)).heap
        assert heap.items(kept)[0] == first
        assert earlier not in heap.items(later)


TICKS = """
import asyncio
def tick(done, left):
    if left: asyncio.get_running_loop().call_later(0.5, tick, done, left - 1)
    else: done.set()
async def main():
    done = asyncio.Event()
    tick(done, 999)
    print("ready", flush=True)
    await done.wait()
asyncio.run(main())
"""


def test_a_timers_arguments_are_reached_though_it_fires_after_the_sample():
    script = [sys.executable, "-c", TICKS]
    with running(script, 0.1) as process, contextlib.closing(LiveProcess(process.pid)) as live:
        reader = PythonReader(image_of(live), surroundings(live), live.calls_now)
        for _ in range(2):
            reader.take_sample()
        time.sleep(0.5)
        event = reader.result().tasks[0].facts.awaits.key
        uses = reached_by(reader, process.pid, event)
    assert (event, "has") in {(use.key, use.role) for use in uses}
