"""The report to paste into a bug tracker."""

import re

from triage.model import Diagnosis, Finding, Group
from triage.names import place, printable, short_function
from triage.report import wording
from triage.report.terminal import column_lines

_SPECIAL = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/|(?<=www)\.|^[-+=]")
_MOST_FINDINGS, _MOST_GROUPS, _MOST_FRAMES = 8, 12, 40


def to_markdown(diagnosis: Diagnosis) -> str:
    lead = wording.opening(diagnosis)
    title = wording.verdict_word(diagnosis).capitalize()
    title += f" ({wording.grade(lead)}): {_text(lead.rule)}" if lead else ""
    parts = [f"## {title}", _text(diagnosis.summary)]
    for finding in wording.in_order(diagnosis)[:_MOST_FINDINGS]:
        if finding is not lead:
            kind = wording.heading(finding)
            parts += [f"### {kind}: {_text(finding.rule)}", _text(finding.summary)]
        parts += _finding(diagnosis, finding)
    parts += _items("Ranks", wording.rank_lines(diagnosis)[:20])
    parts += _items("Where threads wait", wording.untold_piles(diagnosis)[:8])
    parts += _items("What is not known", list(diagnosis.notes))
    if diagnosis.next_commands:
        parts += [f"**{wording.next_label(diagnosis)}**", _code(list(diagnosis.next_commands))]
    if stacks := [line for g in diagnosis.groups[:_MOST_GROUPS] for line in _stack(diagnosis, g)]:
        parts += ["<details><summary>Stacks</summary>", _code(stacks[:-1]), "</details>"]
    closing = [*wording.other_threads(diagnosis), wording.provenance(diagnosis)]
    parts.append(_text(" ".join([*closing, *wording.cautions(diagnosis)])))
    return "\n\n".join(parts) + "\n"


def _finding(diagnosis: Diagnosis, finding: Finding) -> list[str]:
    lines = [t for c in finding.columns for t, _ in (*column_lines(diagnosis, c, 100), ("", ""))]
    return [
        *([_code(lines[:-1])] if lines else []),
        f"**{wording.fix_label(finding)}** {_text(finding.fix)} For example:",
        _code(finding.example.splitlines()),
        *_items("How we know", list(finding.evidence)),
    ]


def _stack(diagnosis: Diagnosis, group: Group) -> list[str]:
    frames = diagnosis.thread(group.threads[0]).frames[:_MOST_FRAMES]
    return [
        f"{wording.threads_title(diagnosis, group.threads)}: {group.doing}",
        *(f"  #{i:<2} {short_function(f, 100)}  {place(f)}".rstrip() for i, f in enumerate(frames)),
        "",
    ]


def _items(title: str, items: list[str]) -> list[str]:
    return [f"**{title}**", "\n".join(f"- {_text(item)}" for item in items)] if items else []


def _text(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", " ".join(printable(text).split()))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return escaped.replace("@", "@\u2060")  # or the tracker would notify a user of that name


def _code(lines: list[str]) -> str:
    body = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}\n{body}\n{fence}"
