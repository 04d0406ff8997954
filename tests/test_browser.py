"""The HTML report in real Chromium."""

import pytest
from playwright.sync_api import expect

from scripts.browser import chromium
from tests.support import dump
from tests.test_ranks import MISMATCH, log
from triage import analyze
from triage.report import render


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    pages, problems = [], []

    def show(text, **options):
        (path := tmp_path / "report.html").write_text(render(analyze(text), "html"))
        pages.append(page := browser.new_page(**options))
        page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert problems == []


def test_verdict_and_fix_come_first(show):
    page = show(dump("gil-held-wait.gdb"))
    expect(page.locator(".verdict")).to_have_text("DEADLOCK")
    expect(page.locator(".fix")).to_be_in_viewport()


def test_a_lead_comes_first_when_there_is_no_finding(show):
    page = show(dump("unanswered-wait.gdb"))
    expect(page.locator("header .badge")).to_have_text(["lead", "unanswered-wait"])
    expect(page.locator("h1")).to_contain_text("ask_licence_server (stalls.c:")
    expect(page.locator(".fix")).to_be_in_viewport()


def test_read_and_inferred_edges_differ(show):
    page = show(dump("gil-held-wait.gdb"))
    expect(page.locator(".edge.read path").first).to_have_css("stroke-dasharray", "none")
    expect(page.locator(".edge.inferred path").first).to_have_css("stroke-dasharray", "6px, 4px")


@pytest.mark.parametrize("by_keyboard", [False, True])
def test_a_node_leads_to_its_frame(show, by_keyboard):
    page = show(dump("lock-order.gdb"))
    frame = page.locator(".frame", has_text="query").first
    expect(frame).to_be_hidden()
    node = page.locator(".node.queue")
    node.press("Enter") if by_keyboard else node.click()
    expect(frame).to_be_in_viewport()
    expect(frame).to_be_focused()


def test_search(show):
    page = show(dump("lock-order.gdb"))
    page.keyboard.press("/")
    page.keyboard.type("clockjoin")
    expect(page.locator(".group:visible")).to_have_count(1)
    expect(page.locator(".match").first).to_be_visible()
    page.fill("#search", "")
    expect(page.locator(".group:visible")).to_have_count(4)


def test_runtime_frames_and_templates_fold(show):
    page = show(dump("gil-held-wait.gdb"))
    frame = page.locator(".frame", has_text="take_gil").first
    expect(frame).to_be_hidden()
    page.locator(".fold", has=page.get_by_text("take_gil", exact=True)).locator(
        "summary"
    ).first.click()
    expect(frame).to_be_visible()
    page.click("#unfold")
    name = page.locator(".name", has_text="<…>").first
    expect(name.locator("> code")).to_be_hidden()
    name.locator("summary").click()
    expect(name.locator("> code")).to_be_visible()


def test_a_script_in_a_function_name_stays_text(show):
    page = show(dump("lock-order.gdb").replace("insert", "f<script>alert</script><img/src=x>"))
    expect(page.locator("script")).to_have_count(1)
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator(".decisive").first).to_contain_text("f<script>alert</script>")


def test_light_dark_and_narrow(show):
    page = show(
        dump("gil-held-wait.gdb"), color_scheme="dark", viewport={"width": 360, "height": 700}
    )
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 245)")
    page.click("#unfold")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_rank_grid_and_merged_stacks(show):
    page = show(log("[rank{}]: ", *MISMATCH))
    expect(page.locator(".grid i")).to_have_count(4)
    expect(page.locator(".grid .odd")).to_have_text("2")
    expect(page.locator(".tree b")).to_have_text(["ranks 0-1,3", "rank 2"])
