"""The HTML report: one file, with no requests."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import jinja2
from markupsafe import Markup
from msgspec.structs import replace

from triage import names
from triage.model import Diagnosis, Frame, Group, PileUp, Resource, ThreadRef
from triage.report import drawing, wording
from triage.version import __version__

_TEMPLATES = Path(__file__).parent / "templates"
# These keep the page of any dump within a few megabytes.
_MOST_ROWS, _MOST_FRAMES, _MOST_FINDINGS, _MOST_NAMED = 6000, 160, 12, 60
_MOST_TREE_FRAMES = 40


@dataclass
class Row:
    index: int
    frame: Frame
    runtime: bool
    notes: list[str]


@dataclass
class Stack:
    number: int
    group: Group
    runs: list[tuple[bool, list[Row]]]  # folded or not
    omitted: int


@dataclass
class Branch:
    """A run of frames that the same ranks share."""

    frames: list[Frame] = field(default_factory=list)
    processes: list[int] = field(default_factory=list)
    children: dict[object, "Branch"] = field(default_factory=dict)
    ending: str = ""  # what those ranks are doing, at the end of the branch


def to_html(diagnosis: Diagnosis) -> str:
    stacks = list(_stacks(diagnosis))
    home = {ref: stack for stack in stacks for ref in stack.group.threads}

    def link(ref: ThreadRef, frame: int | None = None) -> str:
        if ref not in home:
            return "#threads"
        shown = frame is not None and frame < _MOST_FRAMES
        return f"#g{home[ref].number}" + (f"f{frame}" if shown else "")

    def draw(threads: Sequence[ThreadRef], resources: list[Resource]) -> drawing.Drawing | None:
        return drawing.draw(
            diagnosis,
            threads,
            resources,
            link,
            lambda ref: home[ref].group.place if ref in home else None,
        )

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_TEMPLATES / "report.js").read_text(encoding="utf-8")
    findings = wording.in_order(diagnosis)[:_MOST_FINDINGS]
    untold = wording.untold_piles(diagnosis)
    piles = [pile for pile in diagnosis.pile_ups if pile.text in untold]
    page = environment.get_template("report.html").render(
        d=diagnosis,
        findings=[
            (f, draw(f.threads, [diagnosis.resources[n] for n in f.resources])) for f in findings
        ],
        piles=[
            (p, draw(*_pile_parts(diagnosis, p)) if n < 2 else None) for n, p in enumerate(piles)
        ],
        lead=wording.opening(diagnosis),
        stacks=stacks,
        rank_cells=_rank_cells(diagnosis),
        rank_tree=_rank_tree(diagnosis),
        link=link,
        names=names,
        wording=wording,
        box=(drawing.WIDTH, drawing.HEIGHT),
        most_named=_MOST_NAMED,
        version=__version__,
        style=Markup((_TEMPLATES / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return names.printable(page)


def _pile_parts(diagnosis: Diagnosis, pile: PileUp) -> tuple[list[ThreadRef], list[Resource]]:
    # A pile-up may span several locks that are taken at one place; one stands for them all.
    resource = diagnosis.resources[pile.resource]
    waiters = tuple(
        replace(edge, thread=ref) for edge in resource.waiters[:1] for ref in pile.threads
    )
    holders = [edge.thread for edge in resource.holders[:1]]
    return holders, [replace(resource, waiters=waiters)]


def _stacks(diagnosis: Diagnosis) -> Iterator[Stack]:
    notes: dict[tuple[ThreadRef, int], list[str]] = {}
    for column in (column for each in wording.in_order(diagnosis) for column in each.columns):
        for count, step in enumerate(column.steps, 1):
            for index in step.frames:
                texts = notes.setdefault((column.thread, index), [])
                if index == step.frames[-1] and (text := f"{count}. {step.text}") not in texts:
                    texts.append(text)
    rows_left = _MOST_ROWS
    for number, group in enumerate(diagnosis.groups):
        ref, runtime = group.threads[0], set(group.runtime_frames)
        frames = diagnosis.thread(ref).frames
        rows = [
            Row(i, frame, i in runtime and (ref, i) not in notes, notes.get((ref, i), []))
            for i, frame in enumerate(frames[:_MOST_FRAMES])
        ]
        runs = [(folded, list(run)) for folded, run in groupby(rows, key=lambda row: row.runtime)]
        yield Stack(number, group, runs, len(frames) - len(rows))
        rows_left -= len(rows) + 3
        if rows_left < 0:
            return


def _rank_cells(diagnosis: Diagnosis) -> list[tuple[int, int, int]]:
    """Rank, process and group, in the order of the ranks."""
    return sorted(
        (index if (rank := diagnosis.processes[index].rank) is None else rank, index, number)
        for number, group in enumerate(diagnosis.ranks)
        for index in group.processes
    )


def _rank_tree(diagnosis: Diagnosis) -> list[Branch]:
    leads = {group.thread for group in diagnosis.ranks}
    runtime = (
        {r: g.runtime_frames for g in diagnosis.groups for r in g.threads if r in leads}
        if leads
        else {}
    )
    root = Branch()
    for group in diagnosis.ranks[:_MOST_NAMED]:
        frames = diagnosis.thread(group.thread).frames
        own = [f for i, f in enumerate(frames) if i not in runtime.get(group.thread, ())]
        branch = root
        for frame in own[:_MOST_TREE_FRAMES][::-1] or frames[:1]:
            branch = branch.children.setdefault((frame.function, frame.line), Branch([frame]))
            branch.processes += group.processes
        ending = branch.children.setdefault(group.doing, Branch(ending=group.doing))
        ending.processes += group.processes
    return [_compacted(branch) for branch in root.children.values()]


def _compacted(branch: Branch) -> Branch:
    while len(branch.children) == 1:
        (only,) = branch.children.values()
        if len(only.processes) != len(branch.processes):
            break
        branch.frames += only.frames
        branch.children, branch.ending = only.children, only.ending
    branch.children = {key: _compacted(child) for key, child in branch.children.items()}
    return branch
