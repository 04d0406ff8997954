"""The HTML report in real Chromium."""

import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests import pages
from tests.browsing import CLIPBOARD, clipboard
from tests.support import diagnosed, dump, gdb_dump, sample_snapshot
from triage import analyze
from triage.model.snapshot import Process, Snapshot
from triage.report import render
from triage.report.html import stacks


def test_the_first_screen(show):
    page = show(replace(analyze(dump("gil-held-wait.gdb")), warnings=("b.txt was cut short.",)))
    expect(page.locator(".verdict")).to_have_text("DEADLOCK")
    expect(page.locator(".fix")).to_be_in_viewport()
    expect(page.get_by_text("b.txt was cut short.")).to_be_in_viewport()
    expect(page.locator(".edge.read .line").first).to_have_css("stroke-dasharray", "none")
    expect(page.locator(".edge.inferred .line").first).to_have_css("stroke-dasharray", "6px, 4px")


def test_a_lead_comes_first_when_there_is_no_finding(show):
    page = show(dump("unanswered-wait.gdb"))
    expect(page.locator("header .badge")).to_have_text(["lead", "unanswered-wait"])
    expect(page.locator("h1")).to_contain_text("ask_licence_server (stalls.c:")
    expect(page.locator(".fix")).to_be_in_viewport()


def test_tasks_and_the_lines_that_took_their_locks(show):
    page = show(diagnosed(sample_snapshot("task-cycle")))
    page.locator(".wide .resource", has_text="asyncio.Lock A").click()
    frame = page.locator(".target")
    expect(frame).to_contain_text(
        re.compile(r"takes asyncio.Lock A, at line \d+async with source:")
    )
    expect(frame.locator(".why")).to_contain_text("Read: task inbound holds asyncio.Lock A")
    page.fill("#search", "task outbound")
    expect(page.locator("#matches")).to_have_text("1 task of 5, in 1 stack")


def test_a_node_leads_to_its_frame_and_back_to_the_graph(show):
    page = show(dump("lock-order.gdb"), viewport={"width": 1100, "height": 500})
    frame, node = page.locator(".frame", has_text="query"), page.locator(".wide .queue")
    expect(frame).to_be_hidden()
    for press in (node.click, lambda: node.press("Enter")):
        press()
        expect(frame).to_be_in_viewport()
        expect(frame).to_be_focused()
        expect(node).not_to_be_in_viewport()
        page.go_back()
        expect(node).to_be_in_viewport()
        expect(node).to_be_focused()
        expect(frame).to_be_hidden()
    page.go_forward()
    expect(frame).to_be_in_viewport()


def test_an_edge_or_a_lock_leads_to_its_frame_with_the_reason(show):
    page = show(dump("lock-order.gdb"), has_touch=True)
    holds = "Inferred: thread 3 holds journal_mutex; it is mid-task in compact."
    waits = re.compile("Read: thread 2 waits for journal_mutex; .* the lock's address, 0x")
    edge = page.locator(".wide .edge", has_text=holds)
    for press, function, reason in [
        (edge.tap, "compact", holds),
        (lambda: edge.press("Enter"), "compact", holds),
        (page.locator(".wide .resource", has_text="journal_mutex").click, "compact", holds),
        (page.locator(".wide .edge", has_text=waits).click, "insert", waits),
    ]:
        press()
        expect(page.locator(".target .name")).to_have_text(function)
        expect(page.locator(".target")).to_have_css("outline-style", "solid")
        expect(page.locator(".why")).to_have_text(reason)
        expect(page.locator(".why")).to_be_in_viewport()
        page.go_back()
        expect(page.locator(".target")).to_have_count(0)


def test_search_finds_any_thread(show):
    page = show(pages.server(workers=170))
    for query, number, mark in [
        ("271", 171, "id 271"),
        ("Thread 16", 16, "Thread 16"),
        ("LWP 140", 40, "140"),
        ("FLUSH", 16, "flush"),
        ("0x7f0000021000", 33, "0x7f0000021000"),
        ("client=99,", 99, "client=99,"),
        ("last_column", 16, "last_column"),
        ("epoll_w", 1, "epoll_w"),
    ]:
        page.fill("#search", query)
        expect(page.locator("#matches")).to_have_text("1 thread of 171, in 1 stack")
        expect(page.locator(".who")).to_contain_text(f"Thread {number} ")
        expect(page.locator(".group > div mark").first).to_have_text(mark)
    page.fill("#search", "thread 999")
    expect(page.locator("#matches")).to_have_text("0 threads of 171")
    page.fill("#search", "")
    expect(page.locator(".group")).to_have_count(2)
    page.locator("#search").blur()
    page.keyboard.type("/srv/net")
    expect(page.locator("#matches")).to_have_text("170 threads of 171, in 1 stack")
    expect(page.locator(".match mark")).to_have_text("srv/net")


def test_a_member_has_its_own_arguments_and_its_own_address(show):
    page = show(pages.server())
    page.locator(".group > summary", has_text="60 threads").click()
    arguments = page.locator(".arguments")
    page.get_by_role("button", name="36 more…").click()
    page.get_by_role("button", name="thread 40", exact=True).click()
    expect(arguments).to_have_text('(client=40, sql="40")')
    page.get_by_role("button", name="thread 16", exact=True).click()
    expect(arguments).to_have_text(re.compile(r"client=16, .*…\)$"))
    page.get_by_role("button", name="serve", exact=True).press("Enter")
    expect(arguments).to_have_text(f'(client=16, sql="{pages.LONG_QUERY}")')
    address, who = page.evaluate("location.href"), page.locator(".who", has_text='16 "flusher"')
    page.reload()
    expect(who).to_be_in_viewport()
    page.goto("about:blank")
    page.goto(address)
    expect(who).to_be_in_viewport()


def test_search_folding_and_theme_survive_back_and_a_reload(show):
    page = show(dump("lock-order.gdb"))

    def is_as_left():
        expect(page.locator("#search")).to_have_value("clockjoin")
        expect(page.locator(".group")).to_have_count(1)
        expect(page.locator("#unfold")).to_have_text("Fold all")
        expect(page.locator(".fold[open]")).to_have_count(1)
        expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")

    page.click("#unfold")
    page.fill("#search", "clockjoin")
    page.locator(".wide .thread").first.click()
    expect(page.locator("#search")).to_have_value("")
    expect(page.locator(".group[open]")).to_have_count(4)
    page.click("#theme")
    page.go_back()
    is_as_left()
    page.reload()
    is_as_left()
    page.fill("#search", "")
    page.locator(".group > summary").first.click()
    page.reload()
    expect(page.locator(".group[open]")).to_have_count(3)


def test_copying_a_stack_and_the_diagnosis(show):
    diagnosis = analyze(dump("lock-order.gdb"))
    page = show(diagnosis, **CLIPBOARD)
    frames = diagnosis.thread(diagnosis.groups[0].threads[0]).frames
    page.get_by_role("button", name="Copy stack").first.click()
    title, *lines = clipboard(page).splitlines()
    assert title.startswith('Thread 2 "lock_order"')
    assert lines == [
        f"#{n}  {f.function} ({f.arguments or ''}) at {f.file}:{f.line}"
        for n, f in enumerate(frames)
    ]
    page.click("#unfold")
    page.locator(".stack").first.select_text()
    page.keyboard.press("Control+c")
    lines = clipboard(page).strip().splitlines()
    assert [line.split()[:2] for line in lines] == [
        [f"#{n}", frame.function] for n, frame in enumerate(frames)
    ]
    assert not re.search("waits for|inlined", clipboard(page))
    page.evaluate("navigator.clipboard.writeText = undefined")  # as over plain HTTP
    page.click("#copy")
    assert clipboard(page) == render(diagnosis, "markdown")


def test_the_dumps_own_frame_numbers_and_its_gaps(show):
    page = show(pages.numbered(2, 3, 9), **CLIPBOARD)
    page.click("#unfold")
    rows = ["2 frames not in the dump", "#2 step2", "#3 step3", "5 frames not in the dump", "#9 "]
    expect(page.locator(".stack > li")).to_contain_text(rows)
    page.get_by_role("button", name="Copy stack").click()
    lines = clipboard(page).splitlines()[1:]
    assert all(row in " ".join(line.split()) for row, line in zip(rows, lines, strict=True))


@pytest.mark.parametrize("depth", [170, 1500])
def test_recursion_is_folded_with_its_count(show, depth):
    page = show(pages.recursion(depth))
    expect(page.locator(".column .call", has_text="~Node")).to_have_text(
        re.compile(f"{depth:,} times")
    )
    expect(page.locator(".decisive", has_text="Registry::release")).to_contain_text(f"#{depth + 3}")
    expect(page.locator(".frame", has_text="~Node")).to_have_count(0)
    page.locator(".recursion > summary", has_text=f"{depth:,} times").click()
    expect(page.locator(".recursion .gap")).to_contain_text(["1,100 frames left"] * (depth > 400))
    page.locator(".recursion .name").first.click()
    expect(page.locator(".recursion .name").first).to_have_text(pages.LONG_NAME)


def test_limits_keep_the_threads_that_the_headline_names(show, monkeypatch):
    monkeypatch.setattr(stacks, "_ROOM_FOR_STACKS", 150_000)
    waiters = [f"epoll_wait < loop{n} (n={n}) < run{n}" for n in range(600)]
    diagnosis = analyze(gdb_dump(*waiters, "__lll_lock_wait < pthread_mutex_lock < ask_server"))
    assert "ask_server" in diagnosis.summary
    groups = diagnosis.groups[::-1]  # the named thread comes last
    page = show(replace(diagnosis, groups=groups))
    expect(page.locator("#limits")).to_contain_text(re.compile(r"leave out \d+ stacks"))
    page.locator(".column .call").last.click()
    expect(page.locator(".target")).to_contain_text("ask_server")
    expect(page.locator(".group")).to_have_count(251)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".group").nth(300)).to_be_visible()
    page.fill("#search", f"thread {diagnosis.thread(groups[-2].threads[0]).number}")
    expect(page.locator(".lack")).to_contain_text("Its stack did not fit")


def test_limits_keep_the_rank_that_the_headline_names(show):
    ranks = {n: pages.collective("all_reduce", f"t.py:step:{n // 2 + 1}") for n in range(300)}
    page = show(pages.job({**ranks, 300: pages.collective("barrier", "t.py:save:1")}))
    expect(page.locator("h1")).to_contain_text("look at rank 300")
    for part in (".legend a", ".tree b"):
        expect(page.locator(part, has_text=re.compile("^rank 300$"))).to_be_visible()
    expect(page.locator("#ranks")).to_contain_text("Not listed or merged: 31 more groups")
    colours = page.evaluate(
        "[...document.querySelectorAll('.grid a')].map(a => a.style.background)"
    )
    assert len(set(colours)) == 151


def test_a_cell_leads_to_its_rank_and_a_missing_rank_is_an_empty_cell(show):
    ranks = {n: pages.collective("all_reduce", "t.py:step:4") for n in (0, 1, 3, 4)}
    page = show(pages.job(ranks, world_size=6))
    expect(page.locator(".grid > *")).to_have_text(list("012345"))
    expect(page.locator(".grid .missing")).to_have_text(["2", "5"])
    page.get_by_title("rank 4", exact=True).click()
    group = page.locator(".group", has=page.locator("summary:focus"))
    expect(group.locator(".who")).to_contain_text("Thread 1004 of rank 4")
    expect(group.locator(".frame", has_text="step")).to_be_in_viewport()
    page.fill("#search", "rank 3")
    expect(page.locator("#matches")).to_have_text("2 threads of 8, in 2 stacks")
    expect(page.locator(".who mark")).to_have_text(["rank 3"] * 2)


def test_the_merged_tree_has_one_trunk(show):
    trunk = [f"t.py:layer{n}:1" for n in range(60)]
    ranks = {n: pages.collective("all_reduce", "a/util.py:step:4", *trunk) for n in (0, 1, 3)}
    ranks[2] = pages.collective("barrier", "b/util.py:step:4", *trunk)
    page = show(pages.job(ranks))
    expect(page.locator(".tree b")).to_have_text(["ranks 0-3", "ranks 0-1,3", "rank 2"])
    expect(page.locator(".tree > li > div").first).to_contain_text("layer59")
    expect(page.locator(".tree ul .place")).to_have_text(["a/util.py:4", "b/util.py:4"])
    expect(page.locator(".grid .odd")).to_have_text("2")


def test_ranks_with_no_frame_of_their_own_share_the_runtimes(show):
    outer = "_PyEval_EvalFrameDefault < Py_RunMain < __libc_start_main < _start"
    tops = ["pthread_cond_wait < c10d::Work::wait < wait_binding", "sem_wait < acquire_timed"]
    threads = [analyze(gdb_dump(f"{top} < {outer}")).processes[0].threads for top in tops]
    processes = tuple(Process(101, threads[rank == 2], rank=rank) for rank in range(4))
    page = show(diagnosed(Snapshot(processes)))
    expect(page.locator(".tree b")).to_have_text(["ranks 0-3", "ranks 0-1,3", "rank 2"])
    expect(page.locator(".tree > li > div code")).to_have_text(["_start", outer.split()[0]])


def test_a_dump_stays_text(show):
    name = "f<script>alert</script></template></noscript><img/src=x>"
    hostile = pages.with_threads(
        analyze(dump("lock-order.gdb")),
        lambda thread: replace(
            thread,
            name=name,
            frames=tuple(replace(f, function=name, arguments="a\n\x1b[2J") for f in thread.frames),
        ),
    )
    page = show(hostile, **CLIPBOARD)
    page.fill("#search", "</template>")
    expect(page.locator(".decisive .name").first).to_have_text(name)
    expect(page.locator("script")).to_have_count(1)
    expect(page.locator("img")).to_have_count(0)
    page.get_by_role("button", name="Copy stack").first.click()
    assert all(name in line and line.isprintable() for line in clipboard(page).splitlines())


def test_without_scripts_the_first_stacks_are_still_there(show):
    page = show(dump("lock-order.gdb"), java_script_enabled=False)
    expect(page.locator("noscript pre")).to_be_visible()
    assert re.search(r"#4  insert  lock_order.c:\d+", page.locator("noscript pre").inner_text())


def assert_legible(page, width):
    """Nothing is cut off, and no label of the graph is drawn smaller than 10 px."""
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".fix pre").evaluate("pre => pre.scrollWidth <= pre.clientWidth")
    labels = page.locator("svg:visible text").evaluate_all(
        """texts => texts.map(text => [
            parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a,
            text.getBoundingClientRect().left, text.getBoundingClientRect().right])"""
    )
    assert labels and all(size >= 10 and 0 <= left < right <= width for size, left, right in labels)


def test_on_a_phone_and_on_paper(show):
    page = show(dump("lock-order.gdb"), color_scheme="dark", viewport={"width": 390, "height": 700})
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 245)")
    page.click("#theme")
    page.click("#unfold")
    assert_legible(page, 390)
    page.locator(".narrow .edge", has_text="thread 2 holds").locator("text").click()
    expect(page.locator(".target")).to_contain_text("insert")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins
    assert_legible(page, 718)
    expect(page.locator(".fix pre")).to_have_css("color", "rgb(27, 30, 36)")
    expect(page.locator(".narrow .title").first).to_have_css("fill", "rgb(27, 30, 36)")
