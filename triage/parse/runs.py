"""The shortcut for frames that follow each other, each whole on its line, as most do."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from triage.model.snapshot import Frame
from triage.parse.clean.paste import Paste, scrubbed
from triage.parse.dump import Format

Reader = Callable[[str, int], Frame | None]


class RunReader:
    def __init__(self, paste: Paste, formats: Sequence[Format], phrases: Iterable[str]) -> None:
        """With no formats, or in a text that has one of the phrases, no shortcut is taken."""
        self._paste = paste
        self._readers = {each.tool: each.usual_frame for each in formats if each.usual_frame}
        self._phrases = ("--Type ", *phrases)

    def feed(self, text: str) -> None:
        text = scrubbed(text)
        lines, done = text.split("\n"), 0
        is_plain = self._readers and not any(phrase in text for phrase in self._phrases)
        while done < len(lines):
            self._paste.feed(lines[done])
            done += 1
            if is_plain and "#" in lines[done - 1]:
                done = self._read_run(lines, done)

    def _read_run(self, lines: list[str], start: int) -> int:
        """Reads the frames after the line that was just fed, and returns where they end."""
        prefix, dump = self._paste.last_line()
        for tool, read in self._readers.items():
            run = self._frames(lines, start, prefix, read)
            if first := next(run, None):
                self._paste.read_held()
                stack = dump.stack
                is_open = stack and stack.tool == tool and not stack.outermost_first
                if not (stack and is_open and stack.last_number == (first.number or 0) - 1):
                    break
                frames = [first, *run]
                if frames[-1].line is None or "from " in lines[start + len(frames)]:
                    frames.pop()  # the next line may continue it
                stack.frames += frames
                stack.last_number = stack.frames[-1].number
                return start + len(frames)
        return start

    def _frames(self, lines: list[str], start: int, prefix: str, read: Reader) -> Iterator[Frame]:
        column, last = len(prefix), None
        for index in range(start, len(lines) - 1):
            line = lines[index].rstrip()
            has_prefix = line.startswith(prefix) or self._paste.is_like_last(line[:column])
            frame = read(line, column) if has_prefix and line.find("  #", column) < 0 else None
            if frame is None or (last is not None and frame.number != last + 1):
                return
            last = frame.number
            yield frame
