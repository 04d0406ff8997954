"""The report for a terminal: the cause and its fix come on the first screen."""

import re
import textwrap
from itertools import zip_longest

from triage.model.diagnosis import Column, Diagnosis, Finding
from triage.model.snapshot import Frame
from triage.names import counted, place, printable, short_function, shorten
from triage.report import crowd, steps, wording

_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "1;33", "cyan": "36"}
_COLOURS = {"deadlock": "red", "crash": "red", "no-deadlock": "green"}
_NARROWEST_COLUMN, _LONGEST_NAME = 36, 70
_MOST_FINDINGS, _MOST_LEADS = 8, 4

Line = tuple[str, str]  # text and style


def to_text(diagnosis: Diagnosis, width: int, colour: bool) -> str:
    page = _Page(max(40, min(width, 120)), colour)
    lead = wording.opening(diagnosis)
    head = wording.verdict_word(diagnosis)
    if lead:
        head += f" ({wording.grade(lead)})  {lead.rule}"
    verdict_colour = None if wording.is_prediction(diagnosis) else _COLOURS.get(diagnosis.verdict)
    page.say(head, verdict_colour or "yellow")
    page.say(diagnosis.summary, "bold")
    page.say(crowd.sentence(diagnosis))
    if lead:
        _finding_body(page, diagnosis, lead)
    others = [finding for finding in wording.in_order(diagnosis) if finding is not lead]
    leads = [finding for finding in others if finding.severity == "stall"]
    others = [finding for finding in others if finding.severity != "stall"]
    for finding in others[:_MOST_FINDINGS]:
        page.say(f"{wording.heading(finding)}  {finding.rule}", "yellow")
        page.say(finding.summary)
        _finding_body(page, diagnosis, finding, brief=True)
    if others[_MOST_FINDINGS:]:
        page.say(f"{counted(len(others) - _MOST_FINDINGS, 'more finding')}: see -o report.html")

    page.items("Ranks", wording.first_rank_lines(diagnosis))
    page.items("More leads", [f"{each.rule}: {each.summary}" for each in leads[:_MOST_LEADS]])
    page.items("Where threads wait", wording.untold_piles(diagnosis)[:6])
    page.items("Where the threads are", places := wording.whereabouts(diagnosis))
    page.items("What is not known", list(diagnosis.notes))
    closing = [*([] if places else wording.other_threads(diagnosis)), wording.provenance(diagnosis)]
    lines = [(line, "dim") for text in closing for line in page.wrap(text)]
    page.block(
        lines + [(line, "yellow") for c in wording.cautions(diagnosis) for line in page.wrap(c)]
    )
    if commands := [(f"  {command}", "cyan") for command in diagnosis.next_commands]:
        page.block([(wording.next_label(diagnosis), "bold"), *commands])
    return "\n\n".join(page.blocks) + "\n"


def column_lines(diagnosis: Diagnosis, column: Column, width: int) -> list[Line]:
    lines = [(shorten(wording.thread_title(diagnosis, column.thread), width), "bold")]
    for step in column.steps:
        lines += [(part, "") for part in textwrap.wrap(step.text, width)]
        for _, frame, recursion in steps.rows_of(diagnosis, column, step):
            lines += [(line, "cyan") for line in _frame_lines(frame, width)]
            lines += [(f"    {part}", "") for part in textwrap.wrap(recursion, width - 4)]
            if source := frame.source:
                source = source.strip().expandtabs(1)
                lines.append((f"    {source[: width - 5]}{'…' * (len(source) > width - 5)}", "dim"))
    return lines


def _frame_lines(frame: Frame, width: int) -> list[str]:
    """Scopes give way to the location, but that moves to a line of its own before a name is cut."""
    location = _tail(place(frame), width - 4) + " (guessed)" * frame.guessed
    name = short_function(frame, max(12, width - len(location) - 4))
    whole = short_function(frame, 1000)
    own_name = re.split(r"::|\.", whole)[-1]
    if name.endswith(own_name) and len(name) + len(location) + 4 <= width:
        return [f"  {name}  {location}".rstrip()]
    if not (name := short_function(frame, width - 2)).endswith(own_name):
        name = short_function(frame, _LONGEST_NAME)
    wrapped = textwrap.wrap(name, width, initial_indent="  ", subsequent_indent="    ")
    return [*wrapped, *([f"    {location}"] if location else [])]


def _tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else "…" + text[1 - limit :]


def _finding_body(
    page: "_Page", diagnosis: Diagnosis, finding: Finding, brief: bool = False
) -> None:
    abreast = max(1, min(len(finding.columns), page.width // (_NARROWEST_COLUMN + 3)))
    width = (page.width - 2) // abreast - 3
    shown = finding.columns[: 2 * abreast if abreast > 1 else 4]
    for start in range(0, len(shown), abreast):
        page.table([column_lines(diagnosis, c, width) for c in shown[start : start + abreast]])
    page.numbered(wording.SCHEDULE, finding.schedule)
    page.say(f"{wording.fix_label(finding)} {finding.fix}")
    if not brief:
        example = [(f"    {line}", "cyan") for line in finding.example.splitlines()]
        page.block([("For example:", "dim"), *example] if example else [])
        page.items("How we know", list(finding.evidence[:6]))
    page.say(wording.how_to_accept(finding), "dim")


class _Page:
    def __init__(self, width: int, colour: bool) -> None:
        self.width = width
        self.blocks: list[str] = []
        self._colour = colour

    def wrap(self, text: str, first: str = "", rest: str = "") -> list[str]:
        return textwrap.wrap(
            text, self.width, initial_indent=first, subsequent_indent=rest,
            break_long_words=False, break_on_hyphens=False,
        )  # fmt: skip

    def say(self, text: str, style: str = "") -> None:
        self.block([(line, style) for line in self.wrap(text)])

    def items(self, title: str, items: list[str]) -> None:
        if items:
            lines = [(line, "") for item in items for line in self.wrap(item, "  - ", "    ")]
            self.block([(title, "bold"), *lines])

    def numbered(self, title: str, items: tuple[str, ...]) -> None:
        wrapped = (self.wrap(item, f"  {n}. ", "     ") for n, item in enumerate(items, 1))
        if lines := [(line, "") for item in wrapped for line in item]:
            self.block([(title, "bold"), *lines])

    def block(self, lines: list[Line]) -> None:
        if lines:
            self.blocks.append("\n".join(self._styled(*line) for line in lines))

    def table(self, columns: list[list[Line]]) -> None:
        widths = [max(_NARROWEST_COLUMN, *(len(text) for text, _ in c)) + 3 for c in columns]
        rows = []
        for row in zip_longest(*columns, fillvalue=("", "")):
            cells = zip(row, widths, strict=True)
            padded = (
                self._styled(text, style) + " " * (w - len(text)) for (text, style), w in cells
            )
            rows.append(("  " + "".join(padded)).rstrip())
        self.blocks.append("\n".join(rows))

    def _styled(self, text: str, style: str) -> str:
        text = printable(text).replace("\n", " ")
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._colour and style and text else text
