"""What the page says, in Chromium: recursions, crashes, headlines, names, reasons and headings."""

import re

import pytest
from playwright.sync_api import expect

from tests import pages
from tests.browsing import CLIPBOARD, clipboard
from tests.support import diagnosed, dump, gdb_dump, sample_snapshot
from triage import analyze
from triage.report import render

LOCK = "__lll_lock_wait < pthread_mutex_lock"
IRREGULAR = [n.bit_count() % 2 for n in range(100)]  # no part of it comes three times in a row
RECURSIONS = {
    "templates": ([f"Expand<{n}, Row>::run () at w.cpp:9" for n in range(100)], "100 times"),
    "lines": ([f"descend () at w.cpp:{20 + n} +{n}" for n in IRREGULAR], "100 times"),
    "mutual": (["on_node () at w.cpp:11", "on_list () at w.cpp:12"] * 50, "50 times"),
    "irregular": (
        [f"{('term', 'factor')[n]} () at w.cpp:{n + 7}" for n in IRREGULAR],
        "100 frames",
    ),
}


@pytest.mark.parametrize("kind", RECURSIONS)
def test_a_recursion_is_one_row_with_a_count_everywhere(show, kind):
    calls, count = RECURSIONS[kind]
    diagnosis = pages.relocking(*calls)
    page = show(diagnosis, **CLIPBOARD)
    expect(page.locator(".recursion > summary")).to_contain_text([count])
    expect(page.locator(".frame .name")).to_have_text(["emit", "export_all", "main"])
    expect(page.locator(".column .count")).to_contain_text([count])
    page.get_by_role("button", name="Copy stack").click()
    assert f"{count} in all" in clipboard(page) and clipboard(page).count("\n") < 12
    assert re.search(f"recursion.*, {count}", render(diagnosis, "text"))
    assert f"{count} in all" in render(diagnosis, "markdown")
    page.locator(".recursion > summary").click()
    page.locator(".who button").last.click()
    assert clipboard(page).count("\n") > 100


INLINED_ACCESSOR = """Program received signal SIGSEGV, Segmentation fault.
Thread 1 (Thread 0x7f0000001000 (LWP 101) "app"):
#0  0x0000555500001000 in size (this=0x7000) at {}
#1  empty (this=0x7000) at /usr/include/c++/12/bits/basic_string.h:1176
#2  Sheet::clear (this=0x7000) at sheet.cpp:28
#3  0x0000555500002000 in main () at sheet.cpp:60
"""


@pytest.mark.parametrize(
    ("text", "function"),
    [
        (dump("static-init-abort.gdb"), "registry"),
        (dump("finalization-late-state.gdb"), "LateUser::~LateUser"),
        (INLINED_ACCESSOR.format("sheet.cpp:28"), "Sheet::clear"),
        (INLINED_ACCESSOR.format("/usr/include/c++/12/bits/basic_string.h:1064"), "Sheet::clear"),
    ],
    ids=["abort", "at the GIL", "inlined with its caller's line", "inlined"],
)
def test_a_dead_thread_waits_for_nothing_and_died_in_the_programs_frame(show, text, function):
    diagnosis = analyze(text)
    page = show(diagnosis)
    assert diagnosis.findings[0].resources == ()
    expect(page.locator(".graph")).to_have_count(0)
    expect(page.locator("h1")).to_contain_text(function)
    expect(page.locator(".finding")).not_to_contain_text(re.compile(r"\bsize\b"))
    expect(page.locator(".crashed > summary")).to_contain_text(re.compile(f"died of .* {function}"))
    expect(page.locator(".decisive", has_text="dies of").locator(".name")).to_have_text(function)


@pytest.mark.parametrize("name", ["join-cycle", "pool-exhaustion", "gil-reentry"])
def test_the_headline_agrees_with_the_counts(show, name):
    page = show(dump(f"{name}.healthy.gdb"))
    claim = page.locator("h1").inner_text().partition(";")[0]
    counts = page.locator("h1 + p").inner_text()
    states = re.compile(r"\b(?:idle|active|blocked)\b")
    assert claim.startswith("Every thread is")
    assert set(states.findall(claim)) == set(states.findall(counts))


def test_a_lambda_is_named_for_its_function_whatever_the_parameters(show):
    outer = "pybind11::cpp_function::initialize<void (*&)(), void>"
    parameters = "void (*&)(), void (*)(), pybind11::name const&, pybind11::sibling const&"
    name = f"{outer}({parameters})::{{lambda(pybind11::detail::function_call&)#3}}::operator()"
    page = show(gdb_dump(f"{LOCK} < flush < {name} (call=...) < main"))
    page.click("#unfold")
    readable = "lambda in pybind11::cpp_function::initialize"
    expect(page.locator(".frame .name", has_text="lambda")).to_have_text(readable)


def test_captions_are_plain_words(show):
    page = show(dump("stop-the-world.gdb"))
    boxes = page.locator(".wide .resource").all_text_contents()
    assert {" ".join(box.split()) for box in boxes} == {
        "every thread to pause",
        "state_mutex",
        "the end of a stop-the-world pause",
    }
    for name in ("python-lock", "queue-cycle"):
        page = show(diagnosed(sample_snapshot(name)))
        page.locator(".wide .resource").first.click()
        assert "`" not in page.locator("body").inner_text() + page.locator(".wide").text_content()
        expect(page.locator("h1 code").first).to_be_visible()
        expect(page.locator(".wide")).not_to_contain_text("python-lock")


@pytest.mark.parametrize(
    ("name", "what_was_read"),
    [
        ("lock-order", "pthread_mutex_lock, and the dump prints the lock's address, 0x"),
        ("join-cycle", "the join names this thread"),
        ("leaked-lock", "the kernel shows it waiting on the lock at 0x"),
        ("python-lock", "the interpreter's memory has that Lock"),
    ],
)
def test_a_reason_says_what_was_read_and_can_be_selected(show, name, what_was_read):
    page = show(diagnosed(sample_snapshot(name)))
    page.locator(".wide .edge.read", has_text=what_was_read).first.press("Enter")
    page.locator(".why").click(click_count=3)
    assert what_was_read in page.evaluate("String(getSelection())")


def crowded_server():
    guard = f"{LOCK} < checked_lock () at sync.c:14"
    return pages.at_lines(
        "epoll_wait < main",
        *[f"{guard} < open_file () at files.c:20 < read_row () at rows.c:5 < serve"] * 20,
        *[f"{guard} < open_file () at files.c:20 < write_row () at rows.c:9 < serve"] * 10,
        *[f"{guard} < open_file () at files.c:25 +4 < read_row () at rows.c:5 < serve"] * 3,
        *[f"{guard} < close_file () at files.c:40 < serve"] * 7,
        *[f"{LOCK} < log_line () at log.c:3 < rotate"] * 2,
        "pread64 < load_page () at disk.c:8 < read_row () at rows.c:6 < serve",
    )


def test_the_first_screen_says_where_most_threads_wait(show):
    page = show(crowded_server())
    expect(page.locator(".crowd")).to_be_in_viewport()
    expect(page.locator(".crowd")).to_have_text(
        "40 threads of 44 wait in checked_lock (sync.c:14): 30 from open_file (files.c:20), "
        "7 from close_file (files.c:40), 3 from open_file (files.c:25)."
    )
    top = "\n".join(render(analyze(crowded_server()), "text").splitlines()[:8])
    assert "40 threads of 44 wait in checked_lock" in top
    page.locator(".crowd a", has_text="close_file").click()
    expect(page.locator(".target .name")).to_have_text("close_file")


def test_headings_tell_groups_apart(show):
    page = show(crowded_server())
    alike = page.locator(".group > summary", has_text="open_file").locator(".difference")
    differences = alike.all_inner_texts()
    assert len(set(differences)) == len(differences) >= 3
    assert {"at files.c:25", "from write_row (rows.c:9)"} <= set(differences)
    expect(page.locator(".group > summary", has_text="main").locator(".difference")).to_be_empty()
