"""What the format readers write to: stacks, in the order printed, in sections of one process."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from triage.model.snapshot import Acquisition, Frame, LockUse, PrintedOwner, Task
from triage.parse.frames.windows import with_slashes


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
    task: Task | None = None
    is_overdue: bool = False
    blocked_for: float = 0  # seconds, where the dump says so
    acquisition: Acquisition | None = None
    frames: list[Frame] = []
    locks: list[LockUse] = []
    repeated: Sequence[Frame] | None = None  # stands for `frames`
    last_number: int | None = None
    top_missing: bool = False
    has_gaps: bool = False  # its frame numbers skip some
    is_double_spaced: bool = False
    is_frameless: bool = False  # its tool says that it has no frames to show
    gdb_level: int = -1  # of py-bt's last frame
    pc: int | None = None  # of its first frame, if that was printed apart from the rest
    tool: str | None = None  # that printed its frames
    prompts: int = 0  # how many debugger prompts came before it
    selected: "Stack | None" = None  # the debugger's current thread, for a bare `bt`

    @property
    def has_frames(self) -> bool:
        return bool(self.frames or self.repeated)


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
    summed_up: bool = False  # a person wrote its ranks, and may have given only one frame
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
        self.current: Stack | None = None  # the thread in which faulthandler ran
        self.unreadable: list[str] = []
        self.prompts = 0
        self.command = ""  # the last one typed at a debugger's prompt
        self.signal: str | None = None  # announced, and not yet given to a thread
        self.signalled = -1  # the number of the thread that is to get it
        self.indent = 0  # of the line being read
        self.frame_indent = 0  # of py-spy's last frame
        self.after_gap = False  # a blank line came before it
        self.echo_indent: int | None = None  # of a frame whose source line may come next
        self.console = ""  # the unfinished line of an MI console stream
        self.after_text = False  # a line of no format came before it
        self.state: Enum | None = None  # of the reader that last had more than one
        self.branch: list[tuple[int, int]] = []  # in a call tree: each node's indent and samples
        self.copies = 0  # threads that were only counted
        self.failure: Stack | None = None  # in pytest's report; it counts if it ends in a timeout
        self.entry = Frame(python=True)  # as much of that report's next frame as has been read
        self.critical_section: PrintedOwner | None = None  # whose owner WinDbg prints next
        self.foreign: str | None = None  # advice, for a language whose dumps we do not read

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
        if "\\" in (frame.file or "") or "\\" in (frame.module or ""):
            frame = with_slashes(frame)
        if stack is None or (number is not None and not self._continues(stack, number)):
            stack = self.begin_thread(Stack(headed=False, selected=self.selected))
        if not stack.frames:
            self.section.tools[tool] = None
            stack.top_missing, stack.tool = bool(number), tool
        elif number is not None and stack.last_number is not None:
            stack.has_gaps |= abs(number - stack.last_number) > 1
            if number < stack.last_number:
                stack.outermost_first, stack.top_missing = True, bool(number)
        stack.last_number = number
        stack.frames.append(
            frame if number in (None, frame.number) else replace(frame, number=number)
        )

    def _continues(self, stack: Stack, number: int) -> bool:
        if not stack.frames or stack.last_number is None:
            return not stack.frames
        if stack.outermost_first:
            return number < stack.last_number
        is_adjacent = not (self.after_gap or self.after_text)
        counts_down = is_adjacent and len(stack.frames) == 1 and number == stack.last_number - 1
        return number > stack.last_number or counts_down

    def add_unnumbered(self, tool: str, frame: Frame, text_parts: bool = True) -> Stack:
        """With no numbers, stacks are parted by a blank line or, if `text_parts`, by any text."""
        stack = self.stack
        if stack and len(stack.frames) == 1:
            stack.is_double_spaced = self.after_gap
        if stack and stack.frames:
            is_parted = self.after_gap and not stack.is_double_spaced
            is_another = stack.last_number is not None or stack.tool != tool
            stack = None if is_parted or is_another or (text_parts and self.after_text) else stack
        stack = stack or self.begin_thread(Stack(headed=False, selected=self.selected))
        self.add_frame(tool, frame)
        return stack

    def prompt(self, command: str) -> None:
        self.prompts += 1
        self.command = command
        self.stack = None


@dataclass(frozen=True)
class UsualFrame:
    """A tool's frame line in the shape that needs nothing but its grammar."""

    tool: str
    pattern: re.Pattern[str]  # its groups are the number, the address and the rest
    parse: Callable[..., Frame | None]


@dataclass(frozen=True)
class Format:
    """A tool's output. Each module in `formats/` defines one, named FORMAT."""

    read: Callable[[str, Dump], bool]  # takes one whole line; True if it was this format's
    marker: str  # a regex for how its lines begin, distinctive enough to find behind a prefix
    start: str = "(?!)"  # the same, for lines that are only recognised with nothing before them
    hash_turn: int | None = None  # if it has lines that begin with `#`: when it gets to try them
    usual_frame: UsualFrame | None = None
