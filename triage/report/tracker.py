"""Tracker -> terminal text, JSON, Markdown or HTML."""

import textwrap
from pathlib import Path

import msgspec

from triage.model.tracker import Bug, LeftOver, Tracker
from triage.names import counted, printable
from triage.report import Format

_TEMPLATES = Path(__file__).parent / "html/templates"
_WIDTH = 100


def render_tracker(tracker: Tracker, form: Format) -> str:
    if form == "json":
        return msgspec.json.encode(_encodable(tracker)).decode() + "\n"
    render = {"text": _to_text, "markdown": _to_markdown, "html": _to_html}[form]
    return printable(render(tracker))


def _encodable(tracker: Tracker) -> Tracker:
    """A file's name may hold bytes that are not UTF-8."""
    groups = (
        msgspec.structs.replace(b, files=tuple(map(printable, b.files))) for b in tracker.groups
    )
    undiagnosed, unreadable = (
        tuple(LeftOver(printable(each.file), printable(each.reason)) for each in left)
        for left in (tracker.undiagnosed, tracker.unreadable)
    )
    return Tracker(tuple(groups), undiagnosed, unreadable)


def _headline(tracker: Tracker) -> str:
    files = sum(len(bug.files) for bug in tracker.groups)
    files += len(tracker.undiagnosed) + len(tracker.unreadable)
    return f"{counted(len(tracker.groups), 'distinct bug')} in {counted(files, 'file')}"


def _title(bug: Bug) -> str:
    return f"{counted(len(bug.files), 'file')}: {bug.rule} ({bug.signature})"


def _left_over(tracker: Tracker) -> list[tuple[str, tuple[LeftOver, ...]]]:
    parts = [("No finding and no lead", tracker.undiagnosed), ("Unreadable", tracker.unreadable)]
    return [(title, files) for title, files in parts if files]


def _to_text(tracker: Tracker) -> str:
    def wrapped(text: str, indent: str) -> str:
        return textwrap.fill(text, _WIDTH, initial_indent=indent, subsequent_indent=indent)

    lines = [f"{_headline(tracker)}."]
    for bug in tracker.groups:
        lines += ["", _title(bug), wrapped(bug.summary, "  "), wrapped(f"Fix: {bug.fix}", "  ")]
        lines += (f"  - {file}" for file in bug.files)
    for title, files in _left_over(tracker):
        lines += ["", title]
        lines += (f"  - {each.file}\n{wrapped(each.reason, '    ')}" for each in files)
    return "\n".join(lines) + "\n"


def _to_markdown(tracker: Tracker) -> str:
    from triage.report.markdown import as_text

    parts = [f"## {_headline(tracker)}"]
    for bug in tracker.groups:
        parts += [f"### {_title(bug)}", as_text(bug.summary), f"**Fix:** {as_text(bug.fix)}"]
        parts.append("\n".join(f"- {as_text(file)}" for file in bug.files))
    for title, files in _left_over(tracker):
        items = (f"- {as_text(each.file)}: {as_text(each.reason)}" for each in files)
        parts += [f"### {title}", "\n".join(items)]
    return "\n\n".join(parts) + "\n"


def _to_html(tracker: Tracker) -> str:
    import jinja2  # it costs a fifth of a small run

    from triage.report.html.page import prose

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True
    )
    environment.filters.update(prose=prose)
    return environment.get_template("tracker.html").render(
        bugs=tracker.groups,
        headline=_headline(tracker),
        left_over=_left_over(tracker),
        counted=counted,
    )
