"""The Markdown report as a CommonMark renderer reads it."""

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from tests import pages
from tests.support import diagnosed, dump, sample_snapshot
from triage import analyze
from triage.report import render

# Trackers add these two to CommonMark.
RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = [
    "<img src=x onerror=alert(1)> </details> <!-- <https://example.invalid>",
    "[a](https://example.invalid) ![b](c) [d]: e",
    "*a* **b** _c_ __d__ ~~e~~ &amp; &#35; a|b \\* \\",
    "# a", "> a", "- a", "+ a", "* a", "1. a", "2) a", "---", "===", "```", "~~~ a",
    "a\n\n# b\n```\n    c\n|d|\n|-|",
    "``a`` ` <b> ``",
]  # fmt: skip


def outline(tokens):
    return [(token.type, token.tag, token.level) for token in tokens]


def inline_parts(tokens):
    return [part for token in tokens for part in token.children or ()]


def test_headings_lists_and_code_blocks_come_out_as_meant():
    diagnosis = analyze(dump("lock-order.gdb"))
    (finding,) = diagnosis.findings
    tokens = RENDERER.parse(render(diagnosis, "markdown"))
    blocks = [
        token.tag or token.type for token in tokens if token.level == 0 and token.nesting >= 0
    ]
    assert blocks == [
        *("h2", "p", "code"),  # the verdict, the summary and the story
        *("p", "p", "code"),  # the fix and its example
        *("p", "ul"),  # how we know
        *("html_block", "code", "html_block", "p"),  # the stacks, and what was read
    ]
    texts = ["".join(part.content for part in token.children or ()) for token in tokens]
    assert texts[1] == "Deadlock (likely): lock-order"
    assert {diagnosis.summary, *finding.evidence} <= set(texts)
    assert [token.type for token in tokens].count("list_item_open") == len(finding.evidence)
    assert [t.content for t in tokens if t.type == "fence"][1].strip() == finding.example.strip()


def with_text(text):
    diagnosis = pages.with_threads(
        analyze(dump("lock-order.gdb")),
        lambda thread: replace(
            thread, name=text, frames=tuple(replace(f, function=text) for f in thread.frames)
        ),
    )
    finding = replace(diagnosis.findings[0], fix=text, example=text, evidence=(text,))
    return replace(
        diagnosis,
        summary=text,
        findings=(finding,),
        notes=(text,),
        warnings=(text,),
        next_commands=(text,),
    )


@pytest.mark.parametrize("text", HOSTILE)
def test_a_dump_stays_text(text):
    tokens = RENDERER.parse(render(with_text(text), "markdown"))
    harmless = RENDERER.parse(render(with_text("word"), "markdown"))
    assert outline(tokens) == outline(harmless)
    assert [p.type for p in inline_parts(tokens)] == [p.type for p in inline_parts(harmless)]
    assert [part.content for part in inline_parts(tokens)].count(" ".join(text.split())) == 3


def test_a_quoted_name_is_code_and_nothing_else():
    diagnosis = diagnosed(sample_snapshot("python-lock"))
    assert "<code>orders_lock</code>" in RENDERER.render(render(diagnosis, "markdown"))
    html = RENDERER.render(render(replace(diagnosis, summary="\\`<b>*a*\\` <i>`"), "markdown"))
    assert "<p>\\<code>&lt;b&gt;*a*\\</code> &lt;i&gt;`</p>" in html
