"""The report to paste into a bug tracker."""

import re
from collections.abc import Collection, Iterator

from triage.model.diagnosis import Diagnosis, Finding, Group
from triage.names import counted, place, printable, short_function
from triage.report import crowd, folding, wording
from triage.report.html import marks
from triage.report.html.ranks import listed_groups
from triage.report.terminal import column_lines

_SPECIAL = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/|(?<=www)\.")
_BLOCK_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")  # of a list, or of a heading's rule
_MOST_FINDINGS, _MOST_GROUPS, _MOST_FRAMES = 8, 12, 40
_MOST_RANK_GROUPS, _MOST_PILES, _MOST_CAUTIONS = 20, 8, 20


def to_markdown(diagnosis: Diagnosis, stacks: list[str] | None = None) -> str:
    """`stacks` is what `stack_lines` gives, for a caller that has it already."""
    lead = wording.opening(diagnosis)
    title = wording.verdict_word(diagnosis).capitalize()
    title += f" ({wording.grade(lead)}): {as_text(lead.rule)}" if lead else ""
    parts = [f"## {title}", as_text(diagnosis.summary)]
    parts += filter(None, [as_text(crowd.sentence(diagnosis))])
    findings = wording.in_order(diagnosis)
    for finding in findings[:_MOST_FINDINGS]:
        if finding is not lead:
            kind = wording.heading(finding)
            parts += [f"### {kind}: {as_text(finding.rule)}", as_text(finding.summary)]
        parts += _finding(diagnosis, finding)
    parts += _left_out(len(findings) - _MOST_FINDINGS, "more finding")
    parts += _items("Ranks", _ranks(diagnosis))
    parts += _items("Where threads wait", _first(wording.untold_piles(diagnosis), _MOST_PILES))
    parts += _items("What is not known", list(diagnosis.notes))
    if diagnosis.next_commands:
        parts += [f"**{wording.next_label(diagnosis)}**", _code(list(diagnosis.next_commands))]
    if stacks := stacks or stack_lines(diagnosis):
        parts += ["<details><summary>Stacks</summary>", _code(stacks), "</details>"]
    closing = [*wording.other_threads(diagnosis), wording.provenance(diagnosis)]
    parts.append(
        as_text(" ".join([*closing, *_first(wording.cautions(diagnosis), _MOST_CAUTIONS)]))
    )
    return "\n\n".join(parts) + "\n"


def stack_lines(diagnosis: Diagnosis) -> list[str]:
    """The stacks that the report opens with, and then the first of the others."""
    findings = wording.in_order(diagnosis)[:_MOST_FINDINGS]
    notes = marks.notes_of(diagnosis, findings)
    named = set(marks.headline_threads(diagnosis))
    groups = sorted(diagnosis.groups, key=lambda group: group.threads[0] not in named)
    lines = []
    for group in groups[:_MOST_GROUPS]:
        lines.append(f"{wording.threads_title(diagnosis, group.threads)}: {group.doing}")
        lines += [*_stack(diagnosis, group, notes.get(group.threads[0], ())), ""]
    lines += _left_out(len(groups) - _MOST_GROUPS, "more stack")
    return lines if lines[-1:] != [""] else lines[:-1]


def _finding(diagnosis: Diagnosis, finding: Finding) -> list[str]:
    lines = [t for c in finding.columns for t, _ in (*column_lines(diagnosis, c, 100), ("", ""))]
    schedule = [f"{n}. {as_text(step)}" for n, step in enumerate(finding.schedule, 1)]
    return [
        *([_code(lines[:-1])] if lines else []),
        *([f"**{wording.SCHEDULE}**", "\n".join(schedule)] if schedule else []),
        f"**{wording.fix_label(finding)}** {as_text(finding.fix)}",
        *(["For example:", _code(finding.example.splitlines())] if finding.example else []),
        *_items("How we know", list(finding.evidence)),
        *filter(None, [as_text(wording.how_to_accept(finding))]),
    ]


def _ranks(diagnosis: Diagnosis) -> list[str]:
    named = marks.headline_threads(diagnosis) if diagnosis.ranks else []
    lines, listed = (
        wording.rank_lines(diagnosis),
        listed_groups(diagnosis, named, _MOST_RANK_GROUPS),
    )
    return [*(lines[n] for n in listed), *_left_out(len(lines) - len(listed), "more group")]


def _stack(diagnosis: Diagnosis, group: Group, noted: Collection[int]) -> Iterator[str]:
    frames = tuple(diagnosis.thread(group.threads[0]).frames)
    numbers, gaps = folding.numbers_of(frames), folding.gaps_in(frames)
    runs = folding.runs_of(frames, group.runtime_frames, noted)
    for run in folding.abridged(runs, _MOST_FRAMES, noted):
        if run.span.start in gaps:
            yield f"  … {counted(gaps[run.span.start], 'frame')} not in the dump"
        if run.kind == "left out":
            yield f"  … {counted(len(run.span), 'frame')} left out"
            continue
        for index in run.shown:
            number, frame = "" if numbers[index] is None else f"#{numbers[index]}", frames[index]
            yield f"  {number:<3} {short_function(frame, 100)}  {place(frame)}".rstrip()
        if run.is_recursion:
            those = "that frame" if len(run.turn) == 1 else f"those {len(run.turn)} frames"
            order = "" if run.turns else " in no fixed order,"
            yield f"  … {those}{order} {run.extent} in all"


def _first(lines: list[str], most: int) -> list[str]:
    return [*lines[:most], *_left_out(len(lines) - most, "more line")]


def _left_out(count: int, noun: str) -> list[str]:
    return [f"Left out: {counted(count, noun)}, which the JSON report has."] * (count > 0)


def _items(title: str, items: list[str]) -> list[str]:
    return [f"**{title}**", "\n".join(f"- {as_text(item)}" for item in items)] if items else []


def as_text(text: str) -> str:
    pieces = wording.split_at_code(" ".join(printable(text).split()))
    marked = (f"`{piece}`" if n % 2 else _escaped(piece) for n, piece in enumerate(pieces))
    return _BLOCK_MARKER.sub(r"\1\\", "".join(marked))


def _escaped(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", text)
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return escaped.replace("@", "@\u2060")  # or the tracker would notify a user of that name


def _code(lines: list[str]) -> str:
    body = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}\n{body}\n{fence}"
