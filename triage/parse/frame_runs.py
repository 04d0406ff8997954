"""A shortcut for the frames in the middle of a stack, which are most lines of a large dump."""

from collections.abc import Sequence

from triage.parse.clean.paste import Paste
from triage.parse.dump import Dump, Format, Stack, UsualFrame


class FrameRuns:
    """A usual frame between two others is whole and goes on with their stack, so it needs none of
    the care that a paste's other lines get."""

    def __init__(self, paste: Paste, known: Sequence[Format]) -> None:
        self._paste = paste
        self._usual = [each.usual_frame for each in known if each.usual_frame]

    def feed(self, lines: list[str]) -> None:
        paste, index = self._paste, 0
        while index < len(lines):
            paste.feed(line := lines[index])
            index += 1
            indent, following = paste.indent, lines[index] if index < len(lines) else ""
            for usual in self._usual:
                if usual.pattern.match(following, indent) and usual.pattern.match(line, indent):
                    index = self._read_run(usual, lines, index)
                    break

    def _read_run(self, usual: UsualFrame, lines: list[str], index: int) -> int:
        """Returns the index of the first line that it leaves."""
        paste, indent = self._paste, self._paste.indent
        prefix = lines[index - 1][:indent]
        if not paste.is_same_stream(prefix, lines[index][:indent]):
            return index
        stack = _open_stack(paste.flush_latest(), usual.tool)
        found = usual.pattern.match(lines[index], indent)
        while stack and found and index + 1 < len(lines):
            following, number = lines[index + 1], int(found[1])
            is_ours = following.startswith(prefix) or paste.is_same_stream(
                prefix, following[:indent]
            )
            next_found = usual.pattern.match(following, indent) if is_ours else None
            if next_found is None or number - 1 != stack.last_number:
                break
            if (frame := usual.parse(found[3], int(found[2], 16), number=number)) is None:
                break
            stack.frames.append(frame)
            stack.last_number, found, index = number, next_found, index + 1
        return index


def _open_stack(dump: Dump, tool: str) -> Stack | None:
    stack = dump.stack
    return stack if stack and stack.tool == tool and not stack.outermost_first else None
