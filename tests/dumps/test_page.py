"""What the page and the Markdown hold, as far as no browser is needed to tell."""

import re

import pytest
from msgspec.structs import replace

from tests import pages
from tests.support import dump, gdb_dump
from triage import analyze
from triage.model.diagnosis import Group, ThreadRef
from triage.model.snapshot import Frame, Thread
from triage.report import folding, render
from triage.report.html import stacks
from triage.report.redact import redacted


def runs(names, **options):
    found = folding.runs_of([Frame(name) for name in names], **options)
    return [(run.kind, names[run.span.start : run.span.stop]) for run in found]


def test_recursion_is_found_whatever_its_period():
    assert runs("xababababay") == [("plain", "x"), ("recursion", "abababab"), ("plain", "ay")]
    assert runs("aaab") == [("plain", "aaab")]
    assert runs("aaaab", runtime=range(4)) == [("runtime", "aaaa"), ("plain", "b")]
    assert runs("aaaaaa", apart=[4]) == [("recursion", "aaaa"), ("plain", "a"), ("plain", "a")]


def test_a_few_like_names_on_different_lines_are_no_recursion():
    overloads = [Frame("write", file="a.cpp", line=line) for line in range(5)]
    assert [run.kind for run in folding.runs_of(overloads)] == ["plain"]


def test_calls_in_no_fixed_order_are_one_recursion_unless_they_are_the_runtimes():
    calls = "".join("ab"[n.bit_count() % 2] for n in range(64))
    assert runs(f"x{calls}y") == [("plain", "x"), ("recursion", calls), ("plain", "y")]
    assert runs(calls, runtime=range(64)) == [("runtime", calls)]


def test_frames_with_no_name_are_no_recursion():
    assert [run.kind for run in folding.runs_of([Frame()] * 20)] == ["plain"]


@pytest.mark.parametrize(
    ("numbers", "gaps"),
    [([None, None], {}), ([0, 0, 1], {}), ([3, 4, 7], {0: 3, 2: 2}), ([0, None, 2], {})],
)
def test_gaps(numbers, gaps):
    assert folding.gaps_in([Frame("f", number=number) for number in numbers]) == gaps


def test_a_long_stack_keeps_its_ends_and_what_is_wanted():
    whole = folding.runs_of([Frame(f"f{n}") for n in range(100)])
    kept = [run.span for run in folding.abridged(whole, 9, [50]) if run.kind != "left out"]
    assert kept == [range(6), range(50, 51), range(97, 100)]


def test_markdown_folds_recursion_and_says_what_it_leaves_out():
    text = render(pages.recursion(170), "markdown")
    assert "  … that frame 170 times in all\n  #173 Registry::release" in text
    assert "  … 5 frames not in the dump\n  #9  step9" in render(pages.numbered(3, 9), "markdown")
    many = analyze(gdb_dump(*(f"epoll_wait < loop{n}" for n in range(15))))
    assert "Left out: 3 more stacks" in render(many, "markdown")


def test_members_that_are_numbered_differently_keep_their_numbers():
    frames = [[Frame("wait", number=0), Frame("main", number=n)] for n in (1, 5)]
    data = pages.embedded(render(pages.of_threads(*frames), "html"))["stacks"]
    layouts = [data["layouts"][member[0]] for member in data["members"].values()]
    assert [layout[-1][-1][-1][1] for layout in layouts] == [1, 5]


def test_redact_covers_every_member():
    words = ("client=40", "last_column")
    assert all(word in render(pages.server(), "html") for word in words)
    assert not any(word in render(redacted(pages.server()), "html") for word in words)


def test_a_page_stays_under_5_mb_whatever_the_threads_hold():
    diagnosis = analyze(dump("lock-order.gdb"))
    (process,), count = diagnosis.processes, 60_000
    frames = [(Frame(f"f<{n}{'<x>' * 900}>", arguments=f"{n}" * 500),) for n in range(500)]
    crowd = [Thread(n * n, name=f"worker-{n:060}", frames=frames[n % 500]) for n in range(count)]
    refs = [ThreadRef(0, len(process.threads) + n) for n in range(count)]
    groups = [Group(tuple(refs[n::500]), "idle", "waits") for n in range(500)]
    process = replace(process, threads=(*process.threads, *crowd))
    page = render(
        replace(diagnosis, processes=(process,), groups=(*groups, *diagnosis.groups)), "html"
    )
    assert len(page.encode()) < 5e6
    data = pages.embedded(page)
    assert data["roster"]["unlisted"] > 0
    assert {"insert", "compact"} <= set(data["stacks"]["texts"])


def test_a_headline_with_no_finding_keeps_its_thread_too(monkeypatch):
    monkeypatch.setattr(stacks, "_ROOM_FOR_STACKS", 100)
    diagnosis = analyze(gdb_dump(*(f"epoll_wait < loop{n}" for n in range(30))))
    assert "thread 1 waits" in diagnosis.summary and not diagnosis.leads
    groups = sorted(diagnosis.groups, key=lambda group: "loop0" in group.where)
    texts = pages.embedded(render(replace(diagnosis, groups=tuple(groups)), "html"))["stacks"][
        "texts"
    ]
    assert len([text for text in texts if text.startswith("loop")]) < 5
    assert "loop0" in texts


def crash_steps(stack):
    text = re.sub(r"0x\w+ in SIGNAL .*", "<signal handler called>", gdb_dump(stack))
    diagnosis = analyze(text)
    (column,) = diagnosis.findings[0].columns
    frames = diagnosis.thread(column.thread).frames
    return [(step.text, [frames[i].function for i in step.frames]) for step in column.steps]


def test_a_handler_is_told_after_the_crash_that_it_handles():
    steps = crash_steps("pause < on_fault (sig=11) < SIGNAL < parse_row < main")
    assert [text for text, _ in steps] == ["may have died of SIGSEGV", "handles a signal"]
    assert steps[0][1] == ["main", "parse_row"]


def test_a_handler_that_aborts_is_told_before_the_abort():
    assert crash_steps("raise < abort < give_up < on_alarm (sig=14) < SIGNAL < step < main") == [
        ("is interrupted by a signal", ["main", "step"]),
        ("handles a signal", ["on_alarm"]),
        ("dies of an abort", ["give_up", "abort"]),
    ]
