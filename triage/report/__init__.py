"""Diagnosis -> terminal text, JSON, Markdown or HTML."""

from typing import Literal

from triage.model.diagnosis import Diagnosis

Format = Literal["text", "json", "markdown", "html"]

EXTENSIONS: dict[str, Format] = {
    ".txt": "text",
    ".json": "json",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
}


def render(diagnosis: Diagnosis, form: Format, width: int = 100, colour: bool = False) -> str:
    # Imported on demand: jinja2 alone costs a fifth of a small run.
    if form == "json":
        from triage.saved.json import to_json

        return to_json(diagnosis)
    if form == "html":
        from triage.report.html.page import to_html

        return to_html(diagnosis)
    if form == "markdown":
        from triage.report.markdown import to_markdown

        return to_markdown(diagnosis)
    from triage.report.terminal import to_text

    return to_text(diagnosis, width, colour)
