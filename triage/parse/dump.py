"""What the format readers write to: stacks, in the order printed, in sections of one process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from triage.model import Frame, LockUse, PrintedOwner


class Stack(Struct, eq=False):
    number: int | None = None
    tid: int | None = None
    pthread: int | None = None
    name: str | None = None
    headed: bool = True
    outermost_first: bool = False
    incidental: bool = False  # kept only if the input has nothing better
    signal: str | None = None
    gil: Literal["holds", "waits"] | None = None
    activity: Literal["running", "asleep"] | None = None
    frames: list[Frame] = []
    locks: list[LockUse] = []
    repeated: Sequence[Frame] | None = None  # stands for `frames`
    last_number: int | None = None
    top_missing: bool = False
    prompts: int = 0  # how many debugger prompts came before it
    selected: "Stack | None" = None  # the debugger's current thread, for a bare `bt`


@dataclass(eq=False)
class Section:
    """One run of one tool on one process."""

    pid: int | None = None
    parent: int | None = None
    command: str | None = None
    input: str | None = None
    host: str | None = None
    rank: int | None = None
    stacks: list[Stack] = field(default_factory=list)
    tools: dict[str, None] = field(default_factory=dict)
    announced: set[int] = field(default_factory=set)  # thread ids that the tool said exist
    lists_all: bool = False  # a command that prints every thread was run
    numbered_down: bool = False  # thread 1 comes last, so seeing it means seeing the end
    owners: list[PrintedOwner] = field(default_factory=list)
    tids_by_number: dict[int, int | None] = field(default_factory=dict)
    main_thread: object = None  # what identifies it; a second one means a second process


class Dump:
    """The state of reading one stream of lines."""

    def __init__(self) -> None:
        self.section = Section()
        self.sections = [self.section]
        self.stack: Stack | None = None
        self.selected: Stack | None = None
        self.unreadable: list[str] = []
        self.prompts = 0
        self.command = ""  # the last one typed at a debugger's prompt
        self.signal: str | None = None  # announced, and not yet given to a thread
        self.signalled = -1  # the number of the thread that is to get it
        self.indent = 0  # of the line being read
        self.after_gap = False  # a blank line came before it
        self.echo_indent: int | None = None  # of a frame whose source line may come next
        self.console = ""  # the unfinished line of an MI console stream
        self.branch_depth: int | None = 0  # in a call tree; None once the first branch has ended

    def begin_process(self, pid: int | None = None, command: str | None = None) -> None:
        if self.section.stacks or self.section.pid not in (None, pid):
            self.section = Section()
            self.sections.append(self.section)
            self.stack = self.selected = None
        self.section.pid = pid
        self.section.command = command or self.section.command

    def begin_thread(self, stack: Stack) -> Stack:
        number, tid = stack.number, stack.tid
        if number and tid and self.section.tids_by_number.setdefault(number, tid) != tid:
            self.begin_process()
            self.section.tids_by_number[number] = tid
        if self.signal and number == self.signalled:
            stack.signal, self.signal = self.signal, None
        stack.prompts = self.prompts
        self.section.stacks.append(stack)
        self.stack = stack
        return stack

    def add_frame(self, tool: str, frame: Frame, number: int | None = None) -> None:
        """Add to the open stack, or begin another where the numbering starts again."""
        stack = self.stack
        if stack is None or (
            number is not None
            and stack.frames
            and (stack.last_number is None or number <= stack.last_number)
        ):
            stack = self.begin_thread(Stack(headed=False, selected=self.selected))
        if not stack.frames:
            self.section.tools[tool] = None
            stack.top_missing = bool(number)
        stack.last_number = number
        stack.frames.append(frame)

    def prompt(self, command: str) -> None:
        self.prompts += 1
        self.command = command
        self.stack = None


@dataclass(frozen=True)
class Format:
    """A tool's output. Each module in `formats/` defines one, named FORMAT."""

    read: Callable[[str, Dump], bool]  # takes one whole line; True if it was this format's
    marker: str  # a regex for how its lines begin, distinctive enough to find behind a prefix
    start: str = "(?!)"  # the same, for lines that are only recognised with nothing before them
