"""The headers of `Task.print_stack()`, and the printed form of a task, which has one frame."""

import re

from triage.model.snapshot import Frame, Task
from triage.parse.dump import Dump, Format, Stack

# `Stack for <Task pending name='Task-1' coro=<main() running at app.py:14> wait_for=<Future ...>>`
_TASK = re.compile(
    r"(?P<header>Stack for )?<Task (?:pending|cancelling) (?:name='(?P<name>[^']{0,200})' )?"
    r"coro=<(?P<function>[\w.<>]+)\(\) running at (?P<file>.{1,500}?):(?P<line>\d{1,9})>"
    r"(?P<waits> wait_for=<(?:Task \w+ name='(?P<awaited>[^']{0,200})'|(?P<gather>_Gathering))?)?"
)
# Its own callbacks come last, after those of what it awaits.
_GATHERED = re.compile(r"gather\.<locals>\._done_callback[^\[\]]*\]>(?: \(most recent[^()]*\):)?$")


def _read(line: str, dump: Dump) -> bool:
    if (found := _TASK.match(line)) is None:
        return False
    # A log also names tasks, as when one is destroyed, so those alone are incidental.
    stack = Stack(name=found["name"], outermost_first=True, incidental=not found["header"])
    stack.activity = "asleep" if found["waits"] else "running"
    stack.task = Task(
        found["name"] or "task",
        awaits_task=found["awaited"],
        awaits_gather=bool(found["gather"]),
        is_gathered=_GATHERED.search(line[-2000:]) is not None,
    )
    dump.begin_thread(stack)
    if not found["header"]:
        frame = Frame(found["function"], file=found["file"], line=int(found["line"]), python=True)
        dump.add_frame("python", frame)
        dump.stack = None
    dump.echo_indent = None
    return True


FORMAT = Format(_read, marker=r"(?<!=)(?:Stack for )?<Task (?:pending|cancelling) ")
