"""The ways to a thread or a frame, in Chromium: boxes, the search and links."""

import pytest
from playwright.sync_api import expect

from tests import pages
from tests.browsing import CLIPBOARD, clipboard
from tests.support import dump, gdb_dump

LOCK = "__lll_lock_wait < pthread_mutex_lock (mutex=0x5000 <table_mutex>)"
QUEUE_IN_A_LIBRARY = gdb_dump(f"{LOCK} < add < update < main", LOCK, LOCK, LOCK)


@pytest.mark.parametrize(
    "text", [dump("stop-the-world.gdb"), QUEUE_IN_A_LIBRARY], ids=["threads", "queue"]
)
def test_every_box_marks_a_frame(show, text):
    page = show(text)
    boxes = page.locator(".wide .node").all()
    assert len(boxes) >= 3
    for box in boxes:
        box.click()
        expect(page.locator(".frame.target")).to_be_in_viewport()
        page.go_back()
        expect(page.locator(".target")).to_have_count(0)


def test_a_double_click_does_what_one_click_does(show):
    page = show(dump("stop-the-world.gdb"), viewport={"width": 1100, "height": 600})
    page.locator(".wide .thread").first.click()
    # The second click of the two lands on whatever the first has scrolled beneath the pointer.
    page.locator(".current > summary").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator(".frame.target")).to_be_visible()
    page.go_back()
    page.locator(".wide .thread").first.dblclick()
    expect(page.locator(".frame.target")).to_be_focused()
    page.go_back()
    expect(page.locator(".target")).to_have_count(0)
    page.click("#unfold")
    page.click("#unfold")
    page.locator(".group > summary").first.dblclick()
    expect(page.locator(".group[open]")).to_have_count(1)


def test_search_takes_what_people_paste(show):
    method = "shop::Cart<std::vector<int> >::total"
    page = show(
        pages.at_lines(
            "epoll_wait < main",
            f"{LOCK} < {method} (this=0x7000) at cart.cpp:12 < checkout",
            f"{LOCK} < shop::Till::open (this=0x8000) at till.cpp:3 < checkout",
            "pthread_cond_wait < shop::Till::open_all (count=77) < clerk",
        )
    )
    for query, number in [
        (f"{method}(std::map<int, long> const&, bool) const", 2),
        ("long shop::Cart<std::vector<int, std::allocator<int>>>::total()", 2),
        (f"#2  0x000055550000beef in {method} (this=0x7000) at cart.cpp:12", 2),
        ("frame #2: 0x000055550000beef app`shop::Till::open(this=0x8000) at till.cpp:3:5", 3),
        ("shop::Till::open()", 3),
        ("shop::Till::open+0x1c", 3),
        ("_ZN4shop4Till4openEv", 3),
        ("epoll_wait@plt", 1),
        ('Thread 3 (Thread 0x7f0000003000 (LWP 103) "app"):', 3),
        ("* thread #2, name = 'app', stop reason = signal SIGSTOP", 2),
        ("TID 104:", 4),
        ('Thread 102 (idle): "MainThread"', 2),
        ("Thread 0x00007f0000004000 (most recent call first):", 4),
        ("Traceback for thread 103 (app) [] (most recent call last):", 3),
        ("77", 4),
    ]:
        page.fill("#search", query)
        expect(page.locator("#matches"), query).to_have_text("1 thread of 4, in 1 stack")
        expect(page.locator(".who"), query).to_contain_text(f"Thread {number} ")
    for absent in [
        "10",
        "lwp 10",
        "tid 10",
        "id 10",
        "0x7f000000",
        'Thread 3 (Thread 0x7f0000009000 (LWP 109) "app"):',
        "shop::Till::close(int)",
        "nothing like main",
    ]:
        page.fill("#search", absent)
        expect(page.locator("#matches"), absent).to_have_text("0 threads of 4")


def test_an_open_thread_has_a_link_whose_target_is_marked(show):
    page = show(pages.server(), **CLIPBOARD)
    page.fill("#search", "thread 40")
    page.get_by_role("button", name="Copy link").click()
    link = clipboard(page)
    assert link == page.locator(".who a").evaluate("a => a.href")
    page.get_by_role("link", name="All 60 with this stack").click()
    expect(page.get_by_role("button", name="thread 2", exact=True)).to_be_visible()
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator(".current .who")).to_contain_text("Thread 40 ")
    expect(page.locator(".current")).not_to_have_css("box-shadow", "none")
    expect(page.locator(".members [aria-pressed=true]")).to_be_in_viewport(ratio=1)
    page.locator(".group > summary", has_text="main").click()
    expect(page.locator(".current .who")).to_contain_text(["Thread 1 "])


def test_the_member_picker_stays_beside_a_frame_far_down(show):
    deep = " < ".join(["pthread_cond_wait", *(f"step{n}" for n in range(120))])
    page = show(gdb_dump("epoll_wait < main", *[deep] * 5), **CLIPBOARD)
    page.goto(link := f"{page.url}#thread=0.4&frame=90")
    expect(page.locator(".target")).to_be_in_viewport()
    expect(page.locator(".current .members")).to_be_in_viewport()
    page.locator(".current").get_by_role("button", name="Copy link").click()
    assert clipboard(page) == link
    page.get_by_role("button", name="thread 4", exact=True).click()
    expect(page.locator(".current .who")).to_contain_text("Thread 4 ")
    expect(page.locator(".current .frame", has_text="step89")).to_be_in_viewport()
