"""Phrases that every report shares."""

import re
from collections.abc import Sequence

from triage.model.diagnosis import Diagnosis, Finding, Group, ThreadRef
from triage.names import (
    actors_counted,
    capitalised,
    counted,
    listed,
    process_label,
    ranges,
    shorten,
    thread_label,
)

SCHEDULE = "The schedule that would hang"
_MOST_PLACES = 12
_QUOTED_CODE = re.compile(r"(?<!`)`([^`\s][^`]*)`(?!`)")


def split_at_code(text: str) -> list[str]:
    """Sentences quote code in backticks. Every second piece of the result is such code."""
    return _QUOTED_CODE.split(text)


def without_backticks(text: str) -> str:
    return "".join(split_at_code(text))


def in_order(diagnosis: Diagnosis) -> list[Finding]:
    """Faults, then leads, then hazards."""
    faults = [finding for finding in diagnosis.findings if finding.severity != "hazard"]
    return [*faults, *diagnosis.leads, *diagnosis.findings[len(faults) :]]


def opening(diagnosis: Diagnosis) -> Finding | None:
    """The finding or lead that the summary speaks of."""
    first = next(iter(in_order(diagnosis)), None)
    speaks = first and (first.severity != "hazard" or first.summary == diagnosis.summary)
    return first if speaks else None


def grade(finding: Finding) -> str:
    """What stands beside the verdict: `proven`, `possible deadlock`, `likely hazard` or `lead`."""
    if finding.severity == "stall":
        return "lead"
    if finding.severity == "hazard" or finding.confidence == "possible":  # it is not the verdict
        return f"{finding.confidence} {finding.severity}"
    return finding.confidence


def heading(finding: Finding) -> str:
    """The heading of a finding that the report does not open with."""
    if finding.severity == "stall":
        return "Lead"
    return f"{finding.severity.capitalize()} ({finding.confidence})"


def fix_label(finding: Finding) -> str:
    if finding.severity == "stall":
        return "If this is the hang, the fix is:"
    return "If so, the fix is:" if finding.confidence == "possible" else "Fix:"


def how_to_accept(finding: Finding) -> str:
    """Empty for anything but a prediction."""
    advice = f"If it cannot happen, add `{finding.signature}` to the file that --accept names."
    return advice if finding.schedule else ""


def is_prediction(diagnosis: Diagnosis) -> bool:
    """Its verdict is `no-deadlock`, which must not look like good news."""
    return any(finding.schedule for finding in diagnosis.findings)


def next_label(diagnosis: Diagnosis) -> str:
    return "If it still seems hung" if diagnosis.verdict == "no-deadlock" else "Capture next"


def is_audit(diagnosis: Diagnosis) -> bool:
    """Its threads only stand for what happened at some time in the run."""
    return any(process.origin == "audit" for process in diagnosis.processes[:1])


def untold_piles(diagnosis: Diagnosis) -> list[str]:
    mentioned = {lead.summary for lead in diagnosis.leads}
    return [pile.text for pile in diagnosis.pile_ups if pile.text not in mentioned]


def whereabouts(diagnosis: Diagnosis) -> list[str]:
    """Short of a sure finding: a line for each group of threads, the busy and the blocked first."""
    if diagnosis.verdict in ("deadlock", "crash") or diagnosis.ranks or is_audit(diagnosis):
        return []
    alike: dict[str, list[ThreadRef]] = {}
    for group in diagnosis.groups:
        if group.place is not None or (group.where and group.state != "idle"):
            alike.setdefault(f"{group.doing} in {group.where}", []).extend(group.threads)
    lines = [
        "Each of " * (not _is_one(diagnosis, refs))
        + f"{threads_title(diagnosis, tuple(refs))} {text}"
        for text, refs in list(alike.items())[:_MOST_PLACES]
    ]
    if more := len(alike) - len(lines):
        lines.append(f"{counted(more, 'more place')}: see -o report.html")
    return lines if len(diagnosis.groups) > 1 else []


def verdict_word(diagnosis: Diagnosis) -> str:
    return diagnosis.verdict.replace("-", " ").upper()


def thread_title(diagnosis: Diagnosis, ref: ThreadRef) -> str:
    name = None if diagnosis.thread(ref).task else diagnosis.thread(ref).name
    label = capitalised(thread_label(diagnosis.processes, ref))
    return f'{label} "{shorten(name, 30)}"' if name else label


def threads_title(diagnosis: Diagnosis, refs: tuple[ThreadRef, ...]) -> str:
    if _is_one(diagnosis, refs):
        return thread_title(diagnosis, refs[0])
    return actors_counted(map(diagnosis.thread, refs))


def _is_one(diagnosis: Diagnosis, refs: Sequence[ThreadRef]) -> bool:
    task = diagnosis.thread(refs[0]).task
    return len(refs) == 1 and not (task and task.unlisted)


def group_place(diagnosis: Diagnosis, group: Group) -> str:
    """The function alone, without its file and line; empty if it has no name."""
    frames = diagnosis.thread(group.threads[0]).frames
    if group.place is None or frames[group.place].function is None:
        return ""
    return group.where.rpartition(" (")[0] or group.where


def rank_lines(diagnosis: Diagnosis) -> list[str]:
    return [
        capitalised(f"{rank_title(diagnosis, g.processes)}: {g.doing}") for g in diagnosis.ranks
    ]


def first_rank_lines(diagnosis: Diagnosis) -> list[str]:
    """Those to blame come first."""
    pairs = zip(diagnosis.ranks, rank_lines(diagnosis), strict=True)
    lines = [line for _, line in sorted(pairs, key=lambda pair: not pair[0].odd)]
    more = len(lines[_MOST_PLACES:])
    return lines[:_MOST_PLACES] + [f"{counted(more, 'more place')}: see -o report.html"] * bool(
        more
    )


def rank_title(diagnosis: Diagnosis, processes: Sequence[int]) -> str:
    numbers = [diagnosis.processes[index].rank for index in processes]
    if None in numbers:
        return listed([process_label(diagnosis.processes, index) for index in processes])
    return f"rank{'s' * (len(numbers) > 1)} {ranges(number or 0 for number in numbers)}"


def other_threads(diagnosis: Diagnosis) -> list[str]:
    """A sentence each for the threads that no finding or pile-up blames."""
    if is_audit(diagnosis) or any(p.origin == "remains" for p in diagnosis.processes[:1]):
        return []
    sentences = []
    mentioned = {ref for finding in diagnosis.findings for ref in finding.threads}
    if queued := tuple(
        {r: None for f in diagnosis.findings for r in f.queued if r not in mentioned}
    ):
        verb = "is" if _is_one(diagnosis, queued) else "are"
        sentences.append(f"{threads_title(diagnosis, queued)} {verb} queued behind this.")
        mentioned.update(queued)
    mentioned.update(ref for pile in diagnosis.pile_ups for ref in pile.threads)
    other = "other " if mentioned else ""
    for state in ("blocked", "active", "idle"):
        groups = [g for g in diagnosis.groups if g.state == state and g.threads[0] not in mentioned]
        if refs := [ref for group in groups for ref in group.threads]:
            places = list(
                filter(None, dict.fromkeys(group_place(diagnosis, g) for g in groups[:20]))
            )
            where = f" ({', '.join(places[:3])}{', …' * (len(places) > 3)})" if places else ""
            threads = actors_counted(map(diagnosis.thread, refs), other)
            verb = "is" if _is_one(diagnosis, refs) else "are"
            sentences.append(f"{threads} {verb} {state}{where}.")
    return sentences


def provenance(diagnosis: Diagnosis) -> str:
    """What was read, and what that cost the process."""
    processes = diagnosis.processes
    if not processes:
        return "From a log with no stacks."
    if is_audit(diagnosis):
        return f"{counted(len(diagnosis.findings), 'hazard')}, from an audit of the run."
    threads = actors_counted(thread for process in processes for thread in process.threads)
    where = counted(len(processes), "process", "processes")
    if len(processes) == 1 and processes[0].pid:
        where = process_label(processes, 0)
    tools = ", ".join(dict.fromkeys(tool for process in processes for tool in process.tools))
    if processes[0].origin == "remains":
        return f"{counted(len(processes), 'rank')}, from what the job left ({tools})."
    origin = {"dump": "a dump", "live": "a live capture", "core": "a core"}
    text = f"{threads} in {where}, from {origin[processes[0].origin]}"
    text += f" ({tools})." if tools else "."
    if pauses := [process.pause_ms for process in processes if process.pause_ms is not None]:
        text += f" No thread was paused for more than {max(pauses):.1f} ms."
    return text


def cautions(diagnosis: Diagnosis) -> list[str]:
    lines = list(diagnosis.warnings)
    if unread := [lack for process in diagnosis.processes for lack in process.unread]:
        lines.append(f"Could not read {listed(unread)}.")
    if diagnosis.unreadable_count:
        first = (
            f", such as: {shorten(diagnosis.unreadable[0], 80)}" if diagnosis.unreadable else "."
        )
        lines.append(f"{counted(diagnosis.unreadable_count, 'line')} could not be read{first}")
    return lines
