"""Lines of a log that only look like frames: `worker #3 0x7f3a2c001b20 idle`."""

import re
from collections.abc import Sequence

from triage.model.snapshot import Frame
from triage.parse.dump import Section, Stack

# For the marker of frames that their tool indents: they do not carry on a line's own words.
NOT_IN_SENTENCE = r"(?<!\w )(?<![=/-])"

_PROSE = re.compile(r"[^<(]*(?:[ =]|://|@[\w-]+\.[a-z])")  # also a URL or an email address


def take_out_lookalikes(sections: Sequence[Section]) -> list[Frame]:
    """Returns the frames taken out. They stay if there is no better stack to read."""
    printed = (section for section in sections if not section.summed_up)
    bare = (stack for section in printed for stack in section.stacks if not stack.headed)
    lookalikes = dict.fromkeys(filter(_is_lookalike, bare))
    others = (stack for section in sections for stack in section.stacks if stack not in lookalikes)
    if not (lookalikes and any(stack.has_frames and not stack.incidental for stack in others)):
        return []
    for section in sections:
        tools = {stack.tool for stack in section.stacks}
        section.stacks = [stack for stack in section.stacks if stack not in lookalikes]
        unused = tools - {stack.tool for stack in section.stacks}
        section.tools = {tool: None for tool in section.tools if tool not in unused}
    return [frame for stack in lookalikes for frame in stack.frames]


def _is_lookalike(stack: Stack) -> bool:
    """A stack with no header may be prose, unless it shows one function that calls another."""
    if stack.signal or stack.incidental or not stack.frames:
        return False
    functions = {frame.function for frame in stack.frames if frame.function}
    is_chain = sum(not is_prose(function) for function in functions) > 1
    return not (is_chain or any(_is_unmistakable(frame, stack.tool) for frame in stack.frames))


def is_prose(name: str) -> bool:
    return _PROSE.match(name) is not None


def is_like_code(name: str) -> bool:
    """No word of prose is spelt so."""
    return name == "main" or (("_" in name or "::" in name) and not is_prose(name))


def _is_unmistakable(frame: Frame, tool: str | None) -> bool:
    if frame.python:
        return tool != "py-spy"  # whose `name (file.py:12)` is also how many logs end their lines
    in_module = bool(frame.module and (frame.function or "." in frame.module))
    if frame.number is None:
        return in_module
    is_top = frame.number == 0 and bool(frame.address or frame.line)
    return is_top or in_module or is_like_code(frame.function or "")
