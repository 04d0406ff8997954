"""The HTML report: one file, with no requests."""

import base64
import hashlib
import html
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup
from msgspec.structs import replace

from triage import names
from triage.model.diagnosis import Diagnosis, Finding, PileUp, Resource, ThreadRef
from triage.report import crowd, markdown, steps, wording
from triage.report.html import layout, marks, process_groups, ranks, tree
from triage.report.html.drawing import Artist
from triage.report.html.links import Links, address
from triage.report.html.roster import encoded_size, roster_of
from triage.report.html.stacks import stacks_of
from triage.version import __version__

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("data.js", "pasted.js", "search.js", "stack.js", "groups.js", "report.js")
_MOST_FINDINGS, _MOST_DRAWN_PILES, _MOST_RANK_GROUPS = 12, 2, 120
# In bytes. The rest of 5 MB is for the threads that the page shows even when it is full.
_ROOM, _ROOM_FOR_ROSTER = 4_300_000, 1_500_000


def to_html(diagnosis: Diagnosis) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(prose=prose, plain=wording.without_backticks)
    lead = wording.opening(diagnosis)
    environment.globals.update(d=diagnosis, lead=lead, names=names, wording=wording)
    findings = wording.in_order(diagnosis)[:_MOST_FINDINGS]
    homes, links = marks.group_numbers(diagnosis), Links()
    named, stack_lines = marks.headline_threads(diagnosis), markdown.stack_lines(diagnosis)
    for ref in named:
        links.to(ref)
    crowded = [
        (part.text, part.thread and links.to(part.thread, part.frame))
        for part in crowd.parts_of(diagnosis)
    ]
    # This part comes first, since the stacks must hold all that it links to.
    context = _story(diagnosis, findings, named, homes, links)
    story = names.printable(environment.get_template("story.html").render(context))
    plain_stacks = names.printable("\n".join(stack_lines))
    # What data.js reads.
    data = {
        "markdown": markdown.to_markdown(diagnosis, stack_lines),
        "reasons": [names.printable(reason) for reason in links.reasons],
        "named": [homes[ref.process][ref.thread] for ref in named],
        "groupCount": len(diagnosis.groups),
        "roster": roster_of(diagnosis, homes, links.targets, _ROOM_FOR_ROSTER),
    }
    room = _ROOM - len(story.encode()) - encoded_size(msgspec.json.encode([data, plain_stacks]))
    notes = marks.notes_of(diagnosis, findings)
    data["stacks"] = stacks_of(diagnosis, homes, links.targets, notes, room)
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    page = environment.get_template("report.html").render(
        story=Markup(story),
        crowd=crowded,
        plain_stacks=plain_stacks,
        data=Markup(html.escape(msgspec.json.encode(data).decode(), quote=False)),
        version=__version__,
        style=Markup((_TEMPLATES / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return names.printable(page)


def _story(
    diagnosis: Diagnosis,
    findings: list[Finding],
    named: list[ThreadRef],
    homes: list[list[int]],
    links: Links,
) -> dict[str, object]:
    """What story.html needs: all that stands between the headline and the list of threads."""

    columns = [column for finding in findings for column in finding.columns]
    mentioned = {c.thread: step.frames[-1] for c in columns for step in c.steps if step.frames}

    def place(ref: ThreadRef) -> int:
        home = homes[ref.process][ref.thread]
        if home >= 0 and (own := diagnosis.groups[home].place) is not None:
            return own
        frames = enumerate(diagnosis.thread(ref).frames)
        return mentioned.get(ref, next((index for index, f in frames if f.function), 0))

    artist = Artist(diagnosis, links, place)
    drawings = [
        artist.draw(marks.named_threads(f), [diagnosis.resources[n] for n in f.resources])
        if f.severity != "crash"  # earlier releases saved a wait for the dead thread
        else None
        for f in findings
    ]
    untold = wording.untold_piles(diagnosis)
    piles = [pile for pile in diagnosis.pile_ups if pile.text in untold]
    listed = ranks.listed_groups(diagnosis, named, _MOST_RANK_GROUPS)
    return {
        "findings": list(zip(findings, drawings, strict=True)),
        "further": wording.in_order(diagnosis)[len(findings) :],
        "piles": piles,
        "pile_drawings": [
            artist.draw(*_pile_parts(diagnosis, pile)) for pile in piles[:_MOST_DRAWN_PILES]
        ],
        "rank_groups": listed,
        "rank_grid": ranks.grid(diagnosis, homes, named),
        "rank_tree": tree.merged(diagnosis, homes, list(listed.values())),
        "process_groups": process_groups.progress_of(diagnosis),
        "colour": ranks.colour,
        "named_threads": marks.named_threads,
        "calls": steps.rows_of,
        "link": links.to,
        "place": place,
        "address": address,
        "box": (layout.WIDTH, layout.HEIGHT),
    }


def prose(text: str) -> Markup:
    """A sentence, with what it quotes in backticks set as code."""
    pieces = enumerate(wording.split_at_code(text))
    return Markup().join(
        Markup("<code>%s</code>") % piece if n % 2 else piece for n, piece in pieces
    )


def _pile_parts(diagnosis: Diagnosis, pile: PileUp) -> tuple[list[ThreadRef], list[Resource]]:
    # A pile-up may span several locks that are taken at one place; one stands for them all.
    resource = diagnosis.resources[pile.resource]
    own = {edge.thread: edge for edge in resource.waiters}
    waiters = tuple(
        own.get(ref) or replace(edge, thread=ref)
        for edge in resource.waiters[:1]
        for ref in pile.threads
    )
    holders = [edge.thread for edge in resource.holders[:1]]
    return holders, [replace(resource, waiters=waiters)]
